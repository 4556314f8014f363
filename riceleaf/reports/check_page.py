"""The findings of `riceleaf check` as a page with pictures."""

from typing import Any

import numpy as np

from riceleaf.reports import pages
from riceleaf.tasks import findings
from riceleaf_tools.data.dataset import Dataset
from riceleaf_tools.vision import drawing, images

GROUPS, PER_GROUP, SIDE = 10, 7, 160


def render(data: Dataset, found: dict[str, Any]) -> bytes:
    by_path, classes = {str(photo.path): photo for photo in data.photos}, data.classes

    def picture(path: str) -> tuple[str, np.ndarray]:
        photo = by_path[path]
        pixels = images.limit(images.read(photo.path, SIDE).pixels, SIDE)
        if photo.boxes:
            pixels = drawing.draw(
                pixels, photo.boxes.resized(photo.size, images.size_of(pixels)), classes, scores=False
            )
        return f"{photo.path.name} ({photo.split or 'no split'})", pixels

    def leaking_first(groups: list[list[str]]) -> list[list[str]]:
        return sorted(groups, key=lambda group: (-len({by_path[path].split for path in group}), -len(group)))

    galleries = {
        "Copies of one photo": leaking_first(found["copies"]),
        "Re-shoots, crops and zooms of one leaf": leaking_first(found["reshoots"]),
        "Copies whose labels disagree most": [entry["files"] for entry in found["disagreements"]],
    }
    shown = {
        title: (len(groups), [[picture(path) for path in group[:PER_GROUP]] for group in groups[:GROUPS]])
        for title, groups in galleries.items()
        if groups
    }
    headings, rows = findings.class_table(found)
    return pages.render(
        "check.html",
        found=found,
        summary=findings.summary(found),
        headings=headings,
        rows=rows,
        lists=findings.lists(found),
        galleries=shown,
    )
