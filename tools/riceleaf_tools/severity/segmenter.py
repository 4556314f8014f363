"""The included network that tells leaf from ground, and symptoms from healthy tissue, on any crop."""

import functools
import itertools
import json
from pathlib import Path

import cv2
import numpy as np

from riceleaf_tools import SHIPPED_WEIGHTS
from riceleaf_tools.inference import exported
from riceleaf_tools.util import files
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import FLIP, MIRROR, TRANSPOSE, orient

FORMAT = 1
SHIPPED = SHIPPED_WEIGHTS / "segmenter.onnx"
CARD = "riceleaf_segmenter"
SIDE = 1000  # A photo need not be decoded any larger.
STRIDE = 32  # Divides the sides of the network's input.
OVERVIEW = 384  # The first look has as many pixels as a square of this side, whatever the photo's size.
LONGEST = 4096  # Of the first look at a very long photo.
LEAF_WIDTH = 64  # Narrower leaves get a closer look, if the photo has the detail.
MIN_ZOOM = 1.4
MAX_ZOOM = 3.5
TILE = 320
MARGIN = 32
ORIENTATIONS = (0, FLIP | MIRROR, TRANSPOSE, FLIP | MIRROR | TRANSPOSE)  # Each is its own inverse.


class Segmenter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.session = exported.session(path)
        card = json.loads(self.session.get_modelmeta().custom_metadata_map[CARD])
        files.check_format(path, card["format"], FORMAT)
        self.trained_on: list[str] = card["trained_on"]
        self.validated_on: list[str] = card["validated_on"]

    @staticmethod
    @functools.cache
    def load(path: Path = SHIPPED) -> "Segmenter":
        return Segmenter(path)

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """[height, width, 2] in the photo's shape, but at a size of its own: of leaf, and of symptom if it is leaf."""
        size = np.array(images.size_of(pixels))
        scale = min(OVERVIEW / np.sqrt(size.prod()), LONGEST / size.max())
        overview = self._overview(pixels, size * scale)
        leaf = overview[..., 0] > 0.5
        if not leaf.any():
            return overview
        zoom = min(LEAF_WIDTH / _width(leaf), 1 / scale, MAX_ZOOM)
        if zoom < MIN_ZOOM:
            return overview
        return self._closer(_resized(pixels, size * scale * zoom), overview)

    def run(self, pixels: np.ndarray) -> np.ndarray:
        [probabilities] = self.session.run(None, {"pixels": np.ascontiguousarray(pixels)[None]})
        return np.moveaxis(probabilities[0], 0, 2)

    def _overview(self, pixels: np.ndarray, size: np.ndarray) -> np.ndarray:
        """The mean over several orientations, which steadies the answer."""
        framed = _resized(pixels, STRIDE * np.maximum(np.round(size / STRIDE), 1))
        views = [orient(self.run(orient(framed, orientation)), orientation) for orientation in ORIENTATIONS]
        return _resized(np.mean(views, 0), size)

    def _closer(self, pixels: np.ndarray, overview: np.ndarray) -> np.ndarray:
        """Tiles redraw the edges and the symptoms of the leaves that the overview found. They add no leaves."""
        size = np.array(images.size_of(pixels))
        near = cv2.dilate((overview[..., 0] > 0.3).astype(np.float32), np.ones((5, 5)))
        is_near = _resized(near, size) > 0.5
        found = _resized(overview, size)
        padded = cv2.copyMakeBorder(pixels, MARGIN, MARGIN + STRIDE, MARGIN, MARGIN + STRIDE, cv2.BORDER_REFLECT)
        for top, left in itertools.product(range(0, size[1], TILE), range(0, size[0], TILE)):
            x, y, width, height = cv2.boundingRect(is_near[top : top + TILE, left : left + TILE].astype(np.uint8))
            if not width:
                continue
            x += left
            y += top
            rows, columns = (STRIDE * -(-side // STRIDE) + 2 * MARGIN for side in (height, width))
            tile = self.run(padded[y : y + rows, x : x + columns])[MARGIN : MARGIN + height, MARGIN : MARGIN + width]
            window = found[y : y + height, x : x + width]
            window[..., 0] = is_near[y : y + height, x : x + width] * (2 * tile[..., 0] + window[..., 0]) / 3
            window[..., 1] = tile[..., 1]
        return found


def _resized(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    width, height = np.maximum(size.round(), 1).astype(int)
    return images.resize(np.ascontiguousarray(values), width, height)


def _width(leaf: np.ndarray) -> float:
    """Across a strip, the mean distance to its edge is a quarter of its width."""
    return 4 * float(cv2.distanceTransform(np.pad(leaf, 1).view(np.uint8), cv2.DIST_L2, 3).sum() / leaf.sum())
