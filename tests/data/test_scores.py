import shutil

import cv2
import numpy as np
import pytest
from helpers import as_boxes, read_csv, riceleaf, save, texture
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from riceleaf.reports import verdict
from riceleaf_tools.formats import coco
from riceleaf_tools.metrics import ap
from riceleaf_tools.vision import sharpness
from riceleaf_tools.vision.boxes import Boxes

CLASSES = ["a", "b", "c"]


def random_case(seed, photos=6, slip=3):
    """Whole-pixel corners and coarse scores, so that ties occur."""
    rng, truth, found = np.random.default_rng(seed), [], []
    for index in range(photos):
        corner = rng.integers(0, 40, (rng.integers(index == 0, 8), 2))
        true = Boxes.of(
            np.hstack([corner, corner + rng.integers(10, 30, corner.shape)]), rng.choice(CLASSES, len(corner))
        )
        near = true[rng.integers(0, len(true), 2 * len(true))] if len(true) else true
        near = Boxes.join(
            [near.moved(near.xyxy + rng.integers(-slip, slip + 1, near.xyxy.shape)), as_boxes([("a", 0, 0, 9, 9)])]
        )
        truth.append(true)
        found.append(Boxes.of(near.xyxy, near.names, rng.integers(1, 20, len(near)) / 20))
    return truth, found


@given(st.integers(0, 10**6))
def test_ap_equals_pycocotools(seed):
    truth, found = random_case(seed)
    sets = []
    for side in (truth, found):
        sets.append(made := COCO())
        made.dataset = coco.document([("", (99, 99), boxes) for boxes in side], CLASSES)
        for annotation, score in zip(made.dataset["annotations"], Boxes.join(side).scores, strict=True):
            annotation["score"] = score
        made.createIndex()
    run = COCOeval(*sets, "bbox")
    run.evaluate()
    run.accumulate()
    matches = ap.match(truth, found, CLASSES)
    ours = np.stack([matches[name].precision() for name in CLASSES], -1)
    np.testing.assert_allclose(np.nan_to_num(ours, nan=-1), run.eval["precision"][..., 0, -1], atol=1e-9)


def test_confusion_counts_hits_mix_ups_misses_and_false_alarms():
    truth = as_boxes([("a", 0, 0, 10, 10), ("a", 20, 0, 30, 10), ("b", 40, 0, 50, 10)])
    rows = [("a", 0, 0, 10, 10), ("b", 20, 0, 30, 10), ("a", 60, 0, 70, 10), ("b", 40, 0, 50, 10)]
    found = as_boxes(rows, [0.9, 0.8, 0.7, 0.1])
    assert ap.confusion([truth], [found], ["a", "b"], 0.5).tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_photos_are_diagnosed_by_their_best_box():
    box = (0, 0, 9, 9)
    mostly_a, only_b = as_boxes([("a", *box), ("b", *box), ("a", *box)]), as_boxes([("b", *box)])
    faint_a, clear_b = as_boxes([("b", *box), ("a", *box)], [0.1, 0.2]), as_boxes([("b", *box)], [0.9])
    truth = [mostly_a, mostly_a, only_b, only_b, Boxes.of(), Boxes.of()]
    counts = ap.photo_confusion(truth, [faint_a, clear_b, clear_b, Boxes.of(), faint_a, clear_b], ["a", "b"], 0.5)
    assert counts.tolist() == [[1, 1, 0], [0, 1, 1], [0, 1, 1]]
    assert ap.diagnosis(counts) == 0.5


def test_the_best_threshold_parts_right_boxes_from_wrong_ones():
    truth = as_boxes([("a", 0, 0, 10, 10), ("a", 20, 0, 30, 10)])
    found = Boxes.join(
        [as_boxes([("a", 0, 0, 10, 10), ("a", 20, 0, 30, 10)], [0.9, 0.6]), as_boxes([("a", 50, 0, 60, 9)], [0.4])]
    )
    assert 0.4 < ap.best_threshold(ap.match([truth], [found], ["a"])) <= 0.6


def test_the_verdict_follows_the_evidence():
    truth, found = random_case(0, photos=30)
    rough, perfect, scenes = ap.match(truth, found, CLASSES), ap.match(truth, truth, CLASSES), range(30)
    assert "GAN helped" in verdict.compare("ssd", rough, perfect, scenes)["verdict"]
    assert "GAN hurt" in verdict.compare("ssd", perfect, rough, scenes)["verdict"]
    assert "no measurable difference" in verdict.compare("ssd", rough, rough, scenes)["verdict"]
    assert "too few" in verdict.compare("ssd", rough, perfect, [index % 3 for index in scenes])["verdict"]
    assert "did not help" in verdict.compare("ssd", rough, None, scenes)["verdict"]


@given(st.integers(0, 999), st.floats(0.1, 3))
def test_sharpness_equals_opencvs_recipe(seed, sigma):
    pixels = cv2.GaussianBlur(np.random.default_rng(seed).integers(0, 256, (40, 50, 3), np.uint8), (0, 0), sigma)
    expected = cv2.Laplacian(cv2.cvtColor(pixels[..., ::-1], cv2.COLOR_BGR2GRAY), cv2.CV_64F).var()
    assert sharpness.variance(pixels) == pytest.approx(expected, rel=1e-9)


def test_a_variance_of_exactly_100_is_discarded():
    assert [sharpness.passes(value, 100) for value in (99.9, 100, 100.1)] == [False, False, True]


def test_filter_copies_sharp_images_and_never_overwrites_an_edit(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    sharp = save(source / "x/sharp.png", texture(0, 60, 60), [("blast", 1, 1, 9, 9)])
    save(source / "x/soft.png", cv2.GaussianBlur(texture(1), (0, 0), 3))
    riceleaf("filter", source, "--out", out)
    rows = read_csv(out / "sharpness.csv")
    assert [(row["file"], row["kept"]) for row in rows] == [("x/sharp.png", "1"), ("x/soft.png", "0")]
    grey = cv2.cvtColor(cv2.imread(str(sharp)), cv2.COLOR_BGR2GRAY)
    assert float(rows[0]["variance"]) == pytest.approx(cv2.Laplacian(grey, cv2.CV_64F).var(), abs=1e-3)
    assert sorted(path.name for path in (out / "x").glob("[!.]*")) == ["sharp.png", "sharp.xml"]

    (out / "x/sharp.xml").write_text("corrected")
    assert "sharp.xml" in riceleaf("filter", source, "--out", out).stderr
    riceleaf("filter", source, "--out", out, "--threshold", 1e9)
    assert (out / "x/sharp.xml").read_text() == "corrected"
    assert (out / "x/sharp.png").read_bytes() == sharp.read_bytes()


def test_filter_deletes_nothing_from_a_folder_of_the_users(tmp_path):
    own = save(tmp_path / "originals/soft.png", cv2.GaussianBlur(texture(1), (0, 0), 3), [("blast", 1, 1, 9, 9)])
    before = {path: path.read_bytes() for path in own.parent.iterdir()}
    riceleaf("filter", shutil.copytree(own.parent, tmp_path / "in"), "--out", own.parent)
    assert {path: path.read_bytes() for path in before} == before
