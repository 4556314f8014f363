"""Labels as a file states them, and how they are fitted to their photo."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import TRANSPOSE, Boxes, area

MAX_BYTES = 16 << 20
CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
OVERSHOOT = 0.05  # Share of a side by which a slip of the mouse may leave the photo.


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
    frame: tuple[float, float] | None = None  # Width and height that were labelled, where the file says.
    relative: bool = False  # Whether corners are shares of the upright photo.
    filename: str = ""
    proposal: Proposal | None = None


def number(text: object, what: str) -> float:
    try:
        value = float(text)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{what} is missing" if text in (None, "") else f"{what} is {text!r}, not a number")
    return value


def fit(labels: Labels, size: tuple[int, int], orientation: int) -> tuple[Boxes | None, list[str]]:
    """Boxes on the upright photo, and a phrase per repair. What has no single meaning is an error."""
    if odd := [name for name in dict.fromkeys(labels.boxes.names) if not name.strip() or CONTROL.search(name)]:
        raise UserError(f"{labels.source}: the class name {odd[0]!r} is empty or holds control characters")
    boxes, repairs = _to_photo_frame(labels, size, orientation)
    low, high = np.minimum(boxes.xyxy[:, :2], boxes.xyxy[:, 2:]), np.maximum(boxes.xyxy[:, :2], boxes.xyxy[:, 2:])
    repairs += ["swapped corners put in order"] * int((low != boxes.xyxy[:, :2]).any(1).sum())
    boxes = boxes.moved(np.concatenate([low, high], 1))
    repairs += ["box without area dropped"] * int((area(boxes.xyxy) == 0).sum())
    boxes = boxes[area(boxes.xyxy) > 0]
    if len(boxes) and 0 <= boxes.xyxy.min() <= boxes.xyxy.max() <= 1 and (boxes.xyxy % 1).any():
        raise UserError(f"{labels.source}: every corner is between 0 and 1, but corners must be in pixels")

    inside = boxes.clipped(*size)
    outside = np.abs(inside.xyxy - boxes.xyxy)
    far = (outside > np.maximum(OVERSHOOT * np.tile(size, 2), 3)).any(1) | (area(inside.xyxy) == 0)
    if far.any():
        name, corners = boxes.names[far][0], ", ".join(f"{c:g}" for c in boxes.xyxy[far][0])
        raise UserError(f"{labels.source}: the {name} box ({corners}) lies outside its {size[0]}×{size[1]} photo")
    repairs += ["box past the edge clipped"] * int((outside > 0.01).any(1).sum())
    # A photo whose only boxes were stray clicks was never declared healthy.
    return (None if len(labels.boxes) and not len(inside) else inside), repairs


def _to_photo_frame(labels: Labels, size: tuple[int, int], orientation: int) -> tuple[Boxes, list[str]]:
    boxes, frame = labels.boxes, labels.frame
    if labels.relative:
        return boxes.resized((1, 1), size), []
    if frame == size or not len(boxes):
        return boxes, []
    if frame is None or min(frame) <= 0:
        return boxes, ["missing size taken from the photo"]
    scaled = "boxes scaled to a photo that was resized after labelling"
    if _same_shape(frame, size):
        return boxes.resized(frame, size), [scaled]
    if orientation & TRANSPOSE and _same_shape(frame[::-1], size):
        turned = boxes.oriented(orientation, *frame).resized(frame[::-1], size)
        return turned, ["boxes turned upright with their photo"] + [scaled] * (frame[::-1] != size)
    raise UserError(
        f"{labels.source}: labelled at {frame[0]:g}×{frame[1]:g}, but the photo is {size[0]}×{size[1]}. "
        "It was cropped, stretched or turned since, so the boxes cannot be placed"
    )


def _same_shape(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    return abs(a[0] * b[1] - a[1] * b[0]) <= max(a) + max(b)  # Each side may have been rounded to a whole pixel.
