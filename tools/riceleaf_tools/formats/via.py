"""The VGG Image Annotator's JSON, which makesense writes for polygons: regions in pixels."""

import math
from pathlib import Path
from typing import Any

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import Draft, Labels
from riceleaf_tools.util.errors import UserError


def _entries(document: dict[str, Any]) -> list[Any]:
    return list(document.get("_via_img_metadata", document).values())


def recognises(document: Any) -> bool:
    entries = _entries(document) if isinstance(document, dict) else []
    return bool(entries) and isinstance(entries[0], dict) and entries[0].keys() >= {"filename", "regions"}


def read(document: dict[str, Any], path: Path) -> list[Labels]:
    found = []
    for entry in _entries(document):
        draft = Draft(path, entry["filename"])
        regions = entry["regions"]
        for region in regions.values() if isinstance(regions, dict) else regions:
            shape = region["shape_attributes"]
            if shape["name"] == "point":
                draft.ignore("a point")
            else:
                polygon = _points(shape) if shape["name"] == "polygon" else None
                draft.add(_name(region["region_attributes"], draft), _corners(shape), polygon=polygon)
        found.append(draft.finish(lists_all=True))
    return found


def _name(attributes: dict[str, Any], draft: Draft) -> str:
    """People name the attribute themselves."""
    names = [attributes[key] for key in ("label", "class") if key in attributes] or list(attributes.values())
    if len(names) != 1 or not isinstance(names[0], str):
        raise UserError(f"{draft.source}: a region of {draft.filename} needs its class in an attribute named label")
    return names[0]


def _points(shape: dict[str, Any]) -> list[tuple[float, float]]:
    return list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))


def _corners(shape: dict[str, Any]) -> shapes.Corners:
    match shape["name"]:
        case "rect":
            points = shapes.from_corner(shape["x"], shape["y"], shape["width"], shape["height"])
        case "circle":
            points = shapes.ellipse(shape["cx"], shape["cy"], shape["r"], shape["r"])
        case "ellipse":
            points = shapes.ellipse(
                shape["cx"], shape["cy"], shape["rx"], shape["ry"], math.degrees(shape.get("theta", 0))
            )
        case _:
            return shapes.around(_points(shape))
    return shapes.around(points)
