"""COCO JSON: one file for many photos, with boxes as [x, y, width, height] in pixels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import Draft, Labels, frame_of, number
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import Boxes, area

INFO = {"description": "Written by riceleaf. An image without annotations or a category has nothing to find."}


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read(document: dict[str, Any], path: Path) -> list[Labels]:
    classes = {
        str(category["id"]): "" if category["name"] is None else str(category["name"])
        for category in document["categories"]
    }
    drafts = {}
    for image in document["images"]:
        frame = frame_of(image.get("width"), image.get("height"), f"{path}: image {image['id']}")
        tags = [classes[str(image["category_id"])]] if "category_id" in image else []
        drafts[str(image["id"])] = Draft(path, image["file_name"], frame, tags)
    if len(drafts) < len(document["images"]) or len(classes) < len(document["categories"]):
        raise UserError(f"{path}: two images or two categories share an id")

    for position, item in enumerate(document["annotations"]):
        where = f"{path}: annotation {item.get('id', position)}"
        for key, known in (("image_id", drafts), ("category_id", classes)):
            if str(item[key]) not in known:
                raise UserError(f"{where} has the {key} {item[key]}, which the file does not list")
        draft = drafts[str(item["image_id"])]
        draft.add(
            classes[str(item["category_id"])],
            _corners(item, draft.frame, where),
            score=number(item.get("score") or 1, f"{where}: the score"),
            difficult=bool(item.get("difficult")),
            crowd=item.get("iscrowd") in (1, "1"),
            polygon=_polygon(item.get("segmentation")),
        )
    lists_all = not _is_ours(document)
    return [draft.finish(lists_all=lists_all) for draft in drafts.values()]


def _is_ours(document: dict[str, Any]) -> bool:
    """The first release left `info` empty, but gave every annotation a key that COCO does not have."""
    if document.get("info") == {}:
        return bool(document["annotations"]) and all("difficult" in item for item in document["annotations"])
    return document.get("info") == INFO


def _corners(item: dict[str, Any], frame: tuple[float, float] | None, where: str) -> shapes.Corners:
    bbox = item.get("bbox") or []
    outline = item.get("segmentation")
    if outline and not any(bbox):
        if isinstance(outline, dict):
            return shapes.around_runs(_runs(outline["counts"]), outline["size"][0])
        return shapes.around(np.concatenate([np.ravel(part) for part in outline]))
    if len(bbox) != 4:
        raise UserError(f"{where} needs 4 numbers in its bbox, not {len(bbox)}")
    corners = shapes.from_corner(*(number(value, f"{where}: a bbox value") for value in bbox))
    attributes = item.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):  # CVAT gives the box as it was before turning.
        return shapes.within(shapes.turned(corners, number(attributes["rotation"], f"{where}: the rotation")), frame)
    return corners


def _polygon(segmentation: Any) -> list[float] | None:
    """Only one in a single piece. The box stands without it, so one that is malformed is passed over."""
    match segmentation:
        case [[*values]] if len(values) % 2 == 0 and all(isinstance(value, int | float) for value in values):
            return values
    return None


def _runs(counts: str | list[int]) -> list[int]:
    """As text, a run takes 5 bits a letter, lowest first, and from the fourth on is a change from the last but one."""
    if not isinstance(counts, str):
        return counts
    runs: list[int] = []
    value = 0
    bits = 0
    for letter in counts:
        code = ord(letter) - ord("0")
        value |= (code & 0b11111) << bits
        bits += 5
        if code & 0b100000:  # More letters follow.
            continue
        if code & 0b10000:  # The sign.
            value -= 1 << bits
        runs.append(value + runs[-2] if len(runs) > 2 else value)
        value = 0
        bits = 0
    return runs


def document(
    photos: Sequence[tuple[str, tuple[int, int], Boxes]], classes: Sequence[str], tags: dict[str, str] | None = None
) -> dict[str, Any]:
    """`photos` holds (file name, size, boxes), and `tags` the class of a photo as a whole, by its file name."""
    images = []
    annotations: list[dict[str, Any]] = []
    for image_id, (file_name, (width, height), boxes) in enumerate(photos, 1):
        images.append({"id": image_id, "file_name": file_name, "width": width, "height": height})
        if tags:
            images[-1]["category_id"] = classes.index(tags[file_name]) + 1
        xywh = np.hstack([boxes.xyxy[:, :2], boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]]).round(4).tolist()
        areas = area(boxes.xyxy).round(4).tolist()
        for index, name in enumerate(boxes.names):
            annotations.append({
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": classes.index(name) + 1,
                "bbox": xywh[index],
                "area": areas[index],
                "iscrowd": int(boxes.crowd[index]),
                "difficult": int(boxes.difficult[index]),
            })  # fmt: skip
    categories = [{"id": index, "name": name} for index, name in enumerate(classes, 1)]
    return {"info": INFO, "images": images, "annotations": annotations, "categories": categories}
