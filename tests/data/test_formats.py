"""What labelling tools really export. Unless a test says otherwise, each holds the same box on a 160×120 photo."""

import io
import json
import zipfile

import numpy as np
import pytest
from helpers import CASES, ROOT, SHARED, as_boxes, as_rows, needs_shared, put, texture, xml
from PIL import Image
from pycocotools import mask as coco_masks

from riceleaf.tasks import annotation_files
from riceleaf_tools.data import classes, dataset
from riceleaf_tools.formats import shapes, voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

BOX = ["blast", 20, 10, 60, 40]
YOLO = "0 0.25 0.2083333 0.25 0.25"
OUTLINE = [[20, 10], [60, 20], [30, 40]]
PERCENT = {"x": 12.5, "y": 100 / 12, "width": 25, "height": 25, "rotation": 0}
SIZE = {"original_width": 160, "original_height": 120}
NAMED = {"rectanglelabels": ["blast"]}


def coco(names=("a.jpg",), annotated=1, **changes):
    listed = [{"id": n, "file_name": name, "width": 160, "height": 120} for n, name in enumerate(names)]
    box = {"category_id": 1, "bbox": [20, 10, 40, 30]} | changes
    annotations = [{"id": n, "image_id": n} | box for n in range(annotated)]
    return json.dumps({"images": listed, "annotations": annotations, "categories": [{"id": 1, "name": "blast"}]})


def cvat(inside, attributes=""):
    return (
        f'<annotations><image id="0" name="a.jpg" {attributes} width="160" height="120">{inside}</image></annotations>'
    )


def labelme(kind, points, **more):
    drawn = [{"label": "blast", "shape_type": kind, "points": points}]
    return json.dumps({"shapes": drawn, "imagePath": "..\\old.jpg", "imageWidth": 160, "imageHeight": 120} | more)


def studio(*values, image="/data/upload/3/0a1b2c3d-a.jpg", people=1):
    results = [{"id": "r", "value": value} | SIZE for value in values]
    skipped = {"was_cancelled": True, "result": []}
    return json.dumps([{"data": {"image": image}, "annotations": [skipped] + [{"result": results}] * people}])


def via(shape):
    region = {"shape_attributes": shape, "region_attributes": {"label": "blast"}}
    return json.dumps({"a.jpg": {"filename": "a.jpg", "regions": {"0": region}}})


def voc_object(inside):
    return f"<annotation><object><name>blast</name>{inside}</object></annotation>"


def read(folder, contents, **options):
    return dataset.load([put(folder, contents)], **options)


def rows(data):
    return sorted(row for photo in data.labelled for row in as_rows(photo.boxes))


CVAT_BOX = '<box label="blast" xtl="20.00" ytl="10.00" xbr="60.00" ybr="40.00"/>'
FLAT = {"image": "/data/local-files/?d=rice%20photos/a.jpg", "annotator": 1, "annotation_id": 4}
FLAT_CELL = json.dumps([PERCENT | NAMED | SIZE]).replace('"', '""')
TURNED = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes></object>"
EXPORTS = {
    "cvat box": {"annotations.xml": cvat(CVAT_BOX + '<points label="tip" points="3,4"/>')},
    "cvat turned": {"annotations.xml": cvat('<box label="blast" xtl="25" ytl="5" xbr="55" ybr="45" rotation="270"/>')},
    "cvat ellipse": {"annotations.xml": cvat('<ellipse label="blast" cx="40" cy="25" rx="15" ry="20" rotation="90"/>')},
    "cvat polygon": {"annotations.xml": cvat('<polygon label="blast" points="20,10;60.0,20;30,40"/>')},
    "cvat mask": {
        "annotations.xml": cvat('<mask label="blast" rle="0, 9" left="20" top="10" width="40" height="30"/>')
    },
    "cvat voc": {
        "Annotations/a.xml": xml((25, 5, 55, 45)).replace("</object>", TURNED),
    },
    "cvat labelme": {"a.xml": voc_object("<polygon><pt><x>20</x><y>40</y></pt><pt><x>60</x><y>10</y></pt></polygon>")},
    "cvat yolo": {"obj_train_data/a.txt": YOLO, "obj.names": "blast", "obj.data": "", "train.txt": "data/a.jpg"},
    "labelme polygon": {"a.json": labelme("polygon", OUTLINE)},
    "labelme backwards": {"notes/a.json": labelme("rectangle", [[60, 40], [20, 10]])},
    "studio box": {"project.json": studio(PERCENT | NAMED)},
    "studio shape then class": {"project.json": studio(PERCENT, PERCENT | {"labels": ["blast"]}, people=2)},
    "studio turned": {
        "p.json": studio(PERCENT | NAMED | {"x": 37.5, "width": 18.75, "height": 100 / 3, "rotation": 90})
    },
    "studio polygon": {"p.json": studio({"points": (np.array(OUTLINE) / [1.6, 1.2]).tolist(), "labels": ["blast"]})},
    "studio ellipse": {
        "p.json": studio({"x": 25, "y": 25 / 1.2, "radiusX": 12.5, "radiusY": 12.5, "labels": ["blast"]})
    },
    "studio address": {"p.json": studio(PERCENT | NAMED, image="s3://bucket/rice/a.jpg?signature=x.y")},
    "studio min": {"p.json": json.dumps([FLAT | {"label": [PERCENT | NAMED | SIZE]}])},
    "studio csv": {"p.csv": f'annotation_id,annotator,image,label\n4,1,/data/upload/1/a.jpg,"{FLAT_CELL}"\n,,b.jpg,'},
    "studio coco": {"result.json": coco(["..\\..\\media\\upload\\1\\0a1b2c3d-a.jpg"])},
    "studio pose": {"labels/0a1b2c3d-a.txt": f"{YOLO} 0.2 0.2 2 0 0 0", "classes.txt": "blast"},
    "makesense csv": {
        "labels.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "blast,20,10,40,30,a.jpg,160,120"
    },
    "makesense old csv": {"labels.csv": "blast,20,10,40,30,a.jpg,160,120"},
    "makesense yolo": {"labels_rice/a.txt": YOLO, "labels.txt": "blast"},
    "makesense vgg": {"l.json": via({"name": "polygon", "all_points_x": [20, 60, 30], "all_points_y": [10, 20, 40]})},
    "via rect": {"l.json": via({"name": "rect", "x": 20, "y": 10, "width": 40, "height": 30})},
    "tutorial csv": {"l.csv": "Filename;Width;Height;Class;Xmin;Ymin;Xmax;Ymax\r\na.jpg;80;60;blast;10;5;30;20\r\n"},
    "csv with box sizes": {"l.csv": "image,label,xmin,ymin,xmax,ymax,width,height\na.jpg,blast,20,10,60,40,40,30"},
    "roboflow retinanet": {"_annotations.csv": "a.jpg,20,10,60,40,blast\n\n"},
    "roboflow keras": {"_annotations.txt": "a.jpg 20,10,60,40,1\n", "_classes.txt": "x\nblast"},
    "roboflow oriented": {"labelTxt/a.txt": "20 10 60 10 60 40 20 40 blast 0"},
    "roboflow voc outline": {"a.xml": voc_object("<polygon><x1>20</x1><y1>10</y1><x2>60</x2><y2>40</y2></polygon>")},
    "createml": {
        "c.json": '[{"image": "a.jpg", "annotations": [{"label": "blast", '
        '"coordinates": {"x": 40, "y": 25, "width": 40, "height": 30}}]}]'
    },
    "ultralytics ndjson": {
        "set.ndjson": '{"type": "dataset", "class_names": {"0": "blast"}}\n'
        '{"type": "image", "file": "a.jpg", "annotations": {"boxes": [[0, 0.25, 0.2083333, 0.25, 0.25]]}}\n'
    },
    "ultralytics pose": {
        "l/a.txt": f"{YOLO} .9 .9",
        "l/classes.txt": "blast",
        "data.yaml": "kpt_shape: [1, 2]\nnames: [blast]",
    },
    "outline below another set's poses": {
        "l/a.txt": "0 .125 .0833333 .375 .0833333 .25 .3333333",
        "l/classes.txt": "blast",
        "l/data.yaml": "train: .",
        "people.yaml": "kpt_shape: [1, 2]\nnames: [person]",
    },
    "lists that agree": {"a.txt": YOLO, "classes.txt": "blast\nBrown spot", "data.yaml": "names: [blast, brown_spot]"},
    "coco empty bbox": {"c.json": coco(bbox=[], segmentation=[[20, 10, 30, 10, 30, 20], [50, 30, 60, 40, 50, 40]])},
    "suffix kept": {"a.jpg.xml": xml()},
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_tools_export_gives_the_same_box(tmp_path, name):
    data = read(tmp_path, {"a.jpg": None} | EXPORTS[name])
    assert (len(data.photos), rows(data)) == (1, [BOX])


def test_a_cvat_project_and_a_cvat_video_find_their_frames(tmp_path):
    track = CVAT_BOX.replace("label=", 'frame="1" x=') + CVAT_BOX.replace("label=", 'frame="2" outside="1" x=')
    text = cvat(CVAT_BOX, 'subset="Validation"').replace("</image>", f'</image><track label="blast">{track}</track>')
    photos = ["Train/a.jpg", "Validation/a.jpg", "frame_000001.PNG", "frame_000002.PNG"]
    data = read(tmp_path, {"annotations.xml": text} | {f"images/{name}": None for name in photos})
    assert sorted(photo.name for photo in data.labelled) == ["images/Validation/a.jpg", "images/frame_000001.PNG"]
    assert rows(data) == [BOX] * 2


@pytest.mark.parametrize("seed", range(20))
def test_the_box_round_a_mask_is_that_of_pycocotools(tmp_path, seed):
    rng = np.random.default_rng(seed)
    mask = np.zeros((120, 160), np.uint8, order="F")
    for x, y, width, height in rng.integers([0, -40, 1, 50], [159, 119, 60, 170], (2, 4)):
        mask[max(y, 0) : y + height, x : x + width] = 1
    encoded = coco_masks.encode(mask)
    outline = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    data = read(tmp_path, {"a.jpg": None, "c.json": coco(bbox=None, segmentation=outline, iscrowd=1)})
    assert rows(data) == [["blast", *shapes.from_corner(*coco_masks.toBbox(encoded))]]
    assert data.photos[0].boxes.crowd.tolist() == [True]


@pytest.mark.parametrize("degrees", [17, 60, 135, 300])
def test_turned_shapes_get_the_box_round_their_pixels(degrees):
    def turned_pixels(mask, centre):
        return Image.fromarray(mask).rotate(-degrees, center=centre).getbbox()

    ys, xs = np.mgrid[:400, :400] + 0.5
    rectangle = (abs(xs - 240) < 40) & (abs(ys - 210) < 10)
    ellipse = np.hypot((xs - 200) / 80, (ys - 200) / 30) < 1
    corners = [200, 200, 280, 220]
    assert shapes.turned(corners, degrees) == pytest.approx(turned_pixels(rectangle, (240, 210)), abs=1.5)
    assert shapes.turned(corners, degrees, (200, 200)) == pytest.approx(turned_pixels(rectangle, (200, 200)), abs=1.5)
    assert shapes.ellipse(200, 200, 80, 30, degrees) == pytest.approx(turned_pixels(ellipse, (200, 200)), abs=1.5)


@pytest.mark.parametrize(
    "contents",
    [
        {"annotations.xml": cvat('<tag label="blast"/>')},
        {"p.json": studio({"choices": ["blast"]})},
        {"a.json": '{"shapes": [], "flags": {"blast": true, "tungro": false}}'},
        {"_classes.csv": "filename, blast, tungro\na.jpg, 1, 0\n"},
    ],
)
def test_a_tag_is_the_photos_class_and_does_not_make_it_background(tmp_path, contents):
    [photo] = read(tmp_path, {"a.jpg": None} | contents).photos
    assert (photo.image_class, photo.boxes) == ("blast", None)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"annotations.xml": cvat('<cuboid label="blast"/>')}, "annotations.xml, line 1: a <cuboid> cannot be read"),
        ({"annotations.xml": cvat(CVAT_BOX)[:-9]}, "annotations.xml: the XML is damaged"),
        ({"a.json": labelme("polygon", [[1, "x"]])}, "a.json: not laid out as LabelMe"),
        ({"p.json": studio({"rle": [1], "brushlabels": ["blast"]})}, "Export the project as COCO"),
        ({"p.json": studio(PERCENT)}, "class name '' is empty"),
        ({"l.csv": "filename,class,xmin,ymin,xmax,ymax\na.jpg,blast,1,2,x,4"}, "l.csv, line 2: xmax is 'x'"),
        ({"l.csv": "filename,xmin,ymin,xmax,ymax\na.jpg,1,2,3,4"}, "needs a column named class"),
        ({"c.json": coco([7])}, "c.json: not laid out as COCO"),
        ({"a.txt": YOLO}, "type its classes into classes.txt"),
    ],
)
def test_a_bad_export_is_named_with_its_cause(tmp_path, contents, message):
    with pytest.raises(UserError) as error:
        read(tmp_path, {"a.jpg": None} | contents)
    assert message in str(error.value)


def proposal(folder):
    return voc.dumps(folder / "a.jpg", (160, 120), as_boxes([("guess", 1, 1, 9, 9)]), Proposal(0.1, True, "key"))


@pytest.mark.parametrize("name", [name for name in EXPORTS if "a.xml" not in EXPORTS[name]])
def test_a_persons_labels_outrank_a_proposal_in_every_format(tmp_path, name):
    data = read(tmp_path, {"a.jpg": None, "a.xml": proposal(tmp_path)} | EXPORTS[name])
    assert rows(data) == [BOX]
    assert data.photos[0].by_person


@pytest.mark.parametrize("name", ["cvat box", "makesense yolo"])
def test_annotate_shows_the_persons_boxes_and_saves_over_no_export(tmp_path, name):
    data = read(tmp_path, {"a.jpg": None, "a.xml": proposal(tmp_path)} | EXPORTS[name])
    [(photo, destination)] = annotation_files.destinations(data).items()
    assert destination == tmp_path / "a.xml"
    assert as_rows(annotation_files.current_boxes(photo, destination)) == [BOX]
    destination.write_text(xml(name="corrected"))
    assert annotation_files.current_boxes(photo, destination).names.tolist() == ["corrected"]
    assert dataset.load([tmp_path]).classes == ["corrected"]


def test_boxes_with_scores_are_a_models(tmp_path):
    guessed = {"a.jpg": None, "a.txt": "0 .5 .5 .1 .1 0.8", "classes.txt": "guess"}
    assert not read(tmp_path, guessed).photos[0].by_person
    assert rows(read(tmp_path, {"c.json": coco()})) == [BOX]


def test_a_bad_file_of_a_persons_does_not_let_the_proposal_through(tmp_path):
    with pytest.raises(UserError, match=r"a\.txt, line 1"):
        read(tmp_path, {"a.jpg": None, "a.xml": proposal(tmp_path), "a.txt": "0 1", "classes.txt": "blast"})


def listing(names, annotated):
    return dict.fromkeys(names) | {"c.json": coco(names, annotated)}


def test_a_partly_annotated_listing_asks_what_its_other_photos_are(tmp_path):
    put(tmp_path, listing([f"{n}.jpg" for n in range(40)], 10))
    with pytest.raises(UserError, match=r"c\.json: 30 of its 40 photos .* --empty healthy.* --empty unlabelled"):
        dataset.load([tmp_path])
    for options, labelled in (({"empty": "healthy"}, 40), ({"empty": "unlabelled"}, 10), ({"skip_bad": True}, 10)):
        data = dataset.load([tmp_path], **options)
        assert (len(data.photos), len(data.labelled), len(rows(data))) == (40, labelled, 10)


def test_folders_say_what_a_photo_without_boxes_is(tmp_path):
    names = [f"{folder}/{n}.jpg" for folder in ("Blast", "Healthy") for n in range(5)]
    data = read(tmp_path, listing(names, 1))
    assert [photo.name for photo in data.labelled] == [names[0], *names[5:]]
    assert [photo.image_class for photo in data.photos[:5]] == ["blast"] * 5


def test_label_studios_empty_files_are_such_a_listing_too(tmp_path):
    notes = '{"categories": [{"id": 0, "name": "blast"}]}'
    contents = {f"images/{n}.jpg": None for n in range(5)} | {f"labels/{n}.txt": YOLO * (n == 0) for n in range(5)}
    with pytest.raises(UserError, match="labels: 4 of its 5 photos"):
        read(tmp_path, contents | {"notes.json": notes})


def test_a_proposal_serves_a_photo_that_was_only_listed(tmp_path):
    contents = listing(["b.jpg", "a.jpg"], 1) | {"a.xml": proposal(tmp_path)}
    assert read(tmp_path, contents).classes == ["blast"]
    assert read(tmp_path, {}, empty="unlabelled").classes == ["blast", "guess"]


@pytest.mark.parametrize("copy", ["train", "copy/train/label", "label/train"])
def test_labels_serve_their_parallel_folder_beside_another_copy_of_the_set(tmp_path, copy):
    contents = {"train/image/a.jpg": None, "train/label/a.xml": xml(), f"{copy}/a.jpg": None, f"{copy}/a.xml": xml()}
    data = read(tmp_path, contents)
    assert (rows(data), data.notes) == ([BOX] * 2, [])


def test_only_a_tools_masks_are_passed_over(tmp_path):
    photos = ["voc/JPEGImages/a.jpg", "set/mask/b.jpg", "set/no_mask/b.jpg"]
    data = read(tmp_path, dict.fromkeys([*photos, "voc/SegmentationClass/a.png", "voc/masks/a.png"]))
    assert sorted(photo.name for photo in data.photos) == sorted(photos)
    assert len(data.notes) == 2


def test_only_an_upload_finds_a_photo_by_a_changed_name(tmp_path):
    contents = {"a_1.jpg": None, "a (1).xml": xml(), "b (2).jpg": None, "0a1b2c3d-b_2.xml": xml()}
    data = read(tmp_path, contents | {"c%20d.jpg": None, "c d.xml": xml()})
    assert [photo.name for photo in data.labelled] == ["b (2).jpg", "c%20d.jpg"]


def test_every_file_is_used_or_named(tmp_path):
    unknown = ["a.json", "b.dng", "clip.mp4", "set.zip", "notes.txt", "found.csv", "x.tfrecord", "gone.xml", "stray"]
    contents = dict.fromkeys(unknown, "{}") | {"gone.xml": xml(), "README.txt": "", "Thumbs.db": "", "a.jpg": None}
    data = read(tmp_path, contents | {"found.csv": "file,class,score,xmin,ymin,xmax,ymax\na.jpg,blast,0.5,1,1,9,9"})
    assert sorted(path.name for _, path in data.notes) == sorted(unknown)
    assert not data.labelled


def test_a_zip_and_a_dangling_link_are_named_for_what_they_are(tmp_path):
    zipfile.ZipFile(tmp_path / "export.zip", "w").close()
    for root in (tmp_path, tmp_path / "export.zip"):
        with pytest.raises(UserError, match=r"export\.zip:? is an archive"):
            dataset.load([root])
    (tmp_path / "a.jpg").symlink_to("moved.jpg")
    with pytest.raises(UserError, match=r"a\.jpg: is a link to moved\.jpg, which is not there"):
        dataset.load([tmp_path])


@pytest.mark.parametrize(("suffix", "kind"), [("avif", "AVIF"), ("gif", "GIF"), ("HIF", "HEIF"), ("mpo", "MPO")])
def test_more_kinds_of_photo_are_read(tmp_path, suffix, kind):
    second = {"save_all": True, "append_images": [Image.fromarray(texture(1))]} if kind in ("GIF", "MPO") else {}
    Image.fromarray(texture(0)).save(tmp_path / f"a.{suffix}", kind, **second)
    data = read(tmp_path, {"a.xml": xml()})
    assert (rows(data), len(data.notes)) == ([BOX], kind == "GIF")
    assert np.abs(images.read(data.photos[0].path).pixels.astype(int) - texture(0)).mean() < 8


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_none_of_its_picture(progressive):
    Image.fromarray(texture(0)).save(saved := io.BytesIO(), "JPEG", progressive=progressive)
    whole = saved.getvalue()
    for lost in (1, 2):
        assert np.array_equal(images.decode(whole[:-lost], "a").pixels, images.decode(whole, "a").pixels)
    for lost in [*range(40, len(whole) - 20, 97), len(whole) - whole.rfind(b"\xff\xc4")]:
        for at_least in (None, 8):
            with pytest.raises(UserError, match="a: "):
                images.decode(whole[:-lost], "a", at_least)


def test_damaged_exif_does_not_spoil_a_photo():
    Image.fromarray(texture(0)).save(saved := io.BytesIO(), "WEBP", lossless=True, exif=b"garbagegarbage")
    assert np.array_equal(images.decode(saved.getvalue(), "a").pixels, texture(0))


@needs_shared
@pytest.mark.parametrize("name", ["badexif.webp", "noeoi.jpg"])
def test_real_photos_with_harmless_flaws_are_read(name):
    assert images.read(SHARED / "cases-media" / name).pixels.shape == (300, 300, 3)


def test_the_included_aliases_know_the_public_sets_names():
    typed = ["HealthyLeaf", "Rice_Hispa", "LeafBlast", "Bacterial_Blight", "BrownSpot", "Tungro"]
    names = classes.spellings(typed, classes.read_aliases(ROOT / "annotations/rice_aliases.csv"))
    assert list(names.values()) == ["healthy", "hispa", "blast", "bacterial_blight", "brown_spot", "tungro"]


@pytest.mark.parametrize(
    ("paths", "boxed", "expected"),
    [
        (["train/blast/a", "valid/images/tungro/b", "test/c"], None, ["blast", "tungro", None]),
        (["archive/Rice/blast/a", "archive/Rice/tungro/day1/b"], None, ["blast", "tungro"]),
        (["set/train2017/blast/a", "tungro/train/b", "unsorted/day1/c"], None, ["blast", "tungro", None]),
        (["day1/a", "day1/b", "day2/Blast/c", "tungro/d"], "day1/a", ["blast", None, "blast", None]),
    ],
)
def test_which_folders_name_a_class(tmp_path, paths, boxed, expected):
    data = read(tmp_path, {f"{path}.jpg": None for path in paths} | ({f"{boxed}.xml": xml()} if boxed else {}))
    assert {photo.name[:-4]: photo.image_class for photo in data.photos} == dict(zip(paths, expected, strict=True))


def test_a_folder_among_class_folders_that_no_box_names_is_noted_and_an_alias_makes_it_a_class(tmp_path):
    data = read(tmp_path / "in", {"blast/a.jpg": None, "blast/a.xml": xml(), "scald/b.jpg": None})
    assert (data.image_classes, data.notes) == (["blast"], [(dataset.NO_CLASS_FOLDER, tmp_path / "in/scald")])
    (aliases := tmp_path / "aliases.csv").write_text("alias,class\nscald,scald")
    assert read(tmp_path / "in", {}, aliases=aliases).image_classes == ["blast", "scald"]


def test_the_users_split_is_read_from_folders_and_from_the_names_of_label_files(tmp_path):
    folders = ["obj_Train_data", "train/valid", "images/test2017", "contest"]
    data = read(tmp_path / "a", {f"{folder}/a.jpg": None for folder in folders})
    assert {p.name[:-6]: p.folder_split for p in data.photos} == dict(
        zip(folders, ["train", "val", "test", None], strict=True)
    )
    contents = {"i/a.jpg": None, "i/b.jpg": None, "train_labels.json": coco(), "instances_val.json": coco(["b.jpg"])}
    assert [photo.folder_split for photo in read(tmp_path / "b", contents).photos] == ["train", "val"]
    assert [
        p.folder_split for p in dataset.load([CASES.with_name("cases-exports") / "coco-numbered-splits"]).photos
    ] == ["train", "val"]
