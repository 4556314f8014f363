"""The findings of `riceleaf check` as a page with pictures."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from riceleaf.reports import pages
from riceleaf.tasks import agreement
from riceleaf.tasks.agreement import Conflict, Disagreement, Labelling, count
from riceleaf.tasks.findings import TINY, Findings
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files, ownership
from riceleaf_tools.vision import drawing, images
from riceleaf_tools.vision.boxes import orient

FILE = "check.html"
GROUPS = 10  # Of each kind, that get pictures.
PER_GROUP = 6
LARGE = 400  # Pixels, for pictures whose boxes are to be compared.
SMALL = 200
VERDICTS = ("differs", "agrees")  # In the order of their colours.


@dataclass(frozen=True)
class Figure:
    pixels: np.ndarray
    caption: str
    files: list[str]  # The one to open first.


def save(found: Findings, out: Path) -> Path:
    page = render(found)
    with ownership.writing(out, "check"):
        files.write(out / FILE, page)
    return out / FILE


def render(found: Findings) -> bytes:
    by_path = {str(photo.path): photo for photo in found.data.photos}

    def gallery(groups: list[list[str]], turn: bool) -> list[list[Figure]]:
        members = [[by_path[path] for path in group] for group in groups]
        members.sort(key=lambda group: (-len({photo.folder_split or photo.split for photo in group}), -len(group)))
        return [
            [
                Figure(_pixels(photo, group[0] if turn else photo, SMALL), photo.split or "", [str(photo.path)])
                for photo in group[:PER_GROUP]
            ]
            for group in members[:GROUPS]
        ]

    headings, rows = found.class_table()
    return pages.render(
        FILE,
        found=found,
        headings=headings,
        rows=rows,
        tiny=TINY,
        pictured={
            "conflicts": [_conflict(one) for one in found.conflicts[:GROUPS]],
            "disagreements": [_disagreement(one) for one in found.disagreements[:GROUPS]],
        },
        copies=gallery(found.copies, turn=True),
        reshoots=gallery(found.reshoots, turn=False),
    )


def _pixels(photo: Photo, like: Photo, side: int) -> np.ndarray:
    """Turned the same way as its copy `like`, with `side` as its longer side."""
    pixels = images.read(photo.path, side).pixels
    scale = side / max(pixels.shape[:2])
    pixels = images.resize(pixels, *(max(1, round(length * scale)) for length in images.size_of(pixels)))
    return np.ascontiguousarray(orient(pixels, agreement.orientation(photo, like)))


def _conflict(conflict: Conflict) -> list[Figure]:
    by_statement: dict[str, list[Photo]] = {}
    for photo in conflict.photos:
        by_statement.setdefault(agreement.stated_class(photo), []).append(photo)
    return [
        Figure(_pixels(photos[0], conflict.photos[0], LARGE), stated, [str(photo.path) for photo in photos])
        for stated, photos in by_statement.items()
    ]


def _disagreement(found: Disagreement) -> list[Figure]:
    def figure(own: Labelling, rivals: list[Labelling], caption: str) -> Figure:
        pixels = _pixels(own.photos[0], found.first.photos[0], LARGE)
        agrees = np.all([own.matched(rival) >= 0 for rival in rivals], 0)
        boxes = replace(own.boxes, names=np.array(VERDICTS, object)[agrees.astype(int)])
        drawn = drawing.draw(pixels, boxes.resized((1, 1), images.size_of(pixels)), VERDICTS, scores=False)
        paths = [f"{photo.path} (boxes in {_label_name(photo)})" for photo in own.photos]
        return Figure(drawn, caption, paths)

    first = figure(found.first, found.others, f"The first has {count(len(found.first.boxes), 'box', 'boxes')}.")
    return [first] + [figure(one, [found.first], f"This one {one.difference(found.first)}.") for one in found.others]


def _label_name(photo: Photo) -> str:
    path = photo.label_file
    return path.name if path and path.parent == photo.path.parent else str(path)
