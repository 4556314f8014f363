"""Re-shoots, crops and zooms of one leaf.

SIFT keypoints of all photos go into one nearest-neighbour index, and each photo's keypoints vote for a few
candidates. Two photos are linked when one affine map explains enough of their matched keypoints.

A shared watermark, ruler or table top links different leaves too. Grouping a few photos needlessly does no harm,
but a chain of such links would swallow the data set. So a large scene grows only by links whose pictures also agree
once aligned.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np
import threadpoolctl
from scipy.cluster.hierarchy import DisjointSet

from riceleaf_tools.data import duplicates, fingerprints
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images

SIDE, LEAST_SIDE = 256, 112
THOROUGH = 3000  # Photos. More share the time and memory of this many: each is searched smaller, with fewer keypoints.
KEYPOINTS, FEWEST_KEYPOINTS = 300, 100  # Of a photo. When they are few, those of a small picture match more often.
FEWEST_INDEXED = 12
WIDTH = 40  # Of a descriptor in the index.
NEIGHBOURS = 4
CHECKS = 32  # Leaves of the index that one search visits.
FEWEST_CANDIDATES, MOST_CANDIDATES, ALL_CANDIDATES = 2, 8, 6000  # For a photo, and for all together.
MIN_INLIERS = 7
LARGE_SCENE = 8  # Distinct photos.
MIN_OVERLAP = 0.2  # Share of the closer view.
MIN_AGREEMENT = 0.7
# Mirroring a patch reverses the rows of its 4 × 4 cells, and its 8 gradient directions.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class View(Protocol):
    @property
    def size(self) -> tuple[int, int]: ...

    @property
    def fingerprint(self) -> str: ...

    def read_pixels(self, at_least: int | None = None) -> np.ndarray: ...


class Keypoints(NamedTuple):
    places: np.ndarray  # [N, 2] in the photo at `SIDE`
    descriptors: np.ndarray  # uint8 [N, 128]
    strengths: np.ndarray  # [N]

    def strongest(self, count: int) -> np.ndarray:
        return self.descriptors[np.sort(np.argsort(-self.strengths, kind="stable")[:count])]


def find_links(views: Sequence[View]) -> list[tuple[int, np.ndarray, int, int]]:
    """For pairs of photos that align: the count of matches, the map from first to second at `SIDE`, and the two."""
    share = min(THOROUGH / len(views), 1)
    side, budget = max(round(SIDE * share**0.5), LEAST_SIDE), max(round(KEYPOINTS * share**0.5), FEWEST_KEYPOINTS)
    with threadpoolctl.threadpool_limits(1):  # The products are small, and our own threads fill the cores.
        found = _all_keypoints(views, side, budget)
        pairs = _candidates([own.strongest(max(round(KEYPOINTS * share**1.3), FEWEST_INDEXED)) for own in found])
        alignments = in_threads("Comparing scenes", lambda pair: _align(found[pair[0]], found[pair[1]]), pairs)
        return [(*alignment, *pair) for alignment, pair in zip(alignments, pairs, strict=True) if alignment]


def group(views: Sequence[View]) -> np.ndarray:
    """A number for each photo, equal for those of one scene."""
    links = find_links(views)
    scenes, grey = DisjointSet(range(len(views))), functools.lru_cache(256)(lambda index: _grey(views[index])[0])
    prints = [view.fingerprint for view in views]
    for a, b in fingerprints.pairs(prints, prints).tolist():
        scenes.merge(a, b)
    for _, mapping, a, b in sorted(links, key=lambda link: -link[0]):
        small = scenes.subset_size(a) + scenes.subset_size(b) < LARGE_SCENE
        if not scenes.connected(a, b) and (small or _agreement(grey(a), grey(b), mapping) >= MIN_AGREEMENT):
            scenes.merge(a, b)
    return np.unique([scenes[index] for index in range(len(views))], return_inverse=True)[1]


def _grey(view: View, side: int = SIDE) -> tuple[np.ndarray, float]:
    """No larger than `side`, and how much larger it would be at `SIDE`."""
    grey = cv2.cvtColor(images.limit(view.read_pixels(side), side), cv2.COLOR_RGB2GRAY)
    return grey, min(max(view.size), SIDE) / max(grey.shape)


def _all_keypoints(views: Sequence[View], side: int, budget: int) -> list[Keypoints]:
    """Copied into three large arrays. Small ones, kept among SIFT's pyramids, would pin many times their size."""
    room, found = (len(views), budget), []
    stores = np.zeros((*room, 2), np.float32), np.zeros((*room, 128), np.uint8), np.zeros(room, np.float32)
    for index, own in enumerate(in_threads("Finding keypoints", lambda view: _keypoints(view, side, budget), views)):
        found.append(Keypoints(*(store[index, : len(own.places)] for store in stores)))
        for kept, values in zip(found[-1], own, strict=True):
            kept[:] = values
    return found


def _keypoints(view: View, side: int, budget: int) -> Keypoints:
    for grey, scale in (_grey(view, size) for size in (side, SIDE)):
        found, descriptors = cv2.SIFT.create(budget, 3, 0.015, 10, 1.6, cv2.CV_8U).detectAndCompute(grey, None)
        if scale == 1 or len(found) >= budget / 3:  # A smooth leaf on paper has only fine detail.
            break
    if len(found) < MIN_INLIERS:
        return Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8), np.zeros(0))
    rows = np.array([(*point.pt, point.response) for point in found[:budget]], np.float32)
    return Keypoints(scale * rows[:, :2], descriptors[:budget], rows[:, 2])


def _root(descriptors: np.ndarray) -> np.ndarray:
    """RootSIFT (Arandjelović and Zisserman, 2012): unit vectors that compare better than the raw histograms."""
    return np.sqrt(descriptors / np.maximum(descriptors.sum(1, keepdims=True, dtype=np.float32), 1))


def _nearest(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each keypoint's likest keypoints, mirrored or not, and their squared distances. The first is mostly itself."""
    half = np.flatnonzero(np.arange(128) < MIRRORED)

    def unmirrored(block: np.ndarray) -> np.ndarray:
        one, other = (root := _root(block))[:, half], root[:, MIRRORED[half]]
        return np.concatenate([one + other, np.abs(one - other)], 1)

    sample = unmirrored(descriptors[:: max(len(descriptors) // 20_000, 1)])
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -WIDTH:].astype(np.float32)
    starts = range(0, len(descriptors), 10_000)
    reduced = np.empty((len(descriptors), WIDTH), np.float32)
    for start in starts:
        reduced[start : start + 10_000] = unmirrored(descriptors[start : start + 10_000]) @ axes
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(reduced, {"algorithm": 1, "trees": 2})  # Randomised k-d trees.

    def search(start: int) -> tuple[np.ndarray, np.ndarray]:
        return index.knnSearch(reduced[start : start + 10_000], NEIGHBOURS + 2, params={"checks": CHECKS})

    nearest, distances = zip(*in_threads("Matching keypoints", search, starts), strict=True)
    return np.concatenate(nearest), np.concatenate(distances)


def _candidates(found: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Pairs of photos worth aligning, from the descriptors of each."""
    counts = list(map(len, found))
    if np.count_nonzero(counts) < 2:
        return []
    owner, ends = np.repeat(np.arange(len(found)), counts), np.cumsum(counts)
    nearest, distances = _nearest(np.concatenate(found))
    # A match weighs as much as it stands out from the last neighbour, which stands for chance.
    weights = (1 - distances / np.maximum(distances[:, -1:], 1e-9)) ** 2
    pairs, wanted = [], np.clip(ALL_CANDIDATES // len(found), FEWEST_CANDIDATES, MOST_CANDIDATES)
    for photo, (end, count) in enumerate(zip(ends, counts, strict=True)):
        others, which = np.unique(owner[nearest[end - count : end]].ravel(), return_inverse=True)
        votes = np.bincount(which, weights[end - count : end].ravel()) * (others != photo)
        pairs += [(photo, int(others[best])) for best in np.argsort(-votes, kind="stable")[:wanted] if votes[best]]
    return pairs


def _align(ours: Keypoints, theirs: Keypoints) -> tuple[int, np.ndarray] | None:
    """How many keypoints the best affine map [2, 3] from our photo to theirs explains, and that map."""
    best, most, a, b = None, MIN_INLIERS - 1, _root(ours.descriptors), _root(theirs.descriptors)
    for likeness in (a @ b.T, a @ b[:, MIRRORED].T):
        rows, match = np.arange(len(a)), likeness.argmax(1)
        first, likeness[rows, match] = likeness[rows, match], -1
        clear = 1 - first < 0.8**2 * (1 - likeness.max(1))  # Lowe's ratio test.
        if len(set(match[clear].tolist())) <= most:
            continue
        sides = ours.places[clear], theirs.places[match[clear]]
        mapping, inliers = cv2.estimateAffine2D(*sides, ransacReprojThreshold=6, maxIters=1000)
        if mapping is None or not np.isfinite(mapping).all():
            continue
        longest, shortest = np.linalg.svd(mapping[:, :2], compute_uv=False)
        # SIFT repeats a point for each of its directions, so count places.
        count = min(len(set(map(tuple, (side[inliers[:, 0] > 0] // 3).tolist()))) for side in sides)
        if count > most and 1 / 4 < shortest <= longest < min(4, 2.5 * shortest):
            best, most = mapping, count
    return None if best is None else (most, best)


def _agreement(ours: np.ndarray, theirs: np.ndarray, mapping: np.ndarray) -> float:
    """Correlation of the two pictures' detail where they overlap, seen at the coarser one's scale."""
    if abs(np.linalg.det(mapping[:, :2])) > 1:
        ours, theirs, mapping = theirs, ours, cv2.invertAffineTransform(mapping)
    size, shrink = images.size_of(theirs), abs(np.linalg.det(mapping[:, :2]))
    inside = cv2.warpAffine(np.ones_like(ours), mapping, size, flags=cv2.INTER_NEAREST) > 0
    if inside.sum() < MIN_OVERLAP * min(ours.size * shrink, theirs.size):
        return 0.0
    moved = cv2.warpAffine(ours, mapping, size, borderMode=cv2.BORDER_REPLICATE)
    a, b = (duplicates.detail(cv2.GaussianBlur(grey, (0, 0), 1.5), 5)[inside] for grey in (moved, theirs))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
