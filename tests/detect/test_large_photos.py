"""Large photos with tiny boxes are trained on, validated and searched at a scale that suits the boxes."""

from dataclasses import replace

import numpy as np
import pytest
import spots
from helpers import edited
from jobs import job

from detect_tf.augment.steps import Sample
from detect_tf.modeling import detector
from detect_tf.pipeline_config import fitting
from detect_tf.training import crops, validation
from riceleaf_tools.data import dataset
from riceleaf_tools.inference import tiles
from riceleaf_tools.inference.settings import Frame
from riceleaf_tools.metrics import ap
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

FRAME = Frame((128, 128), 128)


def spotted(rng, sides=(12, 14, 16)):
    """Red squares on 1,200 × 900 px, one in each cell of a grid: 1.5 px across when the photo is shrunk to 128."""
    corners = np.stack(np.meshgrid(np.arange(6), np.arange(4)), -1).reshape(-1, 2) * 200 + rng.integers(5, 60, (24, 2))
    xyxy = np.hstack([corners, corners + rng.choice(sides, (24, 1))])
    return Sample(spots.picture(1200, 900, *((spots.RED, *box) for box in xyxy)), Boxes.of(xyxy, ["red"] * 24))


@pytest.mark.parametrize(
    ("side", "shrinkage", "expected"),
    [(2, 16, 5.5), (0.5, 16, 8), (2, 3, 3), (2, 1.2, 1), (7, 16, 1)],
    ids=["tiny", "at most eight", "no more pixels", "small photo", "large enough"],
)
def test_the_zoom_follows_the_boxes_and_the_pixels(side, shrinkage, expected):
    assert fitting.zoom([Boxes.of([[0, 0, side, side]], ["a"])], [shrinkage]) == expected


def test_a_small_photo_is_searched_whole_and_a_large_one_at_each_doubling():
    assert tiles.zooms(8, (150, 100), FRAME) == []
    assert tiles.zooms(8, (512, 300), FRAME) == pytest.approx([2, 4])
    assert tiles.zooms(8, (4000, 3000), FRAME) == pytest.approx([2, 4, 8])


def test_crops_come_at_every_scale_with_their_boxes_on_the_paint():
    rng = np.random.default_rng(0)
    photo = spotted(rng)
    drawn = [crops.draw(photo, 8, FRAME, rng) for _ in range(40)]
    assert {max(crop.size) for crop in drawn} == {150, 300, 600, 1200}
    for pixels, boxes in drawn:
        for x0, y0, x1, y1 in boxes.xyxy.astype(int):
            assert (pixels[y0:y1, x0:x1] == spots.RED).all()


def test_tiny_and_large_spots_are_each_found_once():
    searcher = spots.searcher()
    searcher.header.zoom = 8.0
    pixels, truth = spotted(np.random.default_rng(0), sides=(12, 30, 40, 70, 130))
    [found], matches = searcher.score([lambda _: pixels], [truth.resized((1200, 900), (1, 1))])
    assert len(found) == 24
    assert ap.mean_ap(matches)[ap.AT_50] == pytest.approx(1)


def test_a_detector_learns_tiny_spots_with_nothing_set(tmp_path):
    rng = np.random.default_rng(0)
    samples = [spotted(rng) for _ in range(2)]
    (tmp_path / "data").mkdir()
    for index, sample in enumerate(samples):
        (tmp_path / f"data/{index}.png").write_bytes(images.png(sample.pixels))
    read = dataset.load([tmp_path / "data"]).photos
    photos = [replace(photo, boxes=sample.boxes) for photo, sample in zip(read, samples, strict=True)]
    trained = job(tmp_path, edited("ssd_demo"), photos, batch=4, rate=0.003)
    assert 6 < trained.run(steps=300).zoom <= 8
    model = detector.Detector.load(tmp_path / "model")
    assert validation.validate(model, trained.feed.examples[:1])["mAP50"] > 0.8
    pixels, truth = spotted(rng)
    assert ap.mean_ap(ap.match([truth], list(model.detect([pixels])), ["red"]))[ap.AT_50] > 0.8
