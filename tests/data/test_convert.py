import json

import pytest
import yaml
from helpers import as_boxes, contents, labelled_folder, put, save, texture
from pycocotools.coco import COCO

from riceleaf_tools.data import convert, dataset
from riceleaf_tools.formats import coco, voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

BOX = [("blast", 20, 10, 60, 40)]


def converted(folder, kind, **options):
    out = folder.with_name(f"{folder.name}_{kind}")
    convert.convert(dataset.DataOptions([folder], **options), out, kind)
    return out


def test_yolo_is_laid_out_and_split_as_ultralytics_needs(tmp_path):
    labelled_folder(tmp_path / "in/images", 12)
    out = converted(tmp_path / "in", "yolo")
    described = yaml.safe_load((out / "data.yaml").read_text())
    found = {split: sorted((out / described[split]).rglob("*.jpg")) for split in ("train", "val", "test")}
    assert [len(paths) for paths in found.values()] == [8, 2, 2]
    for path in [path for paths in found.values() for path in paths]:
        label = "/labels/".join(path.with_suffix(".txt").as_posix().rsplit("/images/", 1))  # Its documented rule.
        index, *box = map(float, (out / label).read_text().split())
        assert described["names"][index] == path.parent.name
        assert box == pytest.approx([40 / 160, 25 / 120, 40 / 160, 30 / 120])


@pytest.mark.parametrize("kind", ["voc", "coco", "yolo", "folders"])
def test_the_users_split_outlasts_a_conversion(tmp_path, kind):
    for seed, split in enumerate(["train", "val", "test"]):
        save(tmp_path / f"in/{seed}.jpg", texture(seed))
        document = coco.document([(f"{seed}.jpg", (160, 120), as_boxes(BOX))], ["blast"])
        files.write_json(tmp_path / f"in/instances_{split}.json", document)
    photos = dataset.load([converted(tmp_path / "in", kind)]).photos
    assert {photo.path.stem: photo.folder_split for photo in photos} == {"0": "train", "1": "val", "2": "test"}


@pytest.mark.parametrize("kind", ["voc", "coco", "yolo", "folders"])
def test_class_folders_are_converted_without_their_copies_and_conflicts(tmp_path, kind):
    save(tmp_path / "in/blast/a small.jpg", images.resize(texture(0), 80, 60))
    save(tmp_path / "in/blast/large.jpg", texture(0)[::-1])
    save(tmp_path / "in/tungro/b.jpg", texture(1))
    for name in ("blast", "tungro"):
        save(tmp_path / f"in/{name}/both.jpg", texture(2))
    out = converted(tmp_path / "in", kind)
    found = [(photo.path.name, photo.image_class, photo.boxes) for photo in dataset.load([out]).photos]
    assert found == [("large.jpg", "blast", None), ("b.jpg", "tungro", None)]
    if kind == "coco":
        assert len(COCO(out / "annotations.json").imgs) == 2


@pytest.mark.parametrize("kind", ["coco", "yolo"])
def test_a_photo_with_only_a_class_is_not_offered_as_background(tmp_path, kind):
    save(tmp_path / "in/blast/boxed.jpg", texture(0), BOX)
    save(tmp_path / "in/blast/bare.jpg", texture(1))
    out = converted(tmp_path / "in", kind)
    assert sorted((p.path.stem, p.image_class, p.by_person) for p in dataset.load([out]).photos) == [
        ("bare", "blast", False),
        ("boxed", "blast", True),
    ]
    offered = list(out.glob("images/**/*.jpg")) if kind == "yolo" else COCO(out / "annotations.json").imgs
    assert len(offered) == 1


def test_the_crowd_flag_goes_through_voc_and_back_to_coco(tmp_path):
    boxes = Boxes.of([[1, 1, 50, 50], [60, 60, 70, 70]], ["blast"] * 2, crowd=[True, False])
    put(
        tmp_path / "in", {"a.jpg": None, "c.json": json.dumps(coco.document([("a.jpg", (160, 120), boxes)], ["blast"]))}
    )
    out = converted(converted(tmp_path / "in", "voc"), "coco")
    assert [item["iscrowd"] for item in COCO(out / "annotations.json").anns.values()] == [1, 0]


def test_a_models_labels_stay_a_models_until_a_person_changes_them(tmp_path):
    path = save(tmp_path / "in/a.jpg", texture(0))
    files.write(
        path.with_suffix(".xml"), voc.dumps(path, (160, 120), as_boxes(BOX), proposal := Proposal(0.1, True, ""))
    )
    out = tmp_path / "in"
    for kind in ("coco", "yolo"):
        out = converted(out, kind)
        assert dataset.load([out]).photos[0].proposal == proposal
    (out / "labels/train/a.txt").write_text("0 0.5 0.5 0.5 0.5")
    assert dataset.load([out]).photos[0].by_person


def test_many_healthy_photos_that_we_wrote_are_not_asked_about(tmp_path):
    for seed in range(5):
        save(tmp_path / f"in/{seed}.jpg", texture(seed), [] if seed else BOX)
    assert len(dataset.load([converted(tmp_path / "in", "coco")]).labelled) == 5


def test_a_second_conversion_changes_nothing_in_the_folder(tmp_path):
    out = converted(labelled_folder(tmp_path / "in", 2), "voc")
    (out / "blast/0.xml").write_text("mine")
    before = contents(out)
    with pytest.raises(UserError, match="is not empty"):
        converted(tmp_path / "in", "voc")
    assert contents(out) == before
