"""Lesions are cut, and blended, where their boxes say."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import as_boxes, riceleaf, save, texture

from riceleaf_tools.data import dataset, splits
from riceleaf_tools.formats import voc
from riceleaf_tools.synthesis import hosts, lesions, pasting
from riceleaf_tools.synthesis.blending import Canvas
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images, tissue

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


def slanted(seed, degrees, streak=True):
    """A leaf through the middle of a grey photo, and the outline of a brown streak along its edge."""
    pixels = np.full((300, 300, 3), 150, np.uint8)
    pixels[:, 105:195] = LEAF + np.random.default_rng(seed).normal(0, 4, (1, 90, 1))
    corners = np.array([[[105, 60], [117, 60], [117, 200], [105, 200]]], np.float32)
    if streak:
        pixels[60:200, 105:117] = BROWN
    turn = cv2.getRotationMatrix2D((150, 150), degrees, 1)
    return cv2.warpAffine(pixels, turn, (300, 300), borderMode=cv2.BORDER_REPLICATE), cv2.transform(corners, turn)[0]


def outlined_set(folder, streaks=6, healthy=3):
    """With YOLO's outlines, and healthy leaves that slant the other way."""
    for seed in range(streaks):
        pixels, points = slanted(seed, 20 + 4 * seed)
        save(path := folder / f"blight/{seed}.png", pixels)
        path.with_suffix(".txt").write_text(" ".join(map(str, [0, *points.ravel() / 300])))
    for seed in range(healthy):
        save(path := folder / f"healthy/{seed}.png", slanted(50 + seed, -35, streak=False)[0])
        path.with_suffix(".txt").write_text("")
    (folder / "classes.txt").write_text("blight\n")
    photos = dataset.load([folder]).photos
    for number, photo in enumerate(photos):
        photo.split, photo.twin = "train", number
    return photos


@pytest.mark.parametrize("degrees", [-80, -35, 0, 10, 60])
def test_the_grain_is_the_leafs_slant(degrees):
    assert tissue.grain(slanted(0, degrees)[0]) == pytest.approx(degrees, abs=2)


def test_an_outlined_streak_at_a_leafs_edge_fills_its_patch_and_brings_no_background(tmp_path):
    photos = outlined_set(tmp_path)
    patches = lesions.patches(lesions.find(photos), 64)["blight"]
    assert len(patches) == 6
    for patch in patches:
        assert np.abs(extent(is_brown(patch)) - [10, 10, 54, 54]).max() <= 4
        assert is_brown(patch)[16:48, 16:48].all()
        assert (patch[..., 2] > 110).mean() < 0.03  # Of the three colours, only the grey has so much blue.
    boxes_alone = [replace(p, boxes=p.boxes and replace(p.boxes, outlines=np.full(1, None))) for p in photos]
    assert not lesions.are_enough(boxes_alone)


def test_streaks_lie_along_healthy_leaves_and_within_them_and_their_boxes(tmp_path):
    photos = outlined_set(tmp_path / "in")
    assert pasting.write(photos, tmp_path / "out", 8) == {"blight": 8}
    leaves = [images.read(photo.path).pixels for photo in photos if not photo.boxes]
    on_healthy = 0
    for photo in dataset.load([tmp_path / "out"]).photos:
        pixels = images.read(photo.path).pixels
        for healthy in (leaf for leaf in leaves if (leaf == pixels).all(2).mean() > 0.8):
            on_healthy += 1
            changed, boxed = (pixels != healthy).any(2), np.zeros((300, 300), bool)
            for x0, y0, x1, y1 in photo.boxes.xyxy.astype(int):
                boxed[y0:y1, x0:x1] = True
                rows, columns = np.nonzero(is_brown(pixels[y0:y1, x0:x1]))
                assert np.degrees(np.arctan(np.polyfit(rows, columns, 1)[0])) == pytest.approx(-35, abs=6)
            assert not (changed & ~boxed).any()
            assert (is_brown(pixels) & (healthy[..., 2] > 140)).sum() < 0.01 * is_brown(pixels).sum()
    assert on_healthy >= 4


def test_only_training_leaves_that_a_person_called_healthy_are_hosts(tmp_path):
    diseased, *_, leaf_photo = outlined_set(tmp_path)
    kinds = {
        "no box": {},
        "class folder": {"boxes": None, "image_class": "Healthy leaves"},
        "boxed as healthy": {"boxes": as_boxes([("healthy", 0, 0, 300, 300)]), "image_class": "healthy"},
        "held out": {"split": "val"},
        "unlabelled": {"boxes": None, "image_class": None},
        "class folder of a disease": {"boxes": None, "image_class": "blight"},
        "with a lesion": {"boxes": diseased.boxes, "image_class": "healthy"},
    }
    hosting = [kind for kind, fields in kinds.items() if hosts.healthy([replace(leaf_photo, **fields)])]
    assert hosting == ["no box", "class folder", "boxed as healthy"]


def test_a_rare_class_gets_as_many_turns_as_a_common_one_and_half_of_them_on_healthy_leaves():
    rota = hosts.Rota({"common": [f"c{k}" for k in range(50)], "rare": ["r"]}, ["h0", "h1"], seed=0)
    turns = [rota.take() for _ in range(40)]
    assert set(Counter((turn.name, turn.host[0]) for turn in turns).values()) == {10}
    assert len({turn.host for turn in turns}) == 10 + 1 + 2
    rota.drop({turn for turn in turns if turn.name == "rare"})
    assert {rota.take().name for _ in range(9)} == {"common"}
