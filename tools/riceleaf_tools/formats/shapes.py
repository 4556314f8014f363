"""The box round each shape that labelling tools draw. Angles are degrees, clockwise on the screen."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

Corners = list[float]  # xmin, ymin, xmax, ymax
RECTANGLE = 0.98  # A polygon that fills this much of its box is only that box again.


def around(points: Sequence[Sequence[float]] | Sequence[float] | np.ndarray) -> Corners:
    """`points` holds pairs, or x and y by turns."""
    pairs = np.asarray(points, np.float64).reshape(-1, 2)
    if not len(pairs) or not np.isfinite(pairs).all():
        raise ValueError("an outline has no points, or one that is not a number")
    return [*pairs.min(0).tolist(), *pairs.max(0).tolist()]


def outline(points: Any, corners: Sequence[float]) -> np.ndarray | None:
    """A polygon's points from 0 to 1 across its box, if they say more than the box does."""
    pairs = np.asarray(points, np.float64).reshape(-1, 2)
    low, high = np.reshape(corners, (2, 2))
    if len(pairs) < 3 or (high <= low).any():
        return None
    across = ((pairs - low) / (high - low)).clip(0, 1).round(4)
    return across if 0 < cv2.contourArea(across.astype(np.float32)) < RECTANGLE else None


def from_corner(x: float, y: float, width: float, height: float) -> Corners:
    return [x, y, x + width, y + height]


def from_centre(x: float, y: float, width: float, height: float) -> Corners:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def turned(corners: Corners, degrees: float, pivot: Sequence[float] | None = None) -> Corners:
    """A rectangle turned about `pivot`, or else about its centre."""
    xmin, ymin, xmax, ymax = corners
    points = np.array([[xmin, ymin], [xmax, ymin], [xmax, ymax], [xmin, ymax]])
    centre = points.mean(0) if pivot is None else np.asarray(pivot)
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return around(((points - centre) @ [[cos, sin], [-sin, cos]] + centre).round(6))


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Corners:
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    width = 2 * math.hypot(radius_x * cos, radius_y * sin)
    height = 2 * math.hypot(radius_x * sin, radius_y * cos)
    return from_centre(x, y, width, height)


def within(corners: Corners, frame: Sequence[float] | None) -> Corners:
    """The tips of a turned or round shape may rightly lie far outside the photo."""
    if not frame or min(frame) <= 0:
        return corners
    return np.clip(corners, 0, [*frame, *frame]).tolist()


def around_runs(runs: Sequence[int], height: int) -> Corners:
    """A mask given as the lengths of its runs of background and object, by turns, down each column."""
    ends = np.cumsum(runs)
    first = ends[0:-1:2]
    last = ends[1::2] - 1
    has_length = last >= first
    first = first[has_length]
    last = last[has_length]
    if not len(first):
        return [0, 0, 0, 0]
    left = int(first.min() // height)
    right = int(last.max() // height) + 1
    if (first // height != last // height).any():  # A run goes off the foot of one column, and on at the next's top.
        return [left, 0, right, height]
    return [left, int((first % height).min()), right, int((last % height).max()) + 1]
