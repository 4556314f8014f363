"""A user's own split folders, class folders, and the files that `records` must not replace."""

from collections import Counter

import pytest
from click.testing import CliRunner
from helpers import labelled_folder, read_csv, save, texture

from riceleaf.cli import cli
from riceleaf_tools.data import dataset, fingerprints, provenance, records, splits
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

BOX = [("blast", 20, 10, 60, 40)]
CLASSES = ["blast", "tungro"]


def write_records(data, out, *options):
    return CliRunner().invoke(cli, ["records", str(data), "--out", str(out), *options], catch_exceptions=False)


def folders_in(out):
    """For each record, how many photos come from each top folder."""
    names = {split: [e.name for e in records.read(out / f"{split}.record", CLASSES)] for split in records.SPLITS}
    return {split: Counter(name.partition("/")[0] for name in some) for split, some in names.items()}


def test_a_users_folders_are_their_split_and_copies_across_it_leave_training(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    for folder, count, first in (("train", 8, 0), ("valid", 6, 8), ("test", 6, 14)):
        labelled_folder(data / folder, count, first)
    save(data / "train/blast/copy.jpg", texture(14)[::-1], BOX)
    save(data / "valid/blast/copy.jpg", texture(16)[:, ::-1], BOX)
    said = write_records(data, out).stderr
    assert folders_in(out) == {"train": {"train": 8}, "val": {"valid": 6}, "test": {"test": 6}}
    assert "copies of held-out photos are left out of train (1×" in said
    assert [row["file"] for row in read_csv(out / "split.csv") if not row["split"]] == [
        "train/blast/copy.jpg",
        "valid/blast/copy.jpg",
    ]

    write_records(data, out, "--resplit")
    pooled = folders_in(out)
    assert sum(counts.total() for counts in pooled.values()) == 22
    assert pooled["train"]["test"] > 0
    write_records(data, out, "--resplit", "--seed", "9")
    assert folders_in(out) == pooled
    assert "your folders overrule" in write_records(data, out).stderr
    assert folders_in(out)["test"] == {"test": 6}


@pytest.mark.parametrize(("own", "drawn"), [("test", "val"), ("val", "test")])
def test_a_split_without_a_folder_is_drawn_from_the_training_photos(tmp_path, own, drawn):
    labelled_folder(tmp_path / "data/train", 20)
    labelled_folder(tmp_path / "data" / own, 4, 20)
    write_records(tmp_path / "data", tmp_path / "out")
    assert folders_in(tmp_path / "out") == {"train": {"train": 17}, drawn: {"train": 3}, own: {own: 4}}


def class_folders(data, count=40):
    for index in range(count):
        save(data / CLASSES[index % 2] / f"{index}.jpg", texture(index))
    return data


def test_class_folders_are_split_by_scene_and_never_enter_a_detectors_records(tmp_path):
    data, out = class_folders(tmp_path / "data"), tmp_path / "out"
    write_records(data, out)
    examples = {split: records.read_class_only(out, split) for split in records.SPLITS}
    assert {split: Counter(e.image_class for e in some) for split, some in examples.items()} == {
        split: dict.fromkeys(CLASSES, count) for split, count in (("train", 14), ("val", 3), ("test", 3))
    }
    assert not any(example.is_boxed for example in examples["test"])
    assert not any(folders_in(out).values())

    held = examples["test"][0]
    save(data / held.image_class / "crop.jpg", held.read_pixels()[8:, 16:])
    before = {row["file"]: row["split"] for row in read_csv(out / "split.csv")}
    write_records(data, out, "--seed", "3")
    after = {row["file"]: row["split"] for row in read_csv(out / "split.csv")}
    assert after == before | {f"{held.image_class}/crop.jpg": "test"}


def synthetic(folder, key):
    save(path := folder / "blast/made.png", texture(99), BOX)
    files.write(path, images.png(texture(99), {"class": "blast", "generator": key}))
    return folder


def test_unboxed_photos_that_a_gan_learnt_from_are_not_held_out(tmp_path):
    seen = dataset.load([data := class_folders(tmp_path / "data", 20)]).photos[:18]
    made = synthetic(tmp_path / "made", provenance.record(tmp_path / "made", fingerprints.identities(seen)))
    splits.assign(both := dataset.load([data, made]))
    assert {photo.split for photo in both.real[:18]} == {"train"}


def test_synthetic_images_that_lost_their_provenance_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"made\.png: is synthetic, and may have been made from"):
        splits.assign(dataset.load([labelled_folder(tmp_path / "data", 12), synthetic(tmp_path / "made", "gone")]))


def test_a_users_own_records_are_never_replaced(tmp_path):
    files.write(own := tmp_path / "out/train.record", "mine")
    with pytest.raises(UserError, match=r"train\.record: is not this command's own"):
        write_records(labelled_folder(tmp_path / "data", 4), own.parent)
    assert [path.name for path in own.parent.glob("[!.]*")] == ["train.record"]
    assert own.read_text() == "mine"


def test_an_edited_split_csv_is_followed_and_kept(tmp_path):
    data, out = labelled_folder(tmp_path / "data", 14), tmp_path / "out"
    write_records(data, out)
    files.write(path := out / "split.csv", edited := path.read_text().replace(",val,", ",test,"))
    write_records(data, out)
    assert (path.read_text(), folders_in(out)["val"]) == (edited, {})
    write_records(labelled_folder(data, 2, 14), out)
    assert (out / "earlier/1/split.csv").read_text() == edited
    assert len(read_csv(path)) == 16
