"""`filter` and `blend` carry labels along, and delete nothing that a person has worked on."""

import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import CASES, as_boxes, as_rows, contents, save, texture

from riceleaf_tools.data import convert, dataset
from riceleaf_tools.formats import coco, voc
from riceleaf_tools.synthesis import blur_filter, synthetic
from riceleaf_tools.util import files, folders, ownership
from riceleaf_tools.vision import images, sharpness

READABLE_EXPORTS = [path for path in sorted(CASES.parent.glob("cases-exports/*/")) if path.name != "two-class-lists"]
BOX = [("blast", 2, 2, 9, 9)]


def labels_in(folder):
    return {
        photo.name: None if photo.boxes is None else as_rows(photo.boxes) for photo in dataset.read([folder]).photos
    }


@pytest.fixture
def source(tmp_path):
    for number, name in enumerate(["blast", "tungro"]):
        save(tmp_path / f"in/{name}/1.png", texture(number, 60, 60), [(name, 1, 1, 9, 9 + number)])
        save(tmp_path / f"in/{name}/2.png", cv2.GaussianBlur(texture(2 + number), (0, 0), 3), [(name, 5, 5, 9, 9)])
    return tmp_path / "in"


@pytest.mark.parametrize("kind", ["voc", "coco", "yolo"])
def test_labels_go_along_and_those_of_rejected_photos_stay_behind(kind, source, tmp_path):
    convert.convert(dataset.DataOptions([source]), converted := tmp_path / kind, kind)
    for threshold in (0, 100):
        blur_filter.copy_sharp(converted, out := tmp_path / "out", threshold, False)
    assert labels_in(out) == {name: rows for name, rows in labels_in(converted).items() if name.endswith("1.png")}
    assert len(labels_in(out)) == 2
    assert not dataset.read([out]).notes


@pytest.mark.parametrize("case", sorted(CASES.parent.glob("cases*/*/")), ids=lambda path: path.name)
def test_labels_go_along_however_they_are_laid_out(case, tmp_path):
    blur_filter.copy_sharp(case, tmp_path, -1, True)
    assert labels_in(tmp_path) == labels_in(case)


@pytest.mark.parametrize("case", READABLE_EXPORTS, ids=lambda path: path.name)
def test_the_sharper_half_of_an_export_keeps_its_own_labels(case, tmp_path):
    variances = {p.name: sharpness.variance(images.read(p.path).pixels) for p in dataset.read([case]).photos}
    threshold = np.median(list(variances.values())) - 1e-6
    blur_filter.copy_sharp(case, tmp_path, threshold, True)
    assert labels_in(tmp_path) == {name: rows for name, rows in labels_in(case).items() if variances[name] > threshold}


def test_photos_without_any_labels_are_filtered(source, tmp_path):
    for xml in source.glob("*/*.xml"):
        xml.unlink()
    blur_filter.copy_sharp(source, tmp_path / "out", 100, False)
    assert labels_in(tmp_path / "out") == {"blast/1.png": None, "tungro/1.png": None}


def test_a_class_list_above_the_folder_goes_along(tmp_path):
    save(tmp_path / "set/train/images/a.png", texture(0, 60, 60))
    files.write(tmp_path / "set/train/labels/a.txt", "1 0.5 0.5 0.5 0.5\n")
    files.write(tmp_path / "set/data.yaml", "names: [blast, tungro]")
    blur_filter.copy_sharp(tmp_path / "set/train", tmp_path / "a/b/c/d/out", 0, False)
    assert labels_in(tmp_path / "a/b/c/d/out") == {"images/a.png": [["tungro", 15, 15, 45, 45]]}


def test_a_copy_whose_labels_were_edited_stays_and_its_namesake_goes(source, tmp_path):
    blur_filter.copy_sharp(source, out := tmp_path / "out", 0, False)
    save(out / "blast/2.png", images.read(out / "blast/2.png").pixels, BOX)
    result = blur_filter.copy_sharp(source, out, 100, False)
    assert result.others == [out / "blast/2.png"]
    assert labels_in(out)["blast/2.png"] == [list(BOX[0])]
    assert sorted(labels_in(out)) == ["blast/1.png", "blast/2.png", "tungro/1.png"]
    assert not (out / "tungro/2.xml").exists()


def as_the_first_release_left_it(folder):
    for ledger in folder.rglob(ownership.LEDGER):
        ledger.unlink()
    (folder / folders.OUTPUT_MARK).write_bytes(b"")


def test_the_first_releases_copies_are_filtered_again(source, tmp_path):
    blur_filter.copy_sharp(source, out := tmp_path / "out", 0, False)
    as_the_first_release_left_it(out)
    for name in ("blast/1.xml", "blast/2.xml"):
        files.write(out / name, voc.dumps(out / name, (60, 60), as_boxes(BOX)))
    before = contents(out)
    blur_filter.copy_sharp(source, out, 100, False)
    assert {path.as_posix() for path in before.items() - contents(out).items() for path in path[:1]} == {
        *("tungro/2.png", "tungro/2.xml", blur_filter.TABLE, blur_filter.SHEET)
    }


def generate(out, seed):
    with folders.held(out), synthetic.replacing(out, "gan generate", ["manifest.csv"]) as made:
        paths = [made.save("blast", n, texture(seed + n, 16, 16), {"class": "blast", "generator": "g"}) for n in (1, 2)]
        files.write(out / "manifest.csv", "\n".join(path.name for path in paths))
    return paths


def as_coco(image):
    return json.dumps(coco.document([(image.name, (16, 16), as_boxes(BOX))], ["blast"]))


WAYS_TO_LABEL = {
    "COCO": lambda out, image: files.write(out / "annotations.json", as_coco(image)),
    "COCO next door": lambda out, image: files.write(out.parent / "labels.json", as_coco(image).encode("utf-16")),
    "VOC": lambda out, image: files.write(out / f"Annotations/{image.stem}.xml", "<annotation/>"),
    "YOLO next door": lambda out, image: files.write(out.parent / f"labels/blast/{image.stem}.txt", ""),
    "Label Studio": lambda out, image: files.write(out / "tasks.json", f'[{{"image": "/up/1a2b-{image.name}"}}]'),
    "a spreadsheet": lambda out, image: files.write(out / "grades.csv", f"file,grade\nblast/{image.name},3"),
    "a mask": lambda out, image: files.write(out / f"masks/{image.name}", images.png(np.zeros((16, 16, 3), np.uint8))),
    "retouching": lambda out, image: files.write(image, images.png(texture(99), images.read(image).mark)),
}


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("way", WAYS_TO_LABEL)
def test_a_generated_image_stays_however_it_was_labelled(way, is_old, tmp_path):
    labelled, unlabelled = generate(out := tmp_path / "out", 0)
    if is_old:
        as_the_first_release_left_it(out)
    WAYS_TO_LABEL[way](out, labelled)
    before = labelled.read_bytes()
    new = generate(out, 10)
    assert labelled.read_bytes() == before
    assert sorted(out.glob("blast/*.png")) == sorted([labelled, *new])
    assert not unlabelled.exists()


def test_a_generated_image_that_was_sorted_into_another_class_stays(tmp_path):
    image, _ = generate(tmp_path, 0)
    (tmp_path / "tungro").mkdir()
    moved = shutil.move(image, tmp_path / "tungro" / image.name)
    generate(tmp_path, 10)
    assert moved.exists()
