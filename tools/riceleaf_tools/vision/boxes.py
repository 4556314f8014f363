"""The one box type: pixels, xyxy, 0-based edges, on the upright photo.

Functions that take `xp` run on NumPy or on `keras.ops`, so the input pipeline and the networks share them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Boxes:
    xyxy: np.ndarray  # [N, 4]
    names: np.ndarray  # [N] class names
    scores: np.ndarray  # [N], 1 for labels
    difficult: np.ndarray  # [N], LabelImg's flag: stored and passed on, but trained and scored like any box
    crowd: np.ndarray  # [N], COCO's iscrowd: the box may hold a whole group of lesions
    outlines: np.ndarray  # [N], each None or the points [P, 2] that a person drew, from 0 to 1 across the box

    @staticmethod
    def of(
        xyxy: Any = (),
        names: Any = (),
        scores: Any = None,
        difficult: Any = None,
        crowd: Any = None,
        outlines: Any = None,
    ) -> "Boxes":
        corners = np.asarray(xyxy, np.float64).reshape(-1, 4)
        if len(corners) != len(names):
            raise ValueError(f"{len(corners)} boxes have {len(names)} names")
        return Boxes(
            corners,
            np.array([str(name) for name in names], object),
            np.ones(len(corners)) if scores is None else np.asarray(scores, np.float64),
            np.zeros(len(corners), bool) if difficult is None else np.asarray(difficult, bool),
            np.zeros(len(corners), bool) if crowd is None else np.asarray(crowd, bool),
            np.full(len(corners), None) if outlines is None else _outline_column(outlines),
        )

    @staticmethod
    def join(parts: Iterable["Boxes"]) -> "Boxes":
        columns = zip(*(vars(part).values() for part in [Boxes.of(), *parts]), strict=True)
        return Boxes(*(np.concatenate(column) for column in columns))

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, chosen: Any) -> "Boxes":
        return Boxes(*(column[chosen] for column in vars(self).values()))

    def moved(self, xyxy: np.ndarray) -> "Boxes":
        return replace(self, xyxy=xyxy)

    def renamed(self, names: dict[str, str]) -> "Boxes":
        return replace(self, names=np.array([names.get(name, name) for name in self.names], object))

    def resized(self, old: Sequence[float], new: Sequence[float]) -> "Boxes":
        """The boxes after their picture goes from one (width, height) to another."""
        return self.moved(self.xyxy * [*new, *new] / [*old, *old])

    def clipped(self, width: float, height: float) -> "Boxes":
        return self.moved(self.xyxy.clip(0, [width, height, width, height]))

    def oriented(self, orientation: int, width: float, height: float) -> "Boxes":
        """The boxes after `orient` on their picture."""
        outlines = (None if points is None else _oriented_outline(points, orientation) for points in self.outlines)
        return replace(self, xyxy=oriented(self.xyxy, orientation, width, height), outlines=_outline_column(outlines))

    @property
    def is_outlined(self) -> np.ndarray:
        return np.array([points is not None for points in self.outlines], bool)

    def outline_lists(self) -> list[Any]:
        """As JSON can hold them."""
        return [None if points is None else points.tolist() for points in self.outlines]

    def commonest(self) -> str | None:
        return Counter(self.names).most_common(1)[0][0] if len(self) else None


def _outline_column(outlines: Iterable[Any]) -> np.ndarray:
    return np.fromiter((None if points is None else np.asarray(points, np.float64) for points in outlines), object)


def _oriented_outline(points: np.ndarray, orientation: int) -> np.ndarray:
    points = np.where([orientation & MIRROR, orientation & FLIP], 1 - points, points)
    return points[:, ::-1] if orientation & TRANSPOSE else points


# The eight flips and quarter turns are the sums of these three, applied in this order.
MIRROR = 1
FLIP = 2
TRANSPOSE = 4


def orient(pixels: np.ndarray, orientation: int, xp: Any = np) -> np.ndarray:
    pixels = pixels[:: -1 if orientation & FLIP else 1, :: -1 if orientation & MIRROR else 1]
    return xp.swapaxes(pixels, 0, 1) if orientation & TRANSPOSE else pixels


def oriented(xyxy: np.ndarray, orientation: int, width: float, height: float, xp: Any = np) -> np.ndarray:
    x0, y0, x1, y1 = (xyxy[..., edge] for edge in range(4))
    if orientation & MIRROR:
        x0, x1 = width - x1, width - x0
    if orientation & FLIP:
        y0, y1 = height - y1, height - y0
    return xp.stack([y0, x0, y1, x1] if orientation & TRANSPOSE else [x0, y0, x1, y1], -1)


def area(xyxy: Any) -> Any:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def overlap(a: Any, b: Any, xp: Any = np) -> Any:
    """Area shared by boxes that broadcast against each other."""
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    return xp.maximum(width, 0.0) * xp.maximum(height, 0.0)


def iou(a: Any, b: Any, xp: Any = np) -> Any:
    """[..., N, 4] and [..., M, 4] give [..., N, M]."""
    a = a[..., :, None, :]
    b = b[..., None, :, :]
    shared = overlap(a, b, xp)
    return shared / xp.maximum(area(a) + area(b) - shared, 1e-9)
