import json
import shutil
import struct
import zlib

import numpy as np
import pytest
from helpers import CASES, SHARED, as_rows, needs_shared, put, riceleaf, save, texture, xml
from PIL import Image, ImageOps

from riceleaf_tools.data import classes, dataset
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

EXPECTED = {
    folder / case: expected
    for folder in (CASES, CASES.with_name("cases-exports"))
    for case, expected in json.loads((folder / "expected.json").read_text(encoding="utf-8")).items()
}
BOX = ("blast", 20, 10, 60, 40)


def boxes_in(*folders, **options):
    return sorted(row for photo in dataset.load(folders, **options).labelled for row in as_rows(photo.boxes))


def coco(file_name="a.jpg", **changes):
    annotation = {"id": 1, "image_id": 7, "category_id": 3, "bbox": [20, 10, 40, 30]} | changes
    images = [{"id": 7, "file_name": file_name, "width": 160, "height": 120}]
    return json.dumps({"images": images, "annotations": [annotation], "categories": [{"id": 3, "name": "blast"}]})


YOLO = "1 0.25 0.2083333 0.25 0.25\n"


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case.name)
def test_folders_as_users_leave_them(case):
    expected = EXPECTED[case]
    if "error_names" in expected:
        with pytest.raises(UserError) as error:
            dataset.load([case])
        assert all(name in str(error.value) for name in expected["error_names"])
        return
    labelled = dataset.load([case]).labelled
    assert [list(photo.size) for photo in labelled] == [expected["size"]] * expected["photos"]
    assert boxes_in(case) == sorted(expected["boxes"])


@pytest.mark.parametrize(
    "contents",
    [
        {"a.jpg": None, "a.XML": xml()},
        {"A.jpg": None, "a.xml": "\r\n" + xml(name=" blast\n")},
        {"caf\u00e9.jpg": None, "cafe\u0301.xml": xml()},
        {"a.b.jpg": None, "a.b.xml": xml().encode("utf-16")},
        {"a.jpg": None, "a.xml": xml().replace("<annotation>", '<annotation xmlns="urn:voc"><!-- x -->')},
        {"a.jpg": None, "a.xml": xml().replace("<bndbox>", "<part><name>tip</name></part><bndbox>")},
        {"a.jpg": None, "a.xml": xml((10, 5, 30, 20), (80, 60))},
        {"a.jpg": None, "a.png": None, "a.xml": xml().replace("<size>", "<filename>C:\\x\\a.png</filename><size>")},
        {"img/x/1.jpg": None, "img/y/1.jpg": None, "labels/y/1.xml": xml()},
        {"x/1.jpg": None, "y/2.jpg": None, "y/2.xml": xml(), "y/1.xml": xml(name="orphan")},
        {"i/x/1.jpg": None, "i/y/2.jpg": None, "l/y/2.xml": xml(), "l/y/1.xml": xml(name="orphan")},
        {"preview.png": None, "images/a.jpg": None, "a.xml": xml()},
        {"images/train/a.jpg": None, "labels/train/a.txt": YOLO, "data.yaml": "names: [no, blast]"},
        {"a.jpg": None, "a.txt": YOLO, "rice.yml": "names:\n  0: x\n  1: blast"},
        {"a.jpg": None, "a.txt": "\ufeff" + YOLO.replace("\n", " 0.9\r\n\r\n"), "classes.txt": "x\r\nblast \r\n"},
        {"a.jpg": None, "a.txt": "0 .125 .0833333 .375 .0833333 .25 .3333333", "classes.txt": "blast".encode("utf-16")},
        {"a.jpg": None, "a.xml": xml(), "a.txt": YOLO, "classes.txt": "x\ny"},
        {"train/a.jpg": None, "train/_annotations.coco.json": coco(), "other.json": "[1]", "README.txt": "hello"},
        {"images/a.jpg": None, "annotations/instances.json": coco("C:\\photos\\a.jpg")},
    ],
)
def test_other_layouts_and_spellings_give_the_same_box(tmp_path, contents):
    assert boxes_in(put(tmp_path, contents)) == [list(BOX)]


@pytest.mark.parametrize(
    ("name", "encoding"), [("brûlure 👩‍🔬 ✅", "utf-8"), ("ｂｌａｓｔ û", "utf-8"), ("稻瘟病", "utf-16")]
)
def test_a_class_list_keeps_its_letters(tmp_path, name, encoding):
    put(tmp_path, {"a.jpg": None, "a.txt": YOLO, "classes.txt": f"x\n{name}\n".encode(encoding)})
    assert dataset.load([tmp_path]).classes == [name]


def test_photos_and_labels_may_be_two_data_folders(tmp_path):
    put(tmp_path, {"photos/a.jpg": None, "boxes/a.xml": xml()})
    assert boxes_in(tmp_path / "photos", tmp_path / "boxes") == [list(BOX)]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a.xml": xml(("nan", 1, 5, 5))}, "a.xml, line 1: <xmin> is 'nan', not a number"),
        ({"a.xml": xml(("", 1, 5, 5))}, "<xmin> is missing"),
        ({"a.xml": xml(name="")}, "no class name"),
        ({"a.xml": xml((0.1, 0.1, 0.5, 0.5))}, "must be in pixels"),
        ({"a.xml": xml((100, 10, 260, 40))}, "outside its 160×120 photo"),
        ({"a.xml": xml(size=(120, 160))}, "cropped, stretched or turned"),
        ({"a.xml": "<svg/>"}, "not Pascal VOC"),
        ({"a.xml": '<!DOCTYPE annotation [<!ENTITY e "blast">]>' + xml(name="&e;")}, "entities"),
        ({"a.xml": b" " * (17 << 20)}, "past the limit of 16 MB"),
        ({"a.png": None, "a.xml": xml()}, "could label"),
        ({"l1/a.xml": xml(), "l2/a.xml": xml(name="other")}, "disagree"),
        ({"a.txt": YOLO}, "classes.txt"),
        ({"a.txt": YOLO, "classes.txt": "blast"}, "line 1: class 1 is not among the 1"),
        ({"a.txt": "0 40 25 40 30", "classes.txt": "blast"}, "not pixels"),
        ({"a.txt": YOLO, "classes.txt": "x\n\nblast"}, "line 2: is empty"),
        ({"a.txt": YOLO, "classes.txt": "x\n稻瘟病".encode("gbk")}, "line 2: not Unicode text. Save it as UTF-8"),
        ({"a.txt": YOLO, "data.yaml": "names: ["}, "broken YAML"),
        ({"c.json": coco()[:-9]}, "c.json: broken JSON"),
        ({"c.json": coco(category_id=4)}, "category_id 4"),
        ({"c.json": coco().replace('"blast"', "null")}, "class name '' is empty"),
        ({"c.json": coco(bbox=None)}, "c.json"),
        ({"b.jpg": b""}, "b.jpg: the file is empty"),
        ({"b.png": "<html>"}, "b.png: not a photo"),
    ],
)
def test_what_has_no_single_meaning_is_named(tmp_path, contents, message):
    with pytest.raises(UserError) as error:
        dataset.load([put(tmp_path, {"a.jpg": None} | contents)])
    assert message in str(error.value)


def test_skip_bad_goes_on_without_bad_files(tmp_path):
    assert "--skip-bad" in riceleaf("records", CASES / "cut-short", "--out", tmp_path, fails=True).stderr
    assert "1 train" in riceleaf("records", CASES / "cut-short", "--out", tmp_path, "--skip-bad").stdout


def test_a_photo_with_only_a_stray_click_is_not_healthy(tmp_path):
    [photo] = dataset.load([put(tmp_path, {"a.jpg": None, "a.xml": xml((5, 5, 5, 9))})]).photos
    assert photo.boxes is None


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_boxes_follow_their_pixels_under_every_exif_orientation(tmp_path, tag, suffix):
    stored = np.zeros((120, 160, 3), np.uint8)
    stored[10:40, 20:60] = 255
    exif = Image.Exif()
    exif[0x0112] = tag
    (image := Image.fromarray(stored)).info["exif"] = exif.tobytes()
    image.save(path := tmp_path / f"a{suffix}", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(image))
    assert np.abs(images.read(path).pixels.astype(int) - upright).mean() < 2
    ys, xs = np.nonzero(upright[..., 0])
    box = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    for text in [xml(box, upright.shape[1::-1])] + [xml()] * (tag > 4):  # Labelled upright, or as stored.
        (tmp_path / "a.xml").write_text(text)
        assert boxes_in(tmp_path) == [["blast", *box]]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", "png"), ("P", "png"), ("L", "jpg"), ("LA", "png"), ("CMYK", "jpg"), ("CMYK", "tif"), ("I;16", "png"),
     ("I;16", "tif"), ("F", "tif"), ("RGB", "bmp"), ("RGB", "webp"), ("RGB", "heic")],
)  # fmt: skip
def test_every_colour_mode_reads_as_the_same_picture(tmp_path, mode, suffix):
    ramp = np.tile(np.linspace(0, 255, 64).round().astype(np.uint8), (48, 1))
    deep = {"I;16": ramp.astype(np.uint16) * 257, "F": ramp.astype(np.float32) / 255}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(ramp).convert(mode)
    image.save(path := tmp_path / f"a.{suffix}")
    assert np.abs(images.read(path).pixels.astype(int) - ramp[..., None]).max() < 8
    assert np.abs(images.decode(images.portable(path)[0], "copy").pixels.astype(int) - ramp[..., None]).max() < 8


def test_a_photo_past_the_pixel_limit_is_refused_from_its_header(tmp_path):
    data = bytearray(images.png(texture(0)))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(UserError, match=r"a\.png: 60000×60000 is past the limit of 250 megapixels"):
        dataset.load([put(tmp_path, {"a.png": bytes(data)})])


def test_a_50_megapixel_photo_works(tmp_path):
    save(tmp_path / "data/a.jpg", images.resize(texture(0), 8160, 6144), [("blast", 2000, 1000, 6000, 4000)])
    assert boxes_in(tmp_path / "data") == [["blast", 2000, 1000, 6000, 4000]]
    assert "1 train" in riceleaf("records", tmp_path / "data", "--out", tmp_path / "out").stdout


def test_aliases_merge_names_across_data_sets(tmp_path):
    put(
        tmp_path,
        {"a/a.jpg": None, "a/a.xml": xml(name="Rice_Blast"), "b/b.jpg": None, "b/b.xml": xml(name="LeafBlast")},
    )
    (aliases := tmp_path / "aliases.csv").write_text("Alias;Class\nrice blast;blast\nleaf-blast;blast\n")
    assert boxes_in(tmp_path / "a", tmp_path / "b", aliases=aliases) == [list(BOX)] * 2


def test_near_misses_are_pointed_out_but_not_merged():
    names = ["blast", "blsat", "Rice_Blast", "blight", "stage 1", "stage 2", "tungro"]
    assert classes.near_misses(names) == [("Rice_Blast", "blast"), ("blast", "blsat")]
    assert len(set(classes.spellings([*names, "1.5", "15"], {}).values())) == 9


@pytest.mark.parametrize(
    ("contents", "subjects"),
    [
        ({"a.jpg": None, "b.jpg": None}, [None, None]),
        ({"train/x/a.jpg": None, "train/y/deep/b.jpg": None, "val/X/c.jpg": None}, ["x", "y", "x"]),
        ({"f/a.jpg": None, "f/a.xml": xml(), "f/b.jpg": None}, ["blast", "blast"]),
        ({"f/a.jpg": None, "f/a.xml": xml(), "f/b.jpg": None, "f/b.xml": "<annotation/>"}, ["blast", None]),
    ],
)
def test_a_photos_class_comes_from_its_boxes_or_its_folder(tmp_path, contents, subjects):
    assert [photo.likely_class for photo in dataset.load([put(tmp_path, contents)]).photos] == subjects


def test_our_output_inside_the_data_is_not_read_back(tmp_path):
    data = shutil.copytree(CASES / "same-stem", tmp_path / "data")
    riceleaf("convert", data, "--out", data / "copy", "--to", "voc")
    assert len(dataset.load([data]).photos) == len(dataset.load([data / "copy"]).photos) == 2
    assert "among the photos" in riceleaf("records", data, "--out", data / "blast", fails=True).stderr


@needs_shared
@pytest.mark.parametrize(("name", "counts"), [("field", (551, 2456)), ("tungro", (121, 171)), ("lab", (2690, 6713))])
def test_the_real_sets_load(name, counts):
    labelled = dataset.load([SHARED / "data" / name]).labelled
    assert (len(labelled), sum(len(photo.boxes) for photo in labelled)) == counts


def test_a_manifest_is_passed_over_in_silence_only_among_generated_images(tmp_path):
    put(tmp_path, {"a.jpg": None, "manifest.csv": "file,class,truncation\n"})
    assert [path.name for _, path in dataset.read([tmp_path]).notes] == ["manifest.csv"]
    (tmp_path / ".provenance").mkdir()
    assert not dataset.read([tmp_path]).notes
