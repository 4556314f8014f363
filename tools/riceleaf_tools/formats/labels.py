"""Labels as a file states them, and how they are fitted to their photo."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools.formats import shapes
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import TRANSPOSE, Boxes, area

MAX_BYTES = 16 << 20
CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
OVERSHOOT = 0.05  # Fraction of a side by which a slip of the mouse may leave the photo.


@dataclass(frozen=True)
class Proposal:
    """Marks labels that a detector made and no person has touched."""

    doubt: float  # 0 to 1
    usable: bool  # Whether training may use them.
    teacher: str  # Key into the folder's provenance file.


@dataclass(frozen=True)
class Labels:
    source: Path
    boxes: Boxes
    frame: tuple[float, float] | None = None  # Width and height that were labelled, where the format has them.
    relative: bool = False  # Whether corners go from 0 to 1 across the upright photo.
    filename: str = ""
    proposal: Proposal | None = None
    image_class: str | None = None  # A tag on the photo as a whole.
    subset: str = ""  # The tool's name for the part of the set that holds the photo.
    lists_all: bool = False  # The tool also lists photos that nobody has opened, so no boxes may mean no labels.
    ignored: tuple[str, ...] = ()  # A phrase for each thing that was drawn, but is no box.


@dataclass
class Draft:
    """One photo's labels, as a reader collects them."""

    source: Path
    filename: str = ""
    frame: tuple[float, float] | None = None
    tags: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    _rows: list[tuple[Sequence[float], str, float, bool, bool, np.ndarray | None]] = field(default_factory=list)

    def add(
        self,
        name: str,
        corners: Sequence[float],
        score: float = 1,
        difficult: bool = False,
        crowd: bool = False,
        polygon: Any = None,
    ) -> None:
        outline = None if polygon is None else shapes.outline(polygon, corners)
        self._rows.append((corners, name, score, difficult, crowd, outline))

    def ignore(self, shape: str) -> None:
        self.ignored.append(f"{shape} ignored, since it gives no box")

    def finish(self, relative: bool = False, subset: str = "", lists_all: bool = False) -> Labels:
        """Boxes that all carry a score are some model's."""
        boxes = Boxes.of(*zip(*self._rows, strict=True))
        is_scored = len(boxes) > 0 and ((boxes.scores > 0) & (boxes.scores < 1)).all()
        proposal = Proposal(float(1 - boxes.scores.max()), True, "") if is_scored else None
        tags = list(dict.fromkeys(self.tags))
        if len(tags) > 1:
            self.ignored.append("several tags on one photo ignored")
        return Labels(
            self.source,
            replace(boxes, scores=np.ones(len(boxes))),
            frame=self.frame,
            relative=relative,
            filename=self.filename,
            proposal=proposal,
            image_class=tags[0] if len(tags) == 1 else None,
            subset=subset,
            lists_all=lists_all,
            ignored=tuple(self.ignored),
        )


def seal(boxes: Boxes) -> str:
    """Stored with a proposal, to show later whether anybody has changed its boxes."""
    return files.digest([boxes.xyxy.round(2).tolist(), boxes.names.tolist(), boxes.difficult.tolist()])[:16]


def number(text: object, what: str) -> float:
    try:
        value = float(text)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{what} is missing" if text in (None, "") else f"{what} is {text!r}, not a number")
    return value


def frame_of(width: object, height: object, where: object) -> tuple[float, float]:
    """A side that is not given is 0."""
    return number(width or 0, f"{where}: the width"), number(height or 0, f"{where}: the height")


def fit(labels: Labels, size: tuple[int, int], orientation: int) -> tuple[Boxes | None, list[str]]:
    """Boxes on the upright photo, and a phrase per repair. What has no single meaning is an error."""
    tags = [] if labels.image_class is None else [labels.image_class]
    for name in dict.fromkeys([*labels.boxes.names, *tags]):
        if not name.strip() or CONTROL.search(name):
            raise UserError(f"{labels.source}: the class name {name!r} is empty or holds control characters")
    boxes, repairs = _to_photo_frame(labels, size, orientation)
    boxes = _ordered(boxes, repairs)
    if len(boxes) and 0 <= boxes.xyxy.min() <= boxes.xyxy.max() <= 1 and (boxes.xyxy % 1).any():
        raise UserError(f"{labels.source}: every corner is between 0 and 1, but corners must be in pixels")
    boxes = _clipped(boxes, size, labels.source, repairs)
    # A photo with only stray clicks, points or a tag was never declared free of lesions.
    was_marked = len(labels.boxes) or labels.ignored or labels.image_class
    return (None if was_marked and not len(boxes) else boxes), [*repairs, *labels.ignored]


def _ordered(boxes: Boxes, repairs: list[str]) -> Boxes:
    low = np.minimum(boxes.xyxy[:, :2], boxes.xyxy[:, 2:])
    high = np.maximum(boxes.xyxy[:, :2], boxes.xyxy[:, 2:])
    repairs += ["swapped corners put in order"] * int((low != boxes.xyxy[:, :2]).any(1).sum())
    boxes = boxes.moved(np.concatenate([low, high], 1))
    has_area = area(boxes.xyxy) > 0
    repairs += ["box without area dropped"] * int((~has_area).sum())
    return boxes[has_area]


def _clipped(boxes: Boxes, size: tuple[int, int], source: Path, repairs: list[str]) -> Boxes:
    inside = boxes.clipped(*size)
    outside = np.abs(inside.xyxy - boxes.xyxy)
    far = (outside > np.maximum(OVERSHOOT * np.tile(size, 2), 3)).any(1) | (area(inside.xyxy) == 0)
    if far.any():
        corners = ", ".join(f"{corner:g}" for corner in boxes.xyxy[far][0])
        raise UserError(
            f"{source}: the {boxes.names[far][0]} box ({corners}) lies outside its {size[0]}×{size[1]} photo"
        )
    repairs += ["box past the edge clipped"] * int((outside > 0.01).any(1).sum())
    return inside


def _to_photo_frame(labels: Labels, size: tuple[int, int], orientation: int) -> tuple[Boxes, list[str]]:
    boxes = labels.boxes
    frame = labels.frame
    if labels.relative:
        return boxes.resized((1, 1), size), []
    if frame is None or frame == size or not len(boxes):
        return boxes, []
    if min(frame) <= 0:
        return boxes, ["missing size taken from the photo"]
    scaled = "boxes scaled to a photo that was resized after labelling"
    if _same_shape(frame, size):
        return boxes.resized(frame, size), [scaled]
    if orientation & TRANSPOSE and _same_shape(frame[::-1], size):
        turned = boxes.oriented(orientation, *frame).resized(frame[::-1], size)
        upright = "boxes turned upright with their photo"
        return turned, [upright] if frame[::-1] == size else [upright, scaled]
    raise UserError(
        f"{labels.source}: labelled at {frame[0]:g}×{frame[1]:g}, but the photo is {size[0]}×{size[1]}. "
        "It was cropped, stretched or turned since, so the boxes cannot be placed"
    )


def _same_shape(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    return abs(a[0] * b[1] - a[1] * b[0]) <= max(a) + max(b)  # Each side may have been rounded to a whole pixel.
