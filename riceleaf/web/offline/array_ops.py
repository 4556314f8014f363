"""The steps of `views.ArrayOps` as ONNX operators."""

import numpy as np

from riceleaf.web.offline.tracing import Graph, Tensor
from riceleaf_tools.inference.views import ArrayOps
from riceleaf_tools.vision.images import GREY


def on(graph: Graph) -> ArrayOps:
    return ArrayOps(graph, resize, _pad, _best, _nms)


def size_of(pixels: Tensor) -> Tensor:
    """Width and height, as floats."""
    return pixels.graph.node("Shape", pixels, end=2)[::-1].astype(np.float32)


def resize(pixels: Tensor, size: Tensor) -> Tensor:
    """As `images.resize`. ONNX's own Resize cannot average by area, and its pixels would change some answers."""
    xp = pixels.graph
    old = size_of(pixels)
    shrinking_sides = xp.sum(xp.where(old > size, 1, 0))
    growing_sides = xp.sum(xp.where(old < size, 1, 0))
    values = pixels.astype(np.float32)
    for axis, side in ((0, 1), (1, 0)):
        start, width = _windows(old[side], size[side], shrinking_sides > 0, growing_sides > 0)
        values = (_sum_up_to(start + width, values, axis) - _sum_up_to(start, values, axis)) / width
    return xp.clip(xp.round(values), 0, 255).astype(np.uint8)


def _windows(old: Tensor, new: Tensor, shrinks: Tensor, grows: Tensor) -> tuple[Tensor, Tensor]:
    """Along one side, each new pixel is the mean of a window of old ones. Returns their starts, and their width.

    A window one pixel wide is linear interpolation. OpenCV averages by area only where neither side grows.
    """
    xp = old.graph
    scale = old / new
    positions = xp.arange(new)
    edges = positions * old / new
    centred = edges + (scale - 1) / 2
    first = xp.floor(edges)
    beyond = xp.maximum(positions + 1 - (first + 1) * new / old, 0.0)
    narrow = xp.clip(xp.where(shrinks, first + beyond - xp.floor(beyond), centred), 0.0, old - 1)
    return xp.where(grows, narrow, edges), xp.where(grows, 1.0, scale)


def _sum_up_to(ends: Tensor, values: Tensor, axis: int) -> Tensor:
    """The sums along `axis` from 0 to each of `ends`, which may lie within a pixel."""
    xp = values.graph
    last = xp.minimum(xp.floor(ends), size_of(values)[1 - axis] - 1)
    unused = xp.reshape(last + 1 - ends, [-1, 1, 1][: 3 - axis])
    positions = last.astype(np.int64)
    return xp.take(xp.cumsum(values, axis), positions, axis) - unused * xp.take(values, positions, axis)


def _pad(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    xp = pixels.graph
    missing = (size[1], size[0], 3) - xp.node("Shape", pixels)
    padded = xp.node("Pad", pixels.astype(np.int32) - GREY, xp.concatenate([[0, 0, 0], missing]))
    return xp.reshape((padded + GREY).astype(np.uint8), [size[1], size[0], 3])


def ranked(values: Tensor, count: int) -> list[Tensor]:
    """The highest values, and their positions. The first of equals comes first."""
    return values.graph.nodes("TopK", [values, [count]], 2)


def _best(values: Tensor, count: int) -> Tensor:
    return ranked(values, count)[1]


def _nms(xyxy: Tensor, scores: Tensor, threshold: float) -> Tensor:
    xp = xyxy.graph
    return xp.node("NonMaxSuppression", xyxy[None], scores[None, None], xp.node("Shape", scores), [threshold])[:, 2]
