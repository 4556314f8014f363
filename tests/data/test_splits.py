import shutil
from collections import Counter, defaultdict

import cv2
import numpy as np
import pytest
from helpers import SHARED, labelled_folder, needs_shared, read_csv, riceleaf, save, texture
from hypothesis import given
from hypothesis import strategies as st

from riceleaf_tools.data import dataset, provenance, scenes, splits
from riceleaf_tools.formats import voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, orient

BOX = [("blast", 20, 10, 60, 40)]


def assigned(*folders, **options):
    splits.assign(data := dataset.load(folders), **options)
    return {photo.name: photo for photo in data.photos}


def test_copies_share_a_twin_and_other_photos_do_not(tmp_path):
    labelled_folder(tmp_path, 30, first=1)
    for orientation in range(8):
        save(tmp_path / f"copy/turned{orientation}.jpg", orient(texture(0), orientation))
    save(tmp_path / "copy/lossless.png", texture(0))
    save(tmp_path / "copy/brighter.jpg", cv2.convertScaleAbs(texture(0), alpha=1.1, beta=5))
    files.write(tmp_path / "copy/small.jpg", images.jpeg(images.resize(texture(0), 100, 100), 50))
    found = assigned(tmp_path)
    assert len({photo.twin for name, photo in found.items() if name.startswith("copy")}) == 1
    assert len({photo.twin for photo in found.values()}) == len({photo.scene for photo in found.values()}) == 31


def test_look_alike_leaves_on_white_are_not_copies_but_their_compressed_flips_are(tmp_path):
    for index in range(12):
        paper = np.full((256, 256, 3), 225, np.uint8)
        leaf = cv2.line(paper, (40 + 5 * index, 0), (200, 256), (50, 100, 30), 30, cv2.LINE_AA)
        pixels = (leaf + texture(index, 256, 256) // 24).astype(np.uint8)
        save(tmp_path / f"{index}.jpg", pixels)
        files.write(tmp_path / f"{index}_copy.jpg", images.jpeg(pixels[::-1].copy(), 25))
    found = assigned(tmp_path)
    assert len({photo.twin for photo in found.values()}) == 12
    assert all(found[f"{index}.jpg"].twin == found[f"{index}_copy.jpg"].twin for index in range(12))


def test_crops_zooms_and_reshoots_share_a_scene(tmp_path):
    labelled_folder(tmp_path, 30, first=1)
    leaf = texture(0, 400, 300)
    views = {
        "whole": leaf,
        "crop": leaf[40:260, 100:380],
        "mirrored zoom": images.resize(np.ascontiguousarray(leaf[60:220, 220:30:-1]), 380, 320),
        "reshoot": cv2.warpAffine(leaf, cv2.getRotationMatrix2D((200, 150), 25, 1.4), (400, 300)) // 5 * 4,
    }
    for name, pixels in views.items():
        save(tmp_path / f"leaf/{name}.jpg", pixels, BOX)
    found = assigned(tmp_path)
    own = [found[f"leaf/{name}.jpg"] for name in views]
    assert [len({getattr(photo, key) for photo in own}) for key in ("twin", "scene", "split")] == [4, 1, 1]
    assert len({photo.scene for photo in found.values()}) == 31


def test_crops_still_share_a_scene_when_many_photos_share_the_time(tmp_path, monkeypatch):
    for budget in ("ALL_INDEXED", "ALL_CANDIDATES", "CLOSE_PHOTOS"):  # Each photo's part of it among 20,000.
        monkeypatch.setattr(scenes, budget, getattr(scenes, budget) * 40 // 20_000)
    for index in range(20):
        leaf = texture(index, 400, 300)
        save(tmp_path / f"{index}.jpg", leaf, BOX)
        save(tmp_path / f"{index}_crop.jpg", leaf[20:280, 360:30:-1], BOX)
    found = assigned(tmp_path)
    assert all(found[f"{index}.jpg"].scene == found[f"{index}_crop.jpg"].scene for index in range(20))
    assert len({photo.scene for photo in found.values()}) == 20


def test_freely_turned_copies_with_smeared_edges_share_a_scene(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(12):
        leaf = texture(index, 256, 256)
        save(tmp_path / f"{index}.jpg", leaf)
        turn = cv2.getRotationMatrix2D(rng.uniform(100, 156, 2), rng.uniform(0, 360), rng.uniform(0.8, 1.25))
        turned = cv2.warpAffine(leaf, turn, (256, 256), borderMode=cv2.BORDER_REPLICATE)
        save(tmp_path / f"{index}_turned.jpg", orient(turned, index % 2))
    found = assigned(tmp_path)
    assert all(found[f"{index}.jpg"].scene == found[f"{index}_turned.jpg"].scene for index in range(12))
    assert len({photo.scene for photo in found.values()}) == 12


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (64, 64)])
def test_photos_without_keypoints_leave_the_others_their_scenes(tmp_path, size):
    for grey in (0, 90, 255):
        save(tmp_path / f"{grey}.png", np.full((*size, 3), grey, np.uint8))
    assert all(photo.split for photo in assigned(tmp_path).values())
    save(tmp_path / "leaf.jpg", texture(0, 300, 300))
    save(tmp_path / "crop.jpg", texture(0, 300, 300)[40:, 60:])
    found = assigned(tmp_path)
    assert found["leaf.jpg"].scene == found["crop.jpg"].scene != found["90.png"].scene


def test_scenes_are_searched_again_only_when_the_photos_have_changed(tmp_path, monkeypatch):
    first = splits.load(out := tmp_path / "out", dataset.DataOptions([data := labelled_folder(tmp_path / "data", 8)]))
    splits.keep(first, out, dataset.DataOptions([data]))
    with monkeypatch.context() as patched:
        patched.delattr(scenes, "group")
        for split in ((), [out / "split.csv"]):
            assert [p.scene for p in splits.load(out, dataset.DataOptions([data], split)).photos] == [
                p.scene for p in first.photos
            ]
    save(data / "tungro/1.jpg", texture(0)[10:, 20:], BOX)
    (out / "split.csv").write_text(
        (out / "split.csv").read_text().replace(",val,", ",train,").replace(",test,", ",train,")
    )
    now = {photo.name: photo.scene for photo in splits.load(out, dataset.DataOptions([data])).photos}
    assert now["tungro/1.jpg"] == now["blast/0.jpg"]


def test_a_shared_watermark_does_not_swallow_the_data(tmp_path):
    for index in range(40):
        pixels = texture(index, 256, 256)
        pixels[-90:, -110:] = texture(99, 110, 90)
        save(tmp_path / f"{index}.jpg", pixels, BOX)
    assert max(Counter(photo.scene for photo in assigned(tmp_path).values()).values()) < 8


@given(st.lists(st.integers(1, 4), min_size=60, max_size=200), st.integers(0, 99))
def test_each_class_is_dealt_close_to_its_shares(sizes, seed):
    groups = [
        [dataset.Photo(None, None, (1, 1), f"{scene}", Boxes.of(), "ab"[scene % 2], scene=scene)] * size
        for scene, size in enumerate(sizes)
    ]
    dealt = splits.deal(groups, splits.SHARES, seed, {})
    assert dealt == splits.deal(groups[::-1], splits.SHARES, seed, {})
    assert dealt != splits.deal(groups, splits.SHARES, seed + 1, {})
    for own in (groups[::2], groups[1::2]):
        counts = Counter(dealt[photo.scene] for group in own for photo in group)
        assert all(abs(counts[name] - share * counts.total()) <= 5 for name, share in splits.SHARES.items())


def test_added_and_renamed_photos_leave_the_old_ones_in_their_splits(tmp_path):
    data, out = labelled_folder(tmp_path / "data", 20), tmp_path / "out"
    riceleaf("records", data, "--out", out)
    before = {row["sha256"]: row["split"] for row in read_csv(out / "split.csv")}
    labelled_folder(data, 20, first=20)
    (data / "blast").rename(data / "renamed")
    riceleaf("records", data, "--out", out)
    after = {row["sha256"]: row["split"] for row in read_csv(out / "split.csv")}
    assert before.items() <= after.items()
    assert Counter(after.values()) == {"train": 28, "val": 6, "test": 6}


def test_photos_labelled_later_still_fill_validation_and_test(tmp_path):
    data = labelled_folder(tmp_path / "data", 40)
    for path in sorted(data.glob("*/*.xml"))[2:]:
        path.unlink()
    riceleaf("records", data, "--out", tmp_path / "out")
    assert "28 train, 6 val, 6 test" in riceleaf("records", labelled_folder(data, 40), "--out", tmp_path / "out").stdout


def test_a_users_own_split_csv_in_the_output_folder_is_never_overwritten(tmp_path):
    data, own = labelled_folder(tmp_path / "data", 2), "file,split,note\nblast/0.jpg,train,mine\n"
    files.write(path := tmp_path / "out/split.csv", own)
    assert "would be overwritten" in riceleaf("records", data, "--out", path.parent, fails=True).stderr
    riceleaf("records", data, "--out", path.parent, "--split", path)
    assert path.read_text() == own


def test_our_split_file_is_accepted_again_for_several_folders(tmp_path):
    folders = [labelled_folder(tmp_path / name / "photos", 10, first) for name, first in (("a", 0), ("b", 10))]
    save(folders[0] / "=1+1.jpg", texture(50), BOX)
    riceleaf("records", *folders, "--out", tmp_path / "one")
    riceleaf("records", *folders, "--out", tmp_path / "two", "--split", tmp_path / "one/split.csv", "--seed", 5)
    assert "\n'=1+1.jpg," in (tmp_path / "one/split.csv").read_text()
    for name in ("train", "val", "test"):
        assert (tmp_path / f"one/{name}.record").read_bytes() == (tmp_path / f"two/{name}.record").read_bytes()


@pytest.mark.parametrize(
    "content",
    [
        b"file,split\nblast/0.jpg,train\ntungro/1.jpg,val\n",
        b"\xef\xbb\xbfMy split\r\n\r\nSplit;File;\r\nTrain ; blast\\0.JPG;\r\n;;\r\nvalidation;./tungro/1.jpg;\r\n",
        'file\tsplit\r"blast/0.jpg"\ttrain\rtungro/1.jpg\tVALID'.encode("utf-16"),
    ],
)
def test_a_split_file_as_spreadsheets_save_it(tmp_path, content):
    (path := tmp_path / "split.csv").write_bytes(content)
    found = assigned(labelled_folder(tmp_path / "data", 3), given=[path])
    assert {name: p.split for name, p in found.items()} == {
        "blast/0.jpg": "train",
        "tungro/1.jpg": "val",
        "blast/2.jpg": None,
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("blast/0.jpg,train\ncopy.jpg,test", r"blast/0.jpg \(train\)"),
        ("blast/0.jpg,train\ncopy.jpg,test", r"copy.jpg \(test\)"),
        ("blast/0.jpg,trian", "line 2: the split 'trian' .* Did you mean train"),
        ("gone.jpg,train", "line 2: gone.jpg is not a photo's path"),
        ("copy.jpg,train\ncopy.jpg,val", "line 3: copy.jpg is in both"),
        ("made.png,test", "synthetic, so it can only be in train"),
    ],
)
def test_a_bad_split_file_is_refused(tmp_path, rows, message):
    save(labelled_folder(tmp_path / "data", 2) / "copy.jpg", texture(0)[::-1], BOX)
    files.write(tmp_path / "data/made.png", images.png(texture(9), {"class": "blast", "generator": "k"}))
    (path := tmp_path / "split.csv").write_text(f"file,split\n{rows}\n")
    with pytest.raises(UserError, match=message):
        assigned(tmp_path / "data", given=[path])


def test_synthetic_images_only_train_and_only_if_their_gan_saw_no_held_out_photo(tmp_path):
    real = assigned(data := labelled_folder(tmp_path / "data", 20))

    def synthetic(seen):
        shutil.rmtree(made := tmp_path / "made", ignore_errors=True)
        key = provenance.record(made, [photo.digest for photo in real.values() if photo.split in seen])
        for index in range(10):
            save(path := made / f"blast/m{index}.png", texture(index), BOX)
            files.write(path, images.png(texture(100 + index), {"class": "blast", "generator": key}))
        return made

    both = assigned(data, synthetic(["train"]))
    assert {photo.split for photo in both.values() if photo.generator} == {"train"}
    assert all(both[name].split == photo.split for name, photo in real.items())
    with pytest.raises(UserError, match=r"generated by a model that trained on 3 photo\(s\) now held out"):
        assigned(data, synthetic(["train", "test"]))


def test_a_detectors_labels_are_never_the_truth_of_a_held_out_photo(tmp_path):
    path = save(labelled_folder(tmp_path / "data", 2) / "guess.jpg", texture(5))
    boxes = Boxes.of([[1, 1, 9, 9]], ["blast"])
    files.write(path.with_suffix(".xml"), voc.dumps(path, (160, 120), boxes, Proposal(0.1, True, "")))
    (split := tmp_path / "split.csv").write_text("file,split\nguess.jpg,test\n")
    assert assigned(tmp_path / "data", given=[split])["guess.jpg"].boxes is None
    assert assigned(tmp_path / "data")["guess.jpg"].split == "train"


@needs_shared
def test_our_split_of_the_field_photos_keeps_twins_and_scenes_together():
    found, twins, leaves = assigned(SHARED / "data/field"), defaultdict(set), defaultdict(list)
    for row in read_csv(SHARED / "data/field_split.csv"):
        twins[row["twin_group"]].add(found[row["file"]].split)
        leaves[row["scene_group"]].append((row["twin_group"], found[row["file"]].split))
    assert all(len(sides) == 1 for sides in twins.values())
    several = [{side for _, side in rows} for rows in leaves.values() if len({twin for twin, _ in rows}) > 1]
    assert np.mean([len(sides) > 1 for sides in several]) <= 0.1
    counts = Counter(photo.split for photo in found.values())
    assert all(abs(counts[name] / len(found) - share) <= 0.03 for name, share in splits.SHARES.items())


@needs_shared
def test_look_alike_lab_leaves_stay_apart_and_their_fixed_split_is_accepted():
    found = assigned(SHARED / "data/lab", given=[SHARED / "data/lab_split.csv"])
    sizes = Counter(photo.scene for photo in found.values())
    assert len(sizes) > 1500
    assert max(sizes.values()) < 30
