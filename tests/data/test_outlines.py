"""A lesion's outline is read from each format that has one, and stays on its lesion."""

import json

import cv2
import numpy as np
import pytest
from helpers import put

from riceleaf.pipeline.plan import load_photos, save_photos
from riceleaf_tools.data import dataset
from riceleaf_tools.synthesis.outlined import in_pixels
from riceleaf_tools.vision.boxes import Boxes, orient

POINTS = np.array([[20, 30], [100, 12], [60, 90]])
FLAT = POINTS.ravel().tolist()


def coco(segmentation):
    item = {"image_id": 1, "category_id": 1, "bbox": [20, 12, 80, 78], "segmentation": segmentation}
    image = {"id": 1, "file_name": "a.jpg", "width": 160, "height": 120}
    return {
        "a.json": json.dumps({"images": [image], "categories": [{"id": 1, "name": "blast"}], "annotations": [item]})
    }


VIA = {"name": "polygon", "all_points_x": FLAT[::2], "all_points_y": FLAT[1::2]}
STUDIO = {
    "type": "polygonlabels",
    "original_width": 160,
    "original_height": 120,
    "value": {"points": (POINTS / [1.6, 1.2]).tolist(), "polygonlabels": ["blast"]},
}
FILES = {
    "yolo": {"a.txt": " ".join(map(str, [0, *(POINTS / [160, 120]).ravel()])), "classes.txt": "blast"},
    "coco": coco([FLAT]),
    "labelme": {
        "a.json": json.dumps({"shapes": [{"label": "blast", "shape_type": "polygon", "points": POINTS.tolist()}]})
    },
    "via": {
        "via.json": json.dumps(
            {
                "a": {
                    "filename": "a.jpg",
                    "regions": [{"shape_attributes": VIA, "region_attributes": {"label": "blast"}}],
                }
            }
        )
    },
    "label studio": {"tasks.json": json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": [STUDIO]}]}])},
    "cvat": {
        "annotations.xml": '<annotations><version>1.1</version><image name="a.jpg" width="160" height="120">'
        '<polygon label="blast" points="20,30;100,12;60,90"/></image></annotations>'
    },
    "voc": {
        "a.xml": "<annotation><object><name>blast</name><polygon><x1>20</x1><y1>30</y1><x2>100</x2><y2>12</y2>"
        "<x3>60</x3><y3>90</y3></polygon></object></annotation>"
    },
}


@pytest.mark.parametrize("tool", FILES)
def test_an_outline_is_read_and_reaches_a_runs_stages(tool, tmp_path):
    save_photos(tmp_path, dataset.load([put(tmp_path / "in", {"a.jpg": None} | FILES[tool])]).photos)
    [photo] = load_photos(tmp_path)
    np.testing.assert_allclose(in_pixels(photo.boxes.xyxy[0], photo.boxes.outlines[0]), POINTS, atol=0.05)


@pytest.mark.parametrize(
    "segmentation", [[], [[20, 12, 100, 12, 100, 90, 20, 90]], [FLAT, FLAT], [[1, 2, 3]], [[None, 1]]]
)
def test_a_box_stands_alone_if_its_outline_is_missing_square_in_pieces_or_malformed(segmentation, tmp_path):
    [photo] = dataset.load([put(tmp_path, {"a.jpg": None} | coco(segmentation))]).photos
    assert photo.boxes.xyxy.tolist() == [[20, 12, 100, 90]]
    assert not photo.boxes.is_outlined.any()


@pytest.mark.parametrize("orientation", range(8))
def test_an_outline_turns_with_its_photo(orientation):
    boxes = Boxes.of([[20, 12, 100, 90]], ["blast"], outlines=[(POINTS - [20, 12]) / [80, 78]])
    expected = orient(cv2.fillPoly(np.zeros((120, 160), np.uint8), [POINTS], 1), orientation)
    turned = boxes.oriented(orientation, 160, 120)
    points = in_pixels(turned.xyxy[0], turned.outlines[0]).round().astype(np.int32)
    found = cv2.fillPoly(np.zeros(expected.shape, np.uint8), [points], 1)
    assert (found & expected).sum() / (found | expected).sum() > 0.9
