"""Anchors that fit the data, and photos that keep their shape."""

import numpy as np
import pytest
from helpers import edited, save
from hypothesis import given
from hypothesis import strategies as st
from jobs import job

from detect_tf.modeling import anchors, detector, matching
from detect_tf.pipeline_config import config, fitting
from detect_tf.pipeline_config.settings import AnchorGrid, Frame, IouMatcher, NearestMatcher
from riceleaf_tools.data import dataset
from riceleaf_tools.inference import views
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, iou, orient

STRIDES = (4, 8, 16, 32)
GRIDS, CELLS = [AnchorGrid(((3.5 * s, 3.5 * s),)) for s in STRIDES], [(128 // s, 128 // s) for s in STRIDES]
LAID, GROUPS = anchors.lay_out(GRIDS, CELLS, (128, 128)), anchors.groups(GRIDS, CELLS)


def sized(*rows):
    return Boxes.of([(0, 0, width, height) for _, width, height in rows], [name for name, _, _ in rows])


@given(st.integers(0, 10**6))
def test_the_nearest_matcher_gives_even_a_one_pixel_box_an_anchor_beside_it(seed):
    rng = np.random.default_rng(seed)
    corners = 4 * np.stack(np.divmod(rng.choice(900, 80, replace=False), 30), 1) + rng.uniform(0, 2, (80, 2))
    boxes = np.float32(np.concatenate([corners, corners + rng.uniform(1, 2, (80, 2))], 1))
    labels, matched = matching.assign(LAID, GROUPS, boxes, np.arange(1, 81), NearestMatcher(4, 3.5))
    assert set(labels) == set(range(81))
    np.testing.assert_array_equal(matched[labels > 0], boxes[labels[labels > 0] - 1])
    offsets = anchors.centre_and_size(matched)[0] - anchors.centre_and_size(LAID)[0]
    assert np.abs(offsets).max() < 8
    assert (
        matching.unmatched(LAID, GROUPS, boxes, NearestMatcher(4, 3.5)),
        matching.unmatched(LAID, GROUPS, boxes, IouMatcher(0.5, 0.4, True)),
    ) == (0, 80)


def test_the_nearest_matcher_puts_a_large_box_on_a_coarse_map():
    labels, _ = matching.assign(
        LAID, GROUPS, box := np.float32([[10, 10, 120, 120]]), np.array([1]), NearestMatcher(4, 1)
    )
    assert np.flatnonzero(labels).min() >= len(LAID) - 16
    assert iou(box, LAID[labels > 0]).min() > 0.5
    assert not matching.assign(LAID, GROUPS, np.zeros((0, 4), np.float32), np.zeros(0, int), NearestMatcher(4, 1))[
        0
    ].any()


def test_a_box_is_learnt_on_every_map_near_its_size():
    labels, _ = matching.assign(LAID, GROUPS, np.float32([[47, 47, 80, 80]]), np.array([1]), NearestMatcher(4, 2.5))
    widths, counts = np.unique((LAID[:, 2] - LAID[:, 0])[labels > 0], return_counts=True)
    assert (widths.tolist(), counts.tolist()) == ([14, 28, 56], [4, 4, 4])


def test_fitted_shapes_find_the_clusters_in_both_orientations():
    fine, empty, coarse = fitting.shapes(sized(*[("a", 10, 20)] * 5, *[("b", 100, 100)] * 3), (4, 8, 32), 2)
    np.testing.assert_allclose(sorted(fine.tolist()), [[10, 20], [20, 10]])
    np.testing.assert_allclose(coarse, 100)
    assert empty.min() < 28 < empty.max()


@pytest.mark.parametrize(("side", "strides"), [(5, (4, 8, 16, 32)), (90, (8, 16, 32))])
def test_one_class_of_tiny_boxes_gets_a_finer_map(side, strides):
    pipeline = config.load(config.locate("ssd_resnet18"))
    fitted = config.with_fitted_anchors(pipeline, sized(("rare", side, side), *[("common", 60, 60)] * 20))
    assert (fitted.model.backbone.strides, len(fitted.model.anchors)) == (strides, len(strides))
    assert config.parse(fitted.text, "").model == fitted.model


def test_the_share_of_boxes_that_no_anchor_matches_is_reported(tmp_path, capsys):
    save(
        tmp_path / "in/a.png",
        np.zeros((256, 256, 3), np.uint8),
        [("a", 9, 9, 11, 11)] + [("a", x, 36, x + 48, 84) for x in (4, 68, 132)],
    )
    job(tmp_path, edited("ssd_light"), dataset.load([tmp_path / "in"]).labelled)
    assert "25.0% of training boxes match none at IoU 0.45, and each takes its best anchor" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("photo", "filled"), [((400, 300), (800, 600)), ((1000, 4000), (256, 1024)), ((9, 9), (600, 600))]
)
def test_a_frame_follows_the_apis_rule(photo, filled):
    assert Frame((1024, 1024), 600).fit(photo) == filled


def test_faster_rcnn_learns_from_wide_and_tall_photos_in_one_batch_without_stretching_them(tmp_path):
    for name, (width, height, x, y) in {"wide": (400, 200, 290, 60), "tall": (150, 300, 30, 180)}.items():
        pixels = np.full((height, width, 3), 40, np.uint8)
        pixels[y : y + 75, x : x + 75] = 250
        save(tmp_path / f"in/{name}.png", pixels, [("a", x, y, x + 75, y + 75)])
    text = edited("frcnn_light", depth_multiplier=0.5, dense_units=64).replace(
        "fixed_shape_resizer { height: 256 width: 256 }",
        "keep_aspect_ratio_resizer { min_dimension: 128 max_dimension: 128 }",
    )
    chosen = dataset.load([tmp_path / "in"]).labelled
    both = job(tmp_path, text, chosen, batch=2, rate=0.002)
    batch, _ = both.feed.batch(0)
    for pixels, [(x0, y0, x1, y1)] in zip(batch["pixels"], batch["boxes"], strict=True):
        ys, xs = np.nonzero(pixels[..., 0] > 145)
        np.testing.assert_allclose([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], [x0, y0, x1, y1], atol=0.7)
        assert x1 - x0 == pytest.approx(y1 - y0)
    both.run(steps=400)
    pictures = [example.read_pixels() for example in both.feed.examples]
    for photo, found in zip(chosen, detector.Detector.load(tmp_path / "model").detect(pictures), strict=True):
        assert iou(found.xyxy[:1], photo.boxes.xyxy) > 0.7


@pytest.mark.parametrize("frame", [Frame((96, 96), 60), Frame((96, 64))])
@pytest.mark.parametrize("view", views.VIEWS)
def test_boxes_from_a_turned_view_land_on_the_upright_photo(frame, view):
    def paint(pixels):
        ys, xs = np.nonzero(images.resize(np.ascontiguousarray(pixels), *frame.fit(images.size_of(pixels))) > 127)
        return np.float32([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])

    pixels = np.zeros((120, 180), np.uint8)
    pixels[18:48, 30:90] = 255
    np.testing.assert_allclose(
        views.upright(paint(orient(pixels, view)), view, frame, np.float32([180, 120])), paint(pixels), atol=1
    )
