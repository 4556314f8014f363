"""Apple's CreateML JSON, which LabelImg and Roboflow write: each box's centre and size in pixels."""

from pathlib import Path
from typing import Any

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import Draft, Labels, number


def recognises(document: Any) -> bool:
    entry = document[0] if isinstance(document, list) and document else None
    return isinstance(entry, dict) and entry.keys() >= {"image", "annotations"}


def read(document: list[dict[str, Any]], path: Path) -> list[Labels]:
    found = []
    for entry in document:
        draft = Draft(path, entry["image"])
        for item in entry["annotations"]:
            where = f"{path}: {draft.filename}"
            values = [number(item["coordinates"][key], f"{where}: {key}") for key in ("x", "y", "width", "height")]
            draft.add(item["label"] or "", shapes.from_centre(*values))
        found.append(draft.finish())
    return found
