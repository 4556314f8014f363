import numpy as np
import pytest
from helpers import as_boxes, texture
from hypothesis import given
from hypothesis import strategies as st

from detect_tf import augment
from detect_tf.augment import colour, geometry
from detect_tf.augment.steps import Sample
from riceleaf_tools.vision.boxes import area

GEOMETRIC = [
    geometry.HorizontalFlip(1),
    geometry.VerticalFlip(1),
    geometry.Rotation90(1),
    geometry.Rotation(1, 180),
    geometry.Crop(min_object_covered=0.1),
    geometry.SsdCrop(),
    geometry.ScaleJitter(1, 96, 0.5, 2, 0.4),
    geometry.SquareCrop(),
]
COLOURS = [
    colour.Blur,
    colour.Sharpen,
    colour.Noise,
    colour.Brightness,
    colour.Contrast,
    colour.Saturation,
    colour.Hue,
    colour.WhiteBalance,
    colour.JpegQuality,
]


def painted(rng):
    """Three boxes side by side on black, each filled with the colour channel that it is named after."""
    pixels, rows = np.zeros((90, 120, 3), np.uint8), []
    for channel in range(3):
        x, y = 40 * channel + rng.integers(0, 12), rng.integers(0, 55)
        rows.append((str(channel), x, y, x + rng.integers(14, 28), y + rng.integers(14, 35)))
        pixels[y : rows[-1][4], x : rows[-1][3], channel] = 255
    return Sample(pixels, as_boxes(rows))


def paint_of(pixels, channel):
    return pixels[..., channel].astype(int) - np.delete(pixels, channel, 2).max(2) > 127


@pytest.mark.parametrize("step", GEOMETRIC, ids=lambda step: type(step).__name__)
@given(seed=st.integers(0, 10**6))
def test_boxes_cover_their_pixels(step, seed):
    pixels, boxes = step(painted(rng := np.random.default_rng(seed)), rng, None)
    for name, box in zip(boxes.names, boxes.xyxy, strict=True):
        ys, xs = np.nonzero(paint_of(pixels, int(name)))
        if isinstance(step, geometry.Rotation) and ((box <= 0) | (box >= [120, 90] * 2)).any():
            continue  # A turned box that the border cuts only has to contain its paint, which is checked below.
        slack = 2 if isinstance(step, geometry.Rotation | geometry.ScaleJitter) else 0
        np.testing.assert_allclose(box, [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=slack)
    for name, (x0, y0, x1, y1) in zip(boxes.names, boxes.xyxy, strict=True):
        ys, xs = np.nonzero(paint_of(pixels, int(name)))
        assert ((xs >= x0 - 1) & (xs <= x1) & (ys >= y0 - 1) & (ys <= y1)).all()


@pytest.mark.parametrize(
    "step", [geometry.Crop(min_object_covered=0.1), geometry.Erasing(1, 0.1, 0.6)], ids=["crop", "erase"]
)
@given(seed=st.integers(0, 10**6))
def test_a_box_stays_exactly_when_enough_of_its_lesion_does(step, seed):
    before = painted(rng := np.random.default_rng(seed))
    pixels, boxes = step(before, rng, None)
    for channel, whole in enumerate(area(before.boxes.xyxy)):
        visible = (pixels == 255 * np.eye(3)[channel]).all(2).sum() / whole
        assert (str(channel) in boxes.names) == (visible >= geometry.MIN_VISIBLE) or abs(visible - 0.3) < 1e-9


def test_mixing_keeps_both_photos_boxes_on_their_pixels():
    rng = np.random.default_rng(0)
    other = Sample(np.zeros((45, 60, 3), np.uint8), as_boxes([("other", 10, 5, 30, 20)]))
    other.pixels[5:20, 10:30] = 255
    blank = Sample(np.zeros((90, 120, 3), np.uint8), as_boxes([("own", 0, 0, 9, 9)]))
    pixels, boxes = geometry.Mix(1)(blank, rng, lambda: other)
    assert boxes.names.tolist() == ["own", "other"]
    ys, xs = np.nonzero(pixels[..., 0] > pixels.max() / 2)
    assert boxes.xyxy[1].tolist() == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


@given(seed=st.integers(0, 10**6))
def test_a_mosaic_has_each_photos_boxes_on_that_photos_paint(seed):
    def photo(shade):
        pixels, boxes = painted(rng)
        pixels = np.where(pixels.any(2, keepdims=True), shade, 0).repeat(3, 2).astype(np.uint8)
        return Sample(pixels, boxes.renamed(dict.fromkeys("012", str(shade))))

    rng, shades = np.random.default_rng(seed), iter([100, 150, 200])
    pixels, boxes = geometry.Mosaic(1)(photo(50), rng, lambda: photo(next(shades)))
    assert set(boxes.names) == {"50", "100", "150", "200"}
    for name, (x0, y0, x1, y1) in zip(boxes.names, boxes.xyxy.astype(int), strict=True):
        assert (pixels[y0:y1, x0:x1] == int(name)).all()


def test_a_plain_ground_gives_way_to_an_unboxed_part_of_another_photo():
    rng, pixels = np.random.default_rng(0), np.full((90, 120, 3), 220, np.uint8)
    pixels[:, 40:80], pixels[40:46, 58:62] = (60, 130, 40), 220  # A leaf, with a lesion as pale as the paper.
    other = Sample(np.full((90, 120, 3), (0, 0, 200), np.uint8), as_boxes([("b", 0, 0, 30, 30)]))
    other.pixels[:30, :30] = (255, 0, 0)
    for _ in range(10):
        after = geometry.Background(1)(sample := Sample(pixels, as_boxes([("a", 58, 40, 62, 46)])), rng, lambda: other)
        assert np.array_equal(after.pixels[:, 43:77], pixels[:, 43:77])
        assert np.abs(after.pixels[:, np.r_[:38, 82:120]] - np.array([0, 0, 200])).max() <= 1
        assert after.boxes is sample.boxes
    in_the_field = Sample(texture(0), as_boxes([]))
    assert geometry.Background(1)(in_the_field, rng, lambda: other) is in_the_field


def test_sevenfold_gives_the_second_papers_seven_versions():
    before, rng = Sample(texture(0) // 2, as_boxes([("a", 1, 2, 30, 40)])), np.random.default_rng(0)
    plain, expected = before.pixels.astype(float), [1, 2, 30, 40]
    versions = [
        (plain, expected),
        (plain * 1.3, expected),
        (plain * 0.7, expected),
        (plain[:, ::-1], [130, 2, 159, 40]),
        (plain[::-1], [1, 80, 30, 118]),
        (plain[::-1, ::-1], [130, 80, 159, 118]),
    ]
    kinds = []
    for _ in range(210):
        pixels, boxes = augment.Sevenfold()(before, rng, None)
        kinds.append(next((k for k, (version, _) in enumerate(versions) if np.abs(pixels - version).max() < 1), 6))
        assert boxes.xyxy[0].tolist() == versions[kinds[-1] % 6][1]
    assert np.bincount(kinds, minlength=7).min() > 15


@pytest.mark.parametrize("step", COLOURS)
def test_colour_steps_change_pixels_but_neither_boxes_nor_their_input(step):
    before = Sample(texture(0), as_boxes([("a", 1, 2, 30, 40)]))
    after = step(probability=1)(before, np.random.default_rng(3), None)
    assert after.pixels.dtype == np.uint8
    assert 0 < np.abs(after.pixels.astype(int) - before.pixels).mean() < 52
    assert after.boxes is before.boxes
    assert np.array_equal(before.pixels, texture(0))
