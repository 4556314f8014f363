"""COCO JSON: one file for many photos, with boxes as [x, y, width, height] in pixels."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools.formats.labels import Labels, number
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import Boxes, area


def read(path: Path) -> list[Labels]:
    """Labels per photo, whose path is in `filename`. JSON of any other kind gives none."""
    if b'"images"' not in files.read_bytes(path, files.MAX_TEXT_BYTES).replace(b"\0", b""):
        return []
    document = files.read_json(path)
    if not (isinstance(document, dict) and {"images", "annotations"} <= document.keys()):
        return []
    try:
        return _labels(document, path)
    except KeyError as error:
        raise UserError(f"{path}: an entry has no {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path}: not laid out as COCO ({error})") from None


def _labels(document: dict[str, Any], path: Path) -> list[Labels]:
    classes = {
        str(category["id"]): "" if category["name"] is None else str(category["name"])
        for category in document["categories"]
    }
    images = {str(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]) or len(classes) < len(document["categories"]):
        raise UserError(f"{path}: two images or two categories share an id")
    rows = defaultdict(list)
    for position, item in enumerate(document["annotations"]):
        where = f"{path}: annotation {item.get('id', position)}"
        for key, known in (("image_id", images), ("category_id", classes)):
            if str(item[key]) not in known:
                raise UserError(f"{where} has the {key} {item[key]}, which the file does not list")
        if len(item["bbox"]) != 4:
            raise UserError(f"{where} needs 4 numbers in its bbox, not {len(item['bbox'])}")
        x, y, width, height = (number(value, f"{where}: a bbox value") for value in item["bbox"])
        name = classes[str(item["category_id"])]
        rows[str(item["image_id"])].append(
            ([x, y, x + width, y + height], name, bool(item.get("difficult")), bool(item.get("iscrowd")))
        )

    found = []
    for key, image in images.items():
        corners, names, difficult, crowd = zip(*rows[key], strict=True) if rows[key] else ((), (), (), ())
        width, height = (number(image.get(side) or 0, f"{path}: image {key}'s {side}") for side in ("width", "height"))
        boxes = Boxes.of(corners, names, difficult=difficult, crowd=crowd)
        found.append(Labels(path, boxes, (width, height), filename=image["file_name"].replace("\\", "/")))
    return found


def document(photos: Sequence[tuple[str, tuple[int, int], Boxes]], classes: Sequence[str]) -> dict[str, Any]:
    """`photos` holds (file name, size, boxes)."""
    images, annotations = [], list[dict[str, Any]]()
    for image_id, (file_name, (width, height), boxes) in enumerate(photos, 1):
        images.append({"id": image_id, "file_name": file_name, "width": width, "height": height})
        xywh = np.hstack([boxes.xyxy[:, :2], boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]])
        columns = xywh.round(4).tolist(), area(boxes.xyxy).round(4).tolist(), boxes.difficult.tolist()
        for name, crowd, bbox, pixels, difficult in zip(boxes.names, boxes.crowd, *columns, strict=True):
            annotations.append({
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": classes.index(name) + 1,
                "bbox": bbox,
                "area": pixels,
                "iscrowd": int(crowd),
                "difficult": int(difficult),
            })  # fmt: skip
    categories = [{"id": index, "name": name} for index, name in enumerate(classes, 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}
