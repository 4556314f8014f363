"""`detect` on photos, large photos and folders, and the files that it writes."""

import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import spots
from helpers import ROOT, SHARED, as_boxes, contents, needs_shared, read_csv, riceleaf, save
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.special import expit
from spots import BLUE, RED, detect, picture, run, searcher

from detect_tf import models
from riceleaf import loading
from riceleaf_tools.data import dataset, fingerprints, split_files
from riceleaf_tools.formats import voc
from riceleaf_tools.inference import tiles
from riceleaf_tools.inference.model import Model
from riceleaf_tools.metrics import ap, diagnosis
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import drawing, images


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


def squares(width, height, step, side, count):
    corners = [(x, y) for y in range(side, height - step, step) for x in range(side, width - step, step)][:count]
    assert len(corners) == count
    return picture(width, height, *((RED, x, y, x + side, y + side) for x, y in corners))


def test_every_lesion_is_counted_whatever_the_configs_limits(tmp_path):
    save(tmp_path / "in/large.png", squares(4000, 3000, 80, 24, 1788))
    save(tmp_path / "in/small.png", squares(128, 128, 8, 4, 200))
    for options in ([], ["--min-score", 0], ["--min-score", 0.1]):
        results = run(tmp_path, tmp_path / "in", "--no-pictures", *options)
        assert [row["counts"] for row in results] == [{"red": 1788}, {"red": 200}]


def brown_spots(centres, radius):
    pixels = np.full((3000, 4000, 3), (80, 140, 50), np.uint8)
    for centre in centres:
        cv2.circle(pixels, centre, round(1.3 * radius), (170, 160, 50), -1)
        cv2.circle(pixels, centre, radius, (100, 55, 25), -1)
    return cv2.GaussianBlur(pixels, (0, 0), 3)


def test_the_included_detector_counts_past_its_limit_and_boxes_one_spot_once():
    model = Model(models.load())
    centres = [(x, y) for x in range(40, 4000, 80) for y in range(40, 3000, 80)][:1788]
    assert len(model(brown_spots(centres, 14)).boxes) == pytest.approx(1788, rel=0.05)
    assert len(model(brown_spots([(1710, 1230)], 40)).boxes) == 1


@pytest.mark.parametrize(
    ("whole", "in_tile", "kept"),
    [
        ([("a", 0.6)], [("a", 0.7)], [0.7]),
        ([("a", 0.7)], [("a", 0.6)], [0.7]),
        ([("b", 0.5)], [("a", 0.6)], [0.6]),
        ([("a", 0.7)], [("a", 0.65), ("a", 0.6)], [0.65, 0.6]),
        ([("a", 0.7)], [("a", 0.2), ("a", 0.1)], [0.7]),
    ],
)
def test_a_loose_box_and_the_tight_ones_inside_it_are_not_both_counted(whole, in_tile, kept):
    loose = as_boxes([(name, 100, 100, 300, 300) for name, _ in whole], [score for _, score in whole])
    rows = [(name, 0.11 + 0.1 * k, 0.15, 0.19 + 0.1 * k, 0.23) for k, (name, _) in enumerate(in_tile)]
    windows = tiles.windows((4000, 3000))
    parts = [as_boxes(rows, [score for _, score in in_tile])] + [as_boxes([])] * (len(windows) - 1)
    assert tiles.merged(loose, parts, windows, searcher().rules, 0.05).scores.tolist() == kept


def test_three_answers_reach_the_terminal_the_tables_and_the_json(tmp_path):
    save(tmp_path / "in/a_clear.png", picture(128, 128, (RED, 10, 10, 50, 50), (BLUE, 80, 80, 90, 90)))
    save(tmp_path / "in/b_mixed.png", picture(128, 128, (RED, 10, 10, 30, 30), (BLUE, 60, 60, 90, 80)))
    save(tmp_path / "in/c_apple.png", np.full((128, 128, 3), RED, np.uint8))
    model = spots.model(classifier=spots.Colours())
    clear, mixed, apple = run(tmp_path, tmp_path / "in", model=model)
    assert (clear["answer"], clear["diagnosis"], clear["advice"]) == ("diagnosed", "red", None)
    assert (mixed["answer"], mixed["diagnosis"], mixed["class"]) == ("unsure", None, "blue")
    assert mixed["likeliest"] == [{"class": "blue", "probability": 0.599}, {"class": "red", "probability": 0.4}]
    assert (apple["answer"], apple["diagnosis"], apple["class"], apple["boxes"]) == ("unfamiliar", None, None, [])
    assert [list(row.values())[:4] for row in read_csv(tmp_path / "out/diagnoses.csv")] == [
        ["a_clear.png", "diagnosed", "red", str(round(1600 / 1701, 3))],
        ["b_mixed.png", "unsure", "blue", "0.599"],
        ["c_apple.png", "unfamiliar", "", ""],
    ]
    assert (clear["counts"], mixed["counts"]) == ({"red": 1}, {"red": 1, "blue": 1})  # Blue 0.6 contradicts red.
    everything = run(tmp_path, tmp_path / "in", "--min-score", 0, model=model)
    assert [len(row["boxes"]) for row in everything] == [2, 2, 0]

    said = detect(tmp_path / "in", "--out", tmp_path / "out", "--diagnoses", tmp_path / "d.csv", model=model).stdout
    assert "b_mixed.png: unsure (blue 60%, red 40%)" in said
    assert "c_apple.png: unfamiliar (not rice)" in said
    assert said.count("Take another photo") == 1
    assert list(read_csv(tmp_path / "d.csv")[0])[:4] == ["file", "answer", "class", "confidence"]


ILL = picture(128, 96, (RED, 20, 10, 60, 40))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def named(table="detections/diagnoses.csv"):
    return [row["file"] for row in read_csv(Path(table))]


def test_mondays_results_are_kept_on_tuesday(here):
    for day in ("mon", "tue"):
        save(here / day / f"{day}.jpg", ILL)
        save(here / day / "same.jpg", ILL if day == "mon" else picture(64, 64))
    detect("mon")
    monday = contents(here / "detections")
    assert "moved to detections/earlier/1" in detect("tue").stdout
    assert contents(here / "detections/earlier/1") == monday
    assert named() == ["same.jpg", "tue.jpg"]
    assert not (here / "detections/mon.jpg.boxes.jpg").exists()

    (here / "empty.jpg").touch()
    with pytest.raises(UserError, match="the file is empty"):
        detect("empty.jpg")
    assert named() == ["same.jpg", "tue.jpg"]


@pytest.mark.parametrize(
    ("flag", "name"), [("--json", "annotations.json"), ("--csv", "split.csv"), ("--diagnoses", "a.csv")]
)
def test_a_users_file_is_never_replaced(here, flag, name):
    save(here / "leaf.jpg", ILL)
    (here / name).write_text("mine")
    with pytest.raises(UserError, match=f"{name}: is not this command's own"):
        detect("leaf.jpg", flag, name)
    assert (here / name).read_text() == "mine"
    (here / name).write_text("")
    for _ in range(2):
        detect("leaf.jpg", flag, name)
    assert "leaf.jpg" in (here / name).read_text()
    assert contents(here / "detections/earlier/1")[Path(name)] == contents(here)[Path(name)]


@pytest.mark.parametrize(
    "arguments", ["x --out x", "x/1.jpg --voc --out x", "x/1.jpg --out x", "x/1.jpg y/1.jpg --out ."]
)
def test_results_are_not_written_among_the_photos(here, arguments):
    for name in ("x/1.jpg", "y/1.jpg"):
        save(here / name, ILL)
    before = contents(here)
    with pytest.raises(UserError, match="is among the photos"):
        detect(*arguments.split())
    assert contents(here) == before


def test_its_own_folder_is_neither_refused_nor_read(here):
    save(here / "leaf.jpg", ILL)
    detect(".", "--no-pictures")
    detect(".")
    detect(".")
    assert named() == ["leaf.jpg"]
    with pytest.raises(UserError, match="is one of the results"):
        detect("detections", "--no-pictures")


def test_no_photo_vanishes_among_like_names(here, monkeypatch):
    names = ["all/x/1.jpg", "x/1.jpg", "y/1.jpg"]
    for name in names:
        save(here / name, ILL)
    detect("all", "x", "y", "x/1.jpg")
    assert named() == names
    monkeypatch.chdir(here / "all")
    detect("x", "../x")
    assert named() == ["x/1.jpg", "../x/1.jpg"]
    assert len(list(Path("detections").rglob("*.boxes.jpg"))) == 2


def test_the_longest_names_get_their_rows_and_pictures(here):
    names = ["a" * 245 + ".jpg", "a" * 251 + ".jpg", "稻" * 83 + ".jpg"]
    for name in names:
        save(here / "in" / name, ILL)
    detect("in", "--voc")
    assert named() == names
    assert [len(list(here.glob(f"detections/*{ending}"))) for ending in (".boxes.jpg", ".xml")] == [3, 3]


def test_ctrl_c_keeps_the_finished_photos(here):
    model = spots.model()
    predict = model.detector.predict
    searched = []

    def interrupted(batch):
        searched.append(batch)
        if len(searched) == 3:
            signal.raise_signal(signal.SIGINT)
        return predict(batch)

    model.detector.predict = interrupted
    for number in range(9):
        save(here / f"in/{number}.jpg", ILL)
    assert detect("in", model=model, fails=True).exit_code == 130
    assert 3 <= len(searched) < 9
    assert named() == named("detections/detections.csv") == [f"{number}.jpg" for number in range(len(searched))]


def test_files_that_are_not_read_are_named(here):
    save(here / "in/good.jpg", ILL, [("red", 20, 10, 60, 40)])
    for name in ("raw.dng", "more.zip"):
        (here / "in" / name).write_bytes(b"data")
    assert detect("in").stderr.endswith(f"known format: {Path('in/more.zip')}, {Path('in/raw.dng')}\n")
    with pytest.raises(UserError, match=r"more\.zip: is an archive"):
        detect("in/more.zip")


def test_a_link_to_nowhere_is_named_and_loses_nothing_else(here):
    save(here / "in/good.jpg", ILL)
    (here / "in/gone.jpg").symlink_to("nowhere.jpg")
    with pytest.raises(UserError, match=r"gone\.jpg: .*link"):
        detect("in")
    assert named() == ["good.jpg"]


def test_a_picture_names_its_diagnosis_and_hides_no_lesion():
    pixels = np.full((600, 800, 3), (235, 235, 90), np.uint8)  # A sunlit leaf.
    corners = [(x, y, x + 8, y + 8) for x in range(200, 400, 24) for y in range(200, 300, 20)]
    corners.append((10, 586, 18, 594))  # Where the legend would go.
    drawn = drawing.draw(pixels, as_boxes([("a", *xyxy) for xyxy in corners]), ["a"], caption="a (90% confident)")
    for x0, y0, x1, y1 in corners:
        assert np.array_equal(drawn[y0:y1, x0:x1], pixels[y0:y1, x0:x1])
        assert [tuple(pixel) for pixel in drawn[y0 + 4, x0 - 2 : x0]] == [drawing.colour(0), drawing.BLACK]
    assert (drawn[:16, :100] == 255).all(2).any()

    colours = np.array([[drawing.colour(index) for index in range(len(drawing.PALETTE))]], np.float32) / 255
    assert pdist(cv2.cvtColor(colours, cv2.COLOR_RGB2LAB)[0]).min() > 25


def test_the_shipped_model_needs_no_framework(tmp_path):
    save(tmp_path / "leaf.png", ILL)
    command = [sys.executable, "-X", "importtime", "-m", "riceleaf", "detect", "leaf.png"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert not imported & {"tensorflow", "keras", "torch", "scipy", "sklearn", "av", "matplotlib"}
    assert "which exports lack" in riceleaf("detect", "leaf.png", "--activation-maps", cwd=tmp_path, fails=True).stderr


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
    seen = fingerprints.seen(model.header.trained_on, found.labelled)
    assert seen.tolist() == [photo.split == "train" for photo in found.labelled]
    chosen = [photo for photo in found.labelled if photo.split == "val"]
    boxes = list(model.detect(images.read(photo.path).pixels for photo in chosen))
    assert ap.mean_ap(ap.match([photo.boxes for photo in chosen], boxes, model.header.classes))[ap.AT_50] > 0.5
