"""Lesions are cut, and blended, where their boxes say."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import as_boxes, riceleaf, save, texture

from riceleaf_tools.data import dataset, splits
from riceleaf_tools.formats import voc
from riceleaf_tools.synthesis import lesions, pasting
from riceleaf_tools.synthesis.blending import Canvas
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

LEAF, BROWN = (70, 130, 50), (120, 70, 30)


def leaf(seed, spots, scale=1):
    """A green band, from x = 60 to 180, on a grey ground, with a brown ellipse that fills each box."""
    pixels = texture(seed, 240, 200).mean(2, keepdims=True).repeat(3, 2)
    pixels[:, 60:180] = LEAF + (pixels[:, 60:180] - 128) / 8
    pixels = pixels.astype(np.uint8)
    for _, x0, y0, x1, y1 in spots:
        cv2.ellipse(pixels, (((x0 + x1 - 1) / 2, (y0 + y1 - 1) / 2), (x1 - x0 - 1, y1 - y0 - 1), 0), BROWN, -1)
    return pixels.repeat(scale, 0).repeat(scale, 1)


def is_brown(pixels):
    return pixels[..., 0].astype(int) > pixels[..., 1] + 10


def extent(mask):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height])


@pytest.fixture(scope="module")
def spotted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spotted")
    for seed in range(12):
        spots = [("spot", 80 + 5 * seed, 20, 100 + 5 * seed, 50), ("spot", 120, 90 + 5 * seed, 136, 106 + 5 * seed)]
        save(folder / f"{seed}.png", leaf(seed, spots), spots)
        save(folder / f"whole{seed}.png", leaf(20 + seed, []), [("blight", 60, 0, 180, 200)])
    splits.assign(data := dataset.load([folder]))
    return data


@pytest.mark.parametrize("box", [(80, 20, 104, 68), (0, 0, 24, 24), (222, 170, 240, 200)])
def test_the_box_fills_the_middle_of_its_patch(box):
    patch = lesions.cut(leaf(0, [("spot", *box)]), np.array(box, float), 64)
    assert np.abs(extent(is_brown(patch[6:-6, 6:-6])) + 6 - [8, 8, 56, 56]).max() <= 2


def test_lesions_come_from_one_copy_of_training_photos_and_not_from_whole_leaves(spotted):
    found = lesions.find(spotted.photos + [replace(photo, digest="0") for photo in spotted.photos])
    assert {photo.split for photo in found} == {"train"}
    assert len(found) == len({p.twin for p in spotted.photos if p.split == "train" and p.image_class == "spot"})
    assert list(lesions.patches(found, 32)) == ["spot"]


def test_a_lesion_at_the_leafs_edge_is_left_out():
    inside, edge = (90, 90, 110, 110), (50, 20, 70, 40)
    pixels = leaf(0, [("spot", *inside), ("spot", *edge)])
    assert [lesions.is_on_leaf(lesions.cut(pixels, np.array(box, float), 32)) for box in (inside, edge)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_blended_lesion_fills_its_box_on_the_leaf_and_changes_nothing_else(seed):
    rng, boxes = np.random.default_rng(seed), as_boxes(spots := [("spot", 100, 80, 130, 110)])
    canvas, (width, height) = Canvas(before := leaf(seed, spots), boxes, boxes), rng.integers(12, 40, 2)
    x0, y0, x1, y1 = box = canvas.add(lesions.cut(leaf(99, spots), boxes.xyxy[0], 64), width, height, rng)
    changed = (canvas.pixels != before).any(2)
    assert changed.sum() == changed[y0:y1, x0:x1].sum()
    assert np.abs(extent(is_brown(canvas.pixels) & changed) - box).max() <= 1 + max(width, height) / 8
    assert 60 - width / 5 <= x0 < x1 <= 180 + width / 5
    assert not changed[80:110, 100:130].any()


def test_a_patch_without_a_lesion_gets_no_box():
    boxes = as_boxes(spots := [("spot", 100, 80, 130, 110)])
    canvas = Canvas(before := leaf(0, spots), boxes, boxes)
    assert canvas.add(np.full((32, 32, 3), LEAF, np.uint8), 20, 20, np.random.default_rng(0)) is None
    assert np.array_equal(canvas.pixels, before)


def test_every_lesion_in_a_written_photo_has_a_box_and_every_box_a_lesion(spotted, tmp_path):
    assert pasting.write(spotted.photos, tmp_path, 20) == {"spot": 20}
    made = dataset.load([tmp_path]).photos
    assert len(made) == 20
    for photo in made:
        brown, covered = is_brown(images.read(photo.path).pixels), np.zeros((200, 240), bool)
        for x0, y0, x1, y1 in photo.boxes.xyxy.astype(int):
            covered[y0:y1, x0:x1] = True
            assert brown[y0:y1, x0:x1].mean() > 0.4
        assert len(photo.boxes) > 2
        assert (brown & ~covered).sum() <= 0.01 * brown.sum()
        assert photo.generator and not photo.by_person


def test_a_class_without_blended_lesions_keeps_its_share(spotted):
    train = [photo for photo in spotted.photos if photo.split == "train"]
    blended = 3 * [photo for photo in train if photo.image_class == "spot"]
    repeated = pasting.balancing_repeats(spotted.photos, blended)
    assert Counter(repeated) == {photo: 3 for photo in train if photo.image_class == "blight"}
    assert pasting.balancing_repeats(spotted.photos, train) == pasting.balancing_repeats(spotted.photos, []) == []


def test_a_large_photo_is_shrunk_with_its_boxes(tmp_path):
    for seed in range(3):
        spots = [("spot", 80, 20 + 60 * k, 100, 50 + 60 * k) for k in range(3)]
        save(tmp_path / f"in/{seed}.jpg", leaf(seed, spots, 8), [(n, *(8 * c for c in box)) for n, *box in spots])
    for number, photo in enumerate(real := dataset.load([tmp_path / "in"]).photos):
        photo.split, photo.twin = "train", number
    pasting.write(real, tmp_path / "out", 1)
    [made] = dataset.load([tmp_path / "out"]).photos
    brown = is_brown(images.read(made.path).pixels)
    assert max(made.size) == lesions.LONGEST
    assert all(brown[y0:y1, x0:x1].mean() > 0.4 for x0, y0, x1, y1 in made.boxes.xyxy.astype(int))


def test_blending_again_keeps_only_what_a_person_edited(spotted, tmp_path):
    arguments = ["blend", spotted.roots[0], "--out", tmp_path, "--count", 3]
    assert "no photo of blight got a lesion" in riceleaf(*arguments).stderr
    edited, *untouched = sorted(tmp_path.glob("spot/*.png"))
    edited.with_suffix(".xml").write_bytes(
        correction := voc.dumps(edited, (240, 200), as_boxes([("spot", 1, 1, 9, 9)]))
    )
    for seed in (0, 1):
        pasting.write(spotted.photos, tmp_path, 3, seed=seed)
        assert edited.with_suffix(".xml").read_bytes() == correction
    assert [path.exists() for path in (edited, *untouched)] == [True, False, False]


def test_whole_leaves_and_strange_pictures_get_a_message(spotted, tmp_path):
    with pytest.raises(UserError, match="no class has 5 labelled lesions"):
        pasting.write([photo for photo in spotted.photos if photo.image_class == "blight"], tmp_path, 3)
    with pytest.raises(UserError, match=r"0\.png: not a lesion from a GAN"):
        pasting.write(spotted.photos, tmp_path, 3, spotted.roots[0])
