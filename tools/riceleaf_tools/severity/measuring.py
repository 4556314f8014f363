"""From the segmenter's probabilities to the leaves of a photo, their lesions and their severity."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from riceleaf_tools.severity.segmenter import Segmenter
from riceleaf_tools.vision import images

NO_LEAF = "No single leaf stands out from its surroundings. Photograph it from close by, or on plain paper."
UNCLEAR_LEAF = "The leaf's edge cannot be told from its surroundings. Photograph it on plain paper."
MIN_LEAF = 0.001  # Of the picture's area.
MIN_BESIDE_LARGEST = 0.05  # Of the largest leaf's area. Less is a scrap, or a bit of the ground.
MAX_HOLE = 0.03  # Of the leaves' area. A smaller hole is a lesion's pale centre.
MIN_LESION = 3  # Pixels.
MIN_CLARITY = 0.6
LOW, HIGH = 0.25, 0.75  # Probabilities between these are doubtful.
EIGHT_NEIGHBOURS = np.ones((3, 3))
LESION_COLUMNS = ("x", "y", "area", "length", "width")


@dataclass(frozen=True)
class Leaf:
    """Places, lengths and areas are in the pixels of the whole upright photo."""

    x: float  # Of its middle.
    y: float
    area: float
    lesions: np.ndarray  # [N, LESION_COLUMNS], the largest first.

    @property
    def symptom_area(self) -> float:
        return float(self.lesions[:, LESION_COLUMNS.index("area")].sum())

    @property
    def severity(self) -> float:
        return min(100 * self.symptom_area / self.area, 100.0)


def pooled_severity(leaves: list[Leaf]) -> float | None:
    """The percentage of all their area that has symptoms."""
    if not leaves:
        return None
    return float(np.average([leaf.severity for leaf in leaves], weights=[leaf.area for leaf in leaves]))


@dataclass(frozen=True)
class Measurement:
    leaves: list[Leaf]  # Left to right if they lie side by side, else top to bottom. None of them if there is a reason.
    numbers: np.ndarray  # Each pixel's leaf, from 1, or 0. In the photo's shape, but not at its size.
    symptom_mask: np.ndarray
    certainty: float  # From 0 to 1: how little the masks depend on where the probabilities are cut.
    reason: str = ""  # Why nothing was measured.

    @property
    def severity(self) -> float | None:
        return pooled_severity(self.leaves)

    @property
    def leaf_mask(self) -> np.ndarray:
        return self.numbers > 0

    @property
    def lesion_count(self) -> int:
        return sum(len(leaf.lesions) for leaf in self.leaves)


def measure(segmenter: Segmenter, pixels: np.ndarray, size: tuple[int, int] | None = None) -> Measurement:
    """`size` is the photo's width and height, if `pixels` were decoded smaller."""
    return from_probabilities(segmenter.probabilities(pixels), size or images.size_of(pixels))


def from_probabilities(probabilities: np.ndarray, size: tuple[int, int]) -> Measurement:
    leaf, symptom = np.moveaxis(probabilities, 2, 0)
    numbers = _numbered_leaves(leaf)
    is_leaf = numbers > 0
    clarity = _clarity(leaf, is_leaf)
    if clarity < MIN_CLARITY:
        reason = UNCLEAR_LEAF if is_leaf.any() else NO_LEAF
        return Measurement([], np.zeros_like(numbers), np.zeros_like(is_leaf), 0.0, reason)
    symptom_mask = _without_specks(is_leaf & (symptom > 0.5))
    scale = np.divide(size, images.size_of(leaf))
    leaves = []
    for number, window in enumerate(ndimage.find_objects(numbers), 1):
        corner = np.array([window[1].start, window[0].start])
        leaves.append(_leaf(numbers[window] == number, symptom_mask[window], corner, scale))
    most, least = ((symptom[is_leaf] > cut).mean() for cut in (LOW, HIGH))
    certainty = clarity * (1 - (most - least) / (most + 0.05))
    return Measurement(leaves, numbers, symptom_mask, float(certainty))


def _regions(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's region from 1, and the area and middle of each region from 0, which is all outside `mask`."""
    _, regions, statistics, middles = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return regions, statistics[:, cv2.CC_STAT_AREA], middles


def _numbered_leaves(probability: np.ndarray) -> np.ndarray:
    is_leaf = probability > 0.5
    grounds, areas, _ = _regions(~is_leaf)
    is_hole = areas < MAX_HOLE * is_leaf.sum()
    is_hole[np.concatenate([grounds[0], grounds[-1], grounds[:, 0], grounds[:, -1]])] = False
    regions, areas, middles = _regions(is_leaf | is_hole[grounds])
    areas[0] = 0
    is_sure = np.bincount(regions[probability > HIGH], minlength=len(areas)) > areas / 2
    least = max(MIN_LEAF * regions.size, MIN_BESIDE_LARGEST * (areas * is_sure).max())
    kept = np.flatnonzero(is_sure & (areas >= least))
    numbers = np.zeros(len(areas), np.int32)
    if len(kept):
        across = middles[kept].std(0).argmax()
        numbers[kept[middles[kept, across].argsort()]] = 1 + np.arange(len(kept))
    return numbers[regions]


def _clarity(probability: np.ndarray, is_leaf: np.ndarray) -> float:
    """What is surely leaf, out of all that may be. A pixel's doubt along the edge does not count."""
    edge = cv2.morphologyEx(is_leaf.view(np.uint8), cv2.MORPH_GRADIENT, EIGHT_NEIGHBOURS) > 0
    sure = (is_leaf & (edge | (probability > HIGH))).sum()
    possible = (is_leaf | (~edge & (probability > LOW))).sum()
    return float(sure / max(possible, 1))


def _without_specks(mask: np.ndarray) -> np.ndarray:
    regions, areas, _ = _regions(mask)
    return mask & (areas >= MIN_LESION)[regions]


def _leaf(is_leaf: np.ndarray, is_symptom: np.ndarray, corner: np.ndarray, scale: np.ndarray) -> Leaf:
    """The masks are of a window at `corner`. `scale` takes their pixels to the photo's, across and down."""
    regions, areas, middles = _regions(is_leaf & is_symptom)
    lesions = np.zeros((len(areas) - 1, len(LESION_COLUMNS)))
    for index, window in enumerate(ndimage.find_objects(regions)):
        points = cv2.findNonZero((regions[window] == index + 1).view(np.uint8))
        width, length = (np.sort(cv2.minAreaRect(points)[1]) + 1) * scale.mean()
        lesions[index] = *(corner + middles[index + 1] + 0.5) * scale, areas[index + 1] * scale.prod(), length, width
    rows, columns = np.nonzero(is_leaf)
    x, y = (corner + np.array([columns.mean(), rows.mean()]) + 0.5) * scale
    return Leaf(float(x), float(y), float(len(rows) * scale.prod()), lesions[np.argsort(-areas[1:], kind="stable")])
