"""`detect` on photos, large photos, videos and cameras."""

import json
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
import spots
from click.testing import CliRunner
from helpers import ROOT, SHARED, as_boxes, needs_shared, read_csv, riceleaf, save
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from spots import BLUE, RED, picture, searcher

from detect_tf import models
from riceleaf import loading
from riceleaf.cli import cli
from riceleaf_tools.data import dataset, demo_leaves, split_files
from riceleaf_tools.formats import voc
from riceleaf_tools.inference import tiles
from riceleaf_tools.metrics import ap, diagnosis
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images, video


def detect(*arguments, model=None, fails=False):
    """The command, in this process and with a model whose answers are known."""
    with mock.patch.object(loading, "load", return_value=model or spots.model()):
        said = CliRunner().invoke(cli, ["detect", *map(str, arguments)], catch_exceptions=False)
    assert bool(said.exit_code) == fails
    return said


def run(tmp_path, *arguments, model=None):
    detect(*arguments, "--out", tmp_path / "out", "--json", tmp_path / "found.json", model=model)
    return json.loads((tmp_path / "found.json").read_text())


@given(st.integers(0, 3000 - 16), st.integers(0, 2000 - 16), st.integers(0, 3000 - 600))
def test_tiles_find_a_small_spot_once_wherever_it_lies_and_do_not_cut_up_a_large_one(x, y, left):
    pixels = picture(
        3000, 2000, (BLUE, left, top := 1200 * (y < 1000), left + 600, top + 600), (RED, x, y, x + 16, y + 16)
    )
    [found] = searcher().detect([pixels])
    assert found.names.tolist() == ["red", "blue"]
    np.testing.assert_allclose(found.xyxy[0], [x, y, x + 16, y + 16], atol=14)
    np.testing.assert_allclose(found.xyxy[1], [left, top, left + 600, top + 600], atol=24)


def test_a_spot_that_shrinking_loses_needs_the_tiles():
    pixels = picture(3000, 2000, (RED, 700, 700, 712, 712))
    assert [len(next(searcher().detect([pixels], tiled=tiled))) for tiled in (False, True)] == [0, 1]


@given(st.integers(1024, 9000), st.integers(1, 9000))
def test_tiles_cover_the_photo_and_are_few(width, height):
    windows = tiles.windows((width, height))
    assert len(windows) <= 25
    assert (windows[:, :2].min(0).tolist(), windows[:, 2:].max(0).tolist()) == ([0, 0], [width, height])
    for starts, side in zip(windows[:, :2].T, windows[0, 2:], strict=True):
        assert np.diff(np.unique(starts)).max(initial=0) <= 0.76 * side


def test_confidence_is_the_share_of_such_diagnoses_that_are_right():
    rng = np.random.default_rng(0)
    best = rng.uniform(0.3, 0.9, 3000)
    rival = best * rng.uniform(0.2, 1, 3000)
    chance = expit(-1 + 6 * best - 5 * rival)
    found = [as_boxes([("a", 0, 0, 9, 9), ("b", 0, 0, 9, 9)], scores) for scores in zip(best, rival, strict=True)]
    calibration = diagnosis.calibrate(
        [as_boxes([("a" if right else "b", 0, 0, 9, 9)]) for right in rng.random(3000) < chance], found
    )
    assert np.abs([diagnosis.confidence(boxes, calibration) for boxes in found] - chance).max() < 0.05

    assert diagnosis.calibrate(found[:19], found[:19]) is None
    never_wrong = diagnosis.calibrate(found[:20], found[:20])
    assert 0.85 < diagnosis.confidence(found[0], never_wrong) < 0.98


def test_nothing_found_is_not_healthy_in_any_output(tmp_path):
    save(tmp_path / "in/plain.png", picture(128, 96))
    save(
        tmp_path / "in/ill.png",
        picture(256, 128, (RED, 20, 10, 60, 40), (BLUE, 100, 50, 120, 70), (BLUE, 200, 50, 220, 70)),
    )
    ill, plain = run(tmp_path, tmp_path / "in", "--voc")
    assert (plain["diagnosis"], plain["confidence"], plain["boxes"]) == (None, None, [])
    assert (ill["diagnosis"], ill["counts"]) == ("red", {"blue": 2, "red": 1})
    assert ill["confidence"] == pytest.approx(expit(2 * 0.9 - 0.6), abs=1e-3)
    assert "plain.png: nothing found" in detect(tmp_path / "in", "--out", tmp_path / "other").stdout
    [xml] = tmp_path.glob("out/*.xml")
    assert voc.read(xml).boxes.xyxy[0].tolist() == [20, 10, 60, 40]

    xml.write_bytes(correction := voc.dumps(xml, (256, 128), as_boxes([("red", 1, 1, 9, 9)])))
    with pytest.raises(UserError, match=r"ill\.xml: is a person's"):
        run(tmp_path, tmp_path / "in", "--voc")
    assert xml.read_bytes() == correction


def clip(path, count=12, rate=12.5):
    video.record(path, rate, (picture(160, 96, (RED, 8 * k + 8, 16, 8 * k + 40, 40)) for k in range(count)))
    return path


def test_a_phones_turned_video_keeps_its_frames_rate_and_rotation(tmp_path):
    content = bytearray(clip(path := tmp_path / "my 100%d clip.MP4").read_bytes())
    at = content.index(b"tkhd") + 44  # The track's matrix, which phones set instead of turning the pixels.
    content[at : at + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(content)
    results = run(tmp_path, path)
    assert [(row["frame"], row["width"], row["height"]) for row in results] == [(k, 96, 160) for k in range(12)]
    for k, row in enumerate(results):  # A quarter turn clockwise.
        assert [row["boxes"][0][corner] for corner in voc.CORNERS] == pytest.approx(
            [56, 8 * k + 8, 80, 8 * k + 40], abs=2
        )
    written = video.File(tmp_path / "out/my 100%d clip.MP4.boxes.mp4")
    assert (written.rate, [pixels.shape for pixels in written.frames()]) == (12.5, [(160, 96, 3)] * 12)
    assert [row["frame"] for row in read_csv(tmp_path / "out/detections.csv")] == list(map(str, range(12)))


def test_a_bad_video_does_not_lose_the_rest(tmp_path):
    whole = clip(tmp_path / "in/cut.mp4", count=15).read_bytes()
    (tmp_path / "in/cut.mp4").write_bytes(whole[: (whole.index(b"mdat") + 3 * len(whole)) // 4])
    (tmp_path / "in/empty.mov").touch()
    clip(tmp_path / "in/good.mp4")
    with pytest.raises(UserError, match=r"(?s)cut\.mp4: damaged or cut short.*empty\.mov: not a video"):
        run(tmp_path, tmp_path / "in")
    assert sum(row["file"] == "good.mp4" for row in read_csv(tmp_path / "out/detections.csv")) == 12


def test_a_camera_runs_until_ctrl_c_and_keeps_what_it_saw(tmp_path, monkeypatch):
    class Camera:
        count = 0

        def read(self):
            if (count := self.count + 1) == 6:
                os.kill(os.getpid(), signal.SIGINT)
            self.count = count
            return True, picture(160, 96, (RED, 8, 16, 40, 40))[..., ::-1]

        get, set, release, isOpened = (lambda *_: -1), (lambda *_: None), (lambda _: None), (lambda _: True)

    opener = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda source, *rest: Camera() if source == 1 else opener(source, *rest))
    monkeypatch.chdir(tmp_path)
    results = run(tmp_path, Path("camera:1"))
    assert 3 <= len(results) <= 7
    assert {row["diagnosis"] for row in results} == {"red"}
    assert video.File(tmp_path / "out/camera1.boxes.mp4").count == len(results)


def test_the_shipped_model_needs_no_framework_and_sees_a_frame_as_it_sees_a_photo(tmp_path):
    leaves = (images.resize(demo_leaves.leaf("blast", np.random.default_rng(seed))[0], 320, 180) for seed in range(3))
    video.record(path := tmp_path / "in/clip.mp4", 30, leaves)
    for number, pixels in enumerate(video.File(path).frames()):
        save(tmp_path / f"in/{number}.png", pixels)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "riceleaf",
        "detect",
        "in",
        "--min-score",
        "0.01",
        "--json",
        "found.json",
    ]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert not {line.rpartition("|")[2].strip() for line in log.splitlines()} & {
        "tensorflow",
        "keras",
        "torch",
        "scipy",
    }
    boxes = [row["boxes"] for row in json.loads((tmp_path / "found.json").read_text())]
    assert all(boxes)
    assert boxes[:3] == boxes[3:]
    assert "which exports lack" in riceleaf("detect", "in/0.png", "--activation-maps", cwd=tmp_path, fails=True).stderr


def test_the_shipped_model_is_small_and_finds_nothing_in_a_blank_picture():
    model = models.load()
    assert models.SHIPPED.stat().st_size <= 12_000_000
    assert model.header.classes == ["bacterial_blight", "blast", "brown_spot", "healthy", "hispa", "tungro"]
    blanks = [np.full((300, 400, 3), colour, np.uint8) for colour in (0, 255, 128, (120, 100, 80))]
    assert [(result.as_json()["diagnosis"], len(result.boxes)) for result in loading.load()(blanks)] == [(None, 0)] * 4


@needs_shared
def test_the_shipped_model_saw_no_held_out_photo_and_knows_the_validation_photos():
    model, found = models.load(), dataset.load([SHARED / "data/field"], ROOT / "annotations/rice_aliases.csv")
    split_files.apply(found, [SHARED / "data/field_split.csv"])
    assert {photo.split for photo in found.photos if photo.digest in set(model.header.trained_on)} == {"train"}
    chosen = [photo for photo in found.labelled if photo.split == "val"]
    boxes = list(model.detect(images.read(photo.path).pixels for photo in chosen))
    assert ap.mean_ap(ap.match([photo.boxes for photo in chosen], boxes, model.header.classes))[ap.AT_50] > 0.5
