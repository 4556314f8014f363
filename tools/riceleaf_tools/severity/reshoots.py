"""Which photos show the same leaf.

Splitting data may group too much, but a survey may not: different leaves are often shot on one sheet beside one ruler.
So only the leaves are matched here, and every match must also hold for their fine detail.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from riceleaf_tools.data import duplicates, fingerprints, scenes
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import orient

SIDE = 2 * scenes.SIDE
MIN_OVERLAP = 0.4  # Of the smaller leaf area.
MIN_AGREEMENT = 0.6  # Of a re-shoot's detail.
MIN_COPY_AGREEMENT = 0.8


@dataclass(frozen=True)
class Shot:
    """A photo as `scenes` is to see it: cropped to its leaves, with a blank ground. Without leaves it stays whole."""

    photo: Path
    mask: Path
    digest: str
    fingerprint: str

    def whole(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels, and which lie well inside a leaf."""
        pixels = images.limit(images.read(self.photo, SIDE).pixels, SIDE)
        with Image.open(self.mask) as mask:
            leaf = np.asarray(mask.resize(images.size_of(pixels))) > 0
        inside = cv2.erode(leaf.view(np.uint8), np.ones((3, 3))) > 0
        return pixels, inside if inside.any() else ~inside

    def read_pixels(self, at_least: int | None = None) -> np.ndarray:
        return self.cropped()[0]

    def cropped(self) -> tuple[np.ndarray, np.ndarray]:
        pixels, inside = self.whole()
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        window = np.s_[y : y + height, x : x + width]
        size = (max(round(side * scenes.SIDE / max(width, height)), 1) for side in (width, height))
        both = images.resize(np.dstack([_blanked(pixels, inside)[window], 255 * inside[window].view(np.uint8)]), *size)
        return np.ascontiguousarray(both[..., :3]), both[..., 3] > 127


def _blanked(pixels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The leaf's own colours run on outwards, so that its outline, which all leaves share, leaves no trace."""
    weights = inside.astype(np.float32)
    spread = cv2.blur(np.dstack([pixels * weights[..., None], weights]), (7, 7))
    usual = np.array(cv2.mean(pixels, inside.view(np.uint8))[:3], np.float32)
    ground = (spread[..., :3] + 0.02 * usual) / (spread[..., 3:] + 0.02)
    return np.where(inside[..., None], pixels, ground.astype(np.uint8))


def group(shots: Sequence[Shot]) -> np.ndarray:
    """A number for each photo, equal for those of one leaf."""
    distinct = list({shot.digest: shot for shot in shots}.values())
    links = _copies(distinct) + _reshoots(distinct) if len(distinct) > 1 else []
    groups = duplicates.components(len(distinct), links)
    by_digest = {shot.digest: number for shot, number in zip(distinct, groups, strict=True)}
    return np.array([by_digest[shot.digest] for shot in shots])


def _copies(shots: Sequence[Shot]) -> list[tuple[int, int]]:
    """Re-saved, resized, flipped or quarter-turned."""
    prints = [shot.fingerprint for shot in shots]
    whole = functools.lru_cache(32)(lambda index: _square(shots[index]))
    links = []
    for a, b in sorted({(min(pair), max(pair)) for pair in fingerprints.pairs(prints, prints).tolist()}):
        if a == b:
            continue
        ours, inside = whole(a)
        theirs = whole(b)[0]
        agreements = (_agreement(ours, orient(theirs, orientation), inside) for orientation in range(8))
        if any(agreement >= MIN_COPY_AGREEMENT for agreement in agreements):
            links.append((a, b))
    return links


def _square(shot: Shot) -> tuple[np.ndarray, np.ndarray]:
    pixels, inside = shot.whole()
    inside = images.resize(255 * inside.view(np.uint8), scenes.SIDE, scenes.SIDE) > 0
    return images.resize(pixels, scenes.SIDE, scenes.SIDE), inside


def _reshoots(shots: Sequence[Shot]) -> list[tuple[int, int]]:
    cropped = functools.lru_cache(32)(lambda index: shots[index].cropped())
    return [(a, b) for (a, b), link in scenes.find_links(shots) if _is_same(*cropped(a), *cropped(b), link.mapping)]


def _is_same(
    ours: np.ndarray, our_leaf: np.ndarray, theirs: np.ndarray, their_leaf: np.ndarray, mapping: np.ndarray
) -> bool:
    growth = abs(np.linalg.det(mapping[:, :2]))
    size = images.size_of(theirs)
    both = their_leaf & (cv2.warpAffine(our_leaf.view(np.uint8), mapping, size) > 0)
    if both.sum() < MIN_OVERLAP * min(growth * our_leaf.sum(), their_leaf.sum()):
        return False
    moved = cv2.warpAffine(ours, mapping, size, borderMode=cv2.BORDER_REPLICATE)
    return _agreement(moved, theirs, both) >= MIN_AGREEMENT


def _agreement(ours: np.ndarray, theirs: np.ndarray, inside: np.ndarray) -> float:
    """The correlation of the two pictures' slopes along the veins. Across them, any two leaves look alike."""
    slopes = []
    for pixels in (ours, theirs):
        grey = cv2.cvtColor(_blanked(np.ascontiguousarray(pixels), inside), cv2.COLOR_RGB2GRAY).astype(np.float32)
        soft = cv2.GaussianBlur(grey, (0, 0), 1.5)
        slopes.append(np.stack([cv2.Sobel(soft, -1, 1, 0)[inside], cv2.Sobel(soft, -1, 0, 1)[inside]]))
    along = np.linalg.eigh(slopes[0] @ slopes[0].T)[1][:, 0]
    a, b = (along @ slope for slope in slopes)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
