"""`detect` on videos and cameras."""

import os
import signal
import struct
from fractions import Fraction
from pathlib import Path
from unittest import mock

import av
import cv2
import numpy as np
import pytest
import spots
from helpers import SHARED, needs_shared, read_csv, save
from spots import BLUE, RED, picture, run

from detect_tf import models
from riceleaf_tools.data import demo_leaves
from riceleaf_tools.formats import voc
from riceleaf_tools.inference import inputs
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images, video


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


def encode(path, codec, ticks=range(30), sound_seconds=0, **options):
    """Noise, so that each frame takes about as many bytes. A tick is a 25th of a second."""
    rng = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25)
        stream.codec_context.width = stream.codec_context.height = 64
        sound = container.add_stream("aac", 16000) if sound_seconds else None
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(rng.integers(0, 256, (64, 64, 3), np.uint8), "rgb24")
            frame.pts = tick
            frame.time_base = Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate = 16000
            container.mux([*sound.encode(silence), *sound.encode()])
    return path


CLIPS = {
    "plain.avi": ({"codec": "mpeg4"}, 30),
    "plain.mp4": ({"codec": "libx264", "movflags": "faststart"}, 30),
    "trimmed.mov": ({"codec": "libx264", "ticks": range(-10, 20), "movflags": "faststart"}, 20),
    "uneven.webm": ({"codec": "libvpx-vp9", "ticks": [*range(10), *range(10, 70, 3)]}, 30),
    "longer_sound.mkv": ({"codec": "libx264", "sound_seconds": 3}, 30),
}


@pytest.mark.parametrize("name", CLIPS)
def test_a_whole_clip_is_whole_and_a_cut_one_is_not(tmp_path, name):
    options, count = CLIPS[name]
    whole = video.File(path := encode(tmp_path / name, **options))
    assert (len(list(whole.frames())), whole.fault) == (count, None)
    content = path.read_bytes()
    for kept in (0.6, 0.85):
        path.write_bytes(content[: int(kept * len(content))])
        cut = video.File(path)
        assert len(list(cut.frames())) < count
        assert "cut short" in cut.fault


@needs_shared
@pytest.mark.parametrize(("name", "count"), [("trimmed.mov", 20), ("uneven.webm", 24), ("longer_sound.mkv", 24)])
def test_clips_from_other_programs_are_whole(tmp_path, name, count):
    assert len(run(tmp_path, SHARED / "cases-media" / name)) == count


def test_what_is_written_keeps_its_timing_and_is_what_browsers_play(tmp_path):
    source = video.File(path := encode(tmp_path / "uneven.webm", **CLIPS["uneven.webm"][0]))
    run(tmp_path, path)
    written = video.File(out := tmp_path / "out/uneven.webm.boxes.mp4")
    assert len(list(written.frames())) == len(list(source.frames()))
    np.testing.assert_allclose(written.times, source.times, atol=1e-3)
    with av.open(str(out)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")

    video.record(out, 30, iter([picture(161, 97)] * 2))
    np.testing.assert_allclose(next(video.File(out).frames()), picture(162, 98), atol=4)


def test_every_frame_is_searched_and_the_diagnosis_is_renewed_each_second(tmp_path):
    frames = (picture(160, 96, (RED if k < 13 else BLUE, 4 * k, 16, 4 * k + 32, 48)) for k in range(25))
    video.record(path := tmp_path / "clip.mp4", 10, frames)
    model = spots.model(classifier=spots.Colours())
    results = run(tmp_path, path, "--min-score", 0.5, model=model)
    assert [row["diagnosis"] for row in results] == ["red"] * 20 + ["blue"] * 5
    assert model.classifier.calls == 3
    assert [row["boxes"][0]["xmin"] for row in results] == pytest.approx(range(0, 100, 4), abs=2)


def test_the_shipped_detector_sees_a_frame_as_it_sees_a_photo(tmp_path):
    leaves = (images.resize(demo_leaves.leaf("blast", np.random.default_rng(seed))[0], 320, 180) for seed in range(3))
    video.record(path := tmp_path / "in/clip.mp4", 30, leaves)
    for number, pixels in enumerate(video.File(path).frames()):
        save(tmp_path / f"in/{number}.png", pixels)
    boxes = [row["boxes"] for row in run(tmp_path, tmp_path / "in", "--min-score", 0.01, model=Model(models.load()))]
    assert all(boxes)
    assert boxes[:3] == boxes[3:]


def test_beside_a_classifier_a_frame_is_searched_in_one_view_and_a_photo_in_all():
    detector = spots.searcher().with_views(2)
    detector.predict = mock.Mock(wraps=detector.predict)
    model = Model(detector, spots.Colours())
    shot = inputs.picture(picture(160, 96, (RED, 8, 16, 40, 48)), model.side)
    [as_frame] = model.stream([shot], times=[0.0])
    assert detector.predict.call_count == 1
    [as_photo] = model.stream([shot])
    assert detector.predict.call_count == 3
    np.testing.assert_allclose(as_frame.boxes.xyxy, as_photo.boxes.xyxy, atol=2)
