"""The JSON of LabelMe and X-AnyLabeling: one file for each photo, with points in pixels."""

import math
from pathlib import Path
from typing import Any

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import Draft, Labels, frame_of

NOT_CLASSES = ("__ignore__", "_background_")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def read(document: dict[str, Any], path: Path) -> list[Labels]:
    frame = frame_of(document.get("imageWidth"), document.get("imageHeight"), path)
    draft = Draft(path, document.get("imagePath") or "", frame)
    flags = document.get("flags") or {}
    draft.tags += [name for name, is_set in flags.items() if is_set and name not in NOT_CLASSES]
    for shape in document["shapes"]:
        name = shape["label"] or ""
        kind = shape.get("shape_type")
        if kind in ("point", "points"):
            draft.ignore("a point")
        elif name in NOT_CLASSES:
            draft.ignore(f"a shape named {name}")
        else:
            corners = _corners(kind, shape["points"], frame)
            polygon = shape["points"] if kind in ("polygon", None) else None
            draft.add(name, corners, difficult=bool(shape.get("difficult")), polygon=polygon)
    return [draft.finish()]


def _corners(kind: str | None, points: list[list[float]], frame: tuple[float, float]) -> shapes.Corners:
    if kind == "circle":
        (x, y), rim = points
        radius = math.dist((x, y), rim)
        return shapes.within(shapes.around(shapes.ellipse(x, y, radius, radius)), frame)
    if kind in ("rotation", "oriented_rectangle"):
        return shapes.within(shapes.around(points), frame)
    return shapes.around(points)
