"""The API's anchor generators, as the shapes on each feature map."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from detect_tf.pipeline_config.settings import AnchorGrid, Frame
from detect_tf.pipeline_config.translate.checks import Refused, required

Shape = tuple[float, float]  # Width and height in pixels.


def grids(model: Any, field: str, frame: Frame) -> tuple[AnchorGrid, ...]:
    """Empty for anchors that are yet to be fitted to the training boxes."""
    kind, generator = required(model, field)
    if kind == "fitted_anchor_generator":
        return ()
    if kind == "ssd_anchor_generator":
        made = _ssd(generator, min(frame.size))
    elif kind == "multiscale_anchor_generator":
        made = _multiscale(generator)
    elif kind == "flexible_grid_anchor_generator":
        made = _flexible(generator)
    else:
        made = _single(generator)
    if not made or not all(grid.shapes for grid in made):
        raise Refused(kind, "needs sizes and aspect_ratios")
    return tuple(made)


def _shape(width: float, height: float, ratio: float) -> Shape:
    return width * math.sqrt(ratio), height / math.sqrt(ratio)


def _placed(shapes: Sequence[Shape], given: Any) -> AnchorGrid:
    if not (given.width_stride and given.height_stride):
        return AnchorGrid(tuple(shapes))
    stride = (given.width_stride, given.height_stride)
    return AnchorGrid(tuple(shapes), stride, (given.width_offset, given.height_offset))


def _single(generator: Any) -> list[AnchorGrid]:
    pairs = itertools.product(generator.aspect_ratios, generator.scales)
    shapes = [_shape(generator.width * scale, generator.height * scale, ratio) for ratio, scale in pairs]
    return [_placed(shapes, generator)]


def _flexible(generator: Any) -> list[AnchorGrid]:
    made = []
    for given in generator.anchor_grid:
        if len(given.base_sizes) != len(given.aspect_ratios):
            raise Refused("anchor_grid", "needs as many base_sizes as aspect_ratios")
        pairs = zip(given.base_sizes, given.aspect_ratios, strict=True)
        made.append(_placed([_shape(side, side, ratio) for side, ratio in pairs], given))
    return made


def _multiscale(generator: Any) -> list[AnchorGrid]:
    octave = 2 ** (np.arange(generator.scales_per_octave) / generator.scales_per_octave)
    made = []
    for level in range(generator.min_level, generator.max_level + 1):
        pairs = itertools.product(generator.aspect_ratios, generator.anchor_scale * 2**level * octave)
        made.append(AnchorGrid(tuple(_shape(side, side, ratio) for ratio, side in pairs)))
    return made


def _ssd(generator: Any, side: int) -> list[AnchorGrid]:
    """Liu and others, equation 4."""
    scales = [*np.linspace(generator.min_scale, generator.max_scale, generator.num_layers), 1.0]
    made = []
    for layer, (scale, following) in enumerate(itertools.pairwise(scales)):
        pairs = [(scale, ratio) for ratio in generator.aspect_ratios]
        if generator.interpolated_scale_aspect_ratio:
            pairs.append((math.sqrt(scale * following), generator.interpolated_scale_aspect_ratio))
        if layer == 0 and generator.reduce_boxes_in_lowest_layer:
            pairs = [(0.1, 1.0), (scale, 2.0), (scale, 0.5)]
        made.append(AnchorGrid(tuple(_shape(size * side, size * side, ratio) for size, ratio in pairs)))
    return made
