"""Label Studio's JSON, JSON-MIN and CSV: a task for each photo, with shapes in percent of its sides."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import Draft, Labels, frame_of
from riceleaf_tools.util import tables
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.images import SUFFIXES

FLAT_KEYS = ("annotation_id", "annotator")  # Of a row of JSON-MIN or CSV.
BOOKKEEPING = {*FLAT_KEYS, "id", "created_at", "updated_at", "lead_time", "agreement"}


def recognises(document: Any) -> bool:
    task = document[0] if isinstance(document, list) and document else None
    return isinstance(task, dict) and (task.keys() >= {"data", "annotations"} or task.keys() >= set(FLAT_KEYS))


def read(document: list[dict[str, Any]], path: Path) -> list[Labels]:
    """A task that nobody has submitted gives no labels, whatever a model predicted for it."""
    found = []
    for task in document:
        if "data" in task:
            found += _full(task, path)
        elif task["annotation_id"]:
            found += _flat(task, path)
    return found


def read_csv(path: Path) -> list[Labels]:
    rows = [row for _, row in tables.read_csv(path, FLAT_KEYS)]
    tasks = [{key: json.loads(cell) if cell.startswith("[{") else cell for key, cell in row.items()} for row in rows]
    return read(tasks, path)


def _photo(fields: dict[str, Any], path: Path) -> str:
    for value in fields.values():
        if isinstance(value, str) and any(Path(part).suffix.lower() in SUFFIXES for part in value.split("?")):
            return value
    raise UserError(f"{path}: a task names no photo")


def _full(task: dict[str, Any], path: Path) -> list[Labels]:
    """Labels for each person who did the task, or only those marked as the ground truth."""
    submitted = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    found = []
    for annotation in [annotation for annotation in submitted if annotation.get("ground_truth")] or submitted:
        regions: dict[object, dict[str, Any]] = defaultdict(dict)
        for position, result in enumerate(annotation["result"]):  # A shape and its class may be two, with one id.
            if "value" in result:
                regions[result.get("id", position)] |= result | result["value"]
        found.append(_labels(regions.values(), Draft(path, _photo(task["data"], path))))
    return found


def _flat(task: dict[str, Any], path: Path) -> list[Labels]:
    draft = Draft(path, _photo(task, path))
    lists = [value for key, value in task.items() if key not in BOOKKEEPING and isinstance(value, list)]
    regions = [region for values in lists for region in values if isinstance(region, dict)]
    if task.get("choice") and isinstance(task["choice"], str):  # The name in Label Studio's own template.
        draft.tags.append(task["choice"])
    named = [region for region in regions if _names(region)]
    places = {str(_place(region)) for region in named}
    return [_labels(named + [region for region in regions if str(_place(region)) not in places], draft)]


def _place(region: dict[str, Any]) -> list[Any]:
    return [region.get(key) for key in ("x", "y", "points")]


def _names(region: dict[str, Any]) -> list[str]:
    named = (value for key, value in region.items() if key.endswith("labels") and value)
    return next(named, region.get("choices", []))


def _labels(regions: Iterable[dict[str, Any]], draft: Draft) -> Labels:
    for region in regions:
        names = _names(region)
        if "rle" in region:
            raise UserError(f"{draft.source}: {draft.filename} has a brush mask. Export the project as COCO instead")
        if region.keys() & {"points", "height", "radiusX"}:
            draft.frame = frame_of(region["original_width"], region["original_height"], draft.source)
            polygon = np.array(region["points"], float) * draft.frame / 100 if "points" in region else None
            draft.add(names[0] if names else "", _corners(region, draft.frame), polygon=polygon)
        elif "x" in region:
            draft.ignore("a point")
        else:
            draft.tags += names
    return draft.finish()


def _corners(region: dict[str, Any], frame: tuple[float, float]) -> shapes.Corners:
    scale = np.divide(frame, 100)
    if "points" in region:
        return shapes.around(np.array(region["points"], float) * scale)
    x, y = scale * [region["x"], region["y"]]
    degrees = region.get("rotation") or 0
    if "radiusX" in region:
        radius_x, radius_y = scale * [region["radiusX"], region["radiusY"]]
        return shapes.within(shapes.around(shapes.ellipse(x, y, radius_x, radius_y, degrees)), frame)
    width, height = scale * [region["width"], region["height"]]
    return shapes.within(shapes.turned(shapes.from_corner(x, y, width, height), degrees, pivot=(x, y)), frame)
