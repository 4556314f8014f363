"""Re-shoots, crops and zooms of one leaf.

SIFT keypoints of all photos go into one nearest-neighbour index. Pairs of photos that share enough of them are
candidates. A candidate counts if one affine map explains its keypoints and, once aligned, the pictures agree; the
second test keeps a shared watermark or ruler from joining different leaves.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from tools import photos, twins
from tools.progress import bar, in_threads

SIDE = 256
KEYPOINTS, ALL_KEYPOINTS = 300, 1_500_000  # For a photo, and for all together, which bounds memory.
WIDTH = 40  # Of a descriptor in the index.
NEIGHBOURS = 4
CANDIDATES = 8  # For a photo.
MIN_INLIERS = 5
MIN_OVERLAP = 0.2  # Share of the closer view.
MIN_AGREEMENT = 0.5
# Mirroring a patch reverses the rows of its 4 × 4 cells, and its 8 gradient directions.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


def group(paths: Sequence[Path]) -> np.ndarray:
    """A number for each photo, equal for those of one scene."""
    budget = min(KEYPOINTS, max(ALL_KEYPOINTS // len(paths), 12))
    points, descriptors = zip(*in_threads("Finding keypoints", lambda path: _keypoints(path, budget), paths), strict=True)
    owner, where = np.repeat(np.arange(len(paths)), [len(p) for p in points]), np.concatenate(points)
    if len(paths) < 2 or len(owner) <= NEIGHBOURS:
        return np.arange(len(paths))
    candidates = _candidates(owner, _nearest(np.concatenate(descriptors)))
    grey, links = functools.lru_cache(256)(_grey), []
    for a, b, ours, theirs in bar("Comparing scenes", candidates):
        mapping = _alignment(where[ours], where[theirs])
        if mapping is not None and _agreement(grey(paths[a]), grey(paths[b]), mapping) >= MIN_AGREEMENT:
            links.append((a, b))
    return twins.components(len(paths), links)


def _grey(path: Path) -> np.ndarray:
    return cv2.cvtColor(photos.limit(photos.read(path, SIDE).pixels, SIDE), cv2.COLOR_RGB2GRAY)


def _keypoints(path: Path, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions [N, 2], and uint8 descriptors [N, 128]."""
    found, descriptors = cv2.SIFT.create(budget, 3, 0.015, 10, 1.6, cv2.CV_8U).detectAndCompute(_grey(path), None)
    if not found:
        return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8)
    return np.array([point.pt for point in found[:budget]], np.float32), descriptors[:budget]


def _nearest(descriptors: np.ndarray) -> np.ndarray:
    """[N, NEIGHBOURS + 1]: each keypoint's likest, whether or not their photos are mirrored."""
    half = np.flatnonzero(np.arange(128) < MIRRORED)

    def unmirrored(block: np.ndarray) -> np.ndarray:
        root = np.sqrt(block / np.maximum(block.sum(1, keepdims=True, dtype=np.float32), 1))
        return np.concatenate([(root + root[:, MIRRORED])[:, half], np.abs(root - root[:, MIRRORED])[:, half]], 1)

    sample = unmirrored(descriptors[:: max(len(descriptors) // 20_000, 1)])
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -WIDTH:].astype(np.float32)
    reduced = np.concatenate([unmirrored(descriptors[i : i + 50_000]) @ axes for i in range(0, len(descriptors), 50_000)])
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(reduced, {"algorithm": 1, "trees": 2})  # Randomised k-d trees.
    blocks = [reduced[i : i + 10_000] for i in range(0, len(reduced), 10_000)]
    searches = in_threads("Matching keypoints", lambda block: index.knnSearch(block, NEIGHBOURS + 1, params={"checks": 32}), blocks)
    return np.concatenate([found for found, _ in searches])


def _candidates(owner: np.ndarray, nearest: np.ndarray) -> list[tuple[int, int, np.ndarray, np.ndarray]]:
    """(photo, other photo, keypoints in the one, their matches in the other) for each photo's likeliest partners."""
    candidates, starts = [], np.searchsorted(owner, np.arange(owner[-1] + 2))
    for photo in range(len(starts) - 1):
        theirs = nearest[starts[photo] : starts[photo + 1]].ravel()
        ours = np.repeat(np.arange(starts[photo], starts[photo + 1]), nearest.shape[1])
        others, votes = np.unique(owner[theirs], return_counts=True)
        votes[others == photo] = 0
        for best in np.argsort(-votes, kind="stable")[:CANDIDATES]:
            if votes[best] >= MIN_INLIERS:
                chosen = owner[theirs] == others[best]
                candidates.append((photo, int(others[best]), ours[chosen], theirs[chosen]))
    return candidates


def _alignment(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
    """The affine map [2, 3] from our points to theirs, if enough of them agree on a turn, zoom and shift."""
    best, most = None, MIN_INLIERS - 1
    for mirror in np.array([[1, 1], [-1, 1]], np.float32):
        mapping, inliers = cv2.estimateAffinePartial2D(ours * mirror, theirs, ransacReprojThreshold=5, maxIters=200)
        if mapping is None or not 1 / 16 < np.linalg.det(mapping[:, :2]) < 16:
            continue
        kept = inliers[:, 0] > 0
        # SIFT repeats a point for each of its directions, so count places.
        if (count := min(len({(x // 3, y // 3) for x, y in side[kept].tolist()}) for side in (ours, theirs))) > most:
            best, most = mapping * np.append(mirror, 1), count
    return best


def _agreement(ours: np.ndarray, theirs: np.ndarray, mapping: np.ndarray) -> float:
    """Correlation of the two pictures' detail where they overlap, seen at the coarser one's scale."""
    if abs(np.linalg.det(mapping[:, :2])) > 1:
        ours, theirs, mapping = theirs, ours, cv2.invertAffineTransform(mapping)
    size, shrink = photos.size_of(theirs), abs(np.linalg.det(mapping[:, :2]))
    inside = cv2.warpAffine(np.ones_like(ours), mapping, size, flags=cv2.INTER_NEAREST) > 0
    if inside.sum() < MIN_OVERLAP * min(ours.size * shrink, theirs.size):
        return 0.0
    moved = cv2.warpAffine(ours, mapping, size, borderMode=cv2.BORDER_REPLICATE)
    a, b = (twins.detail(cv2.GaussianBlur(grey, (0, 0), 1.5), 5)[inside] for grey in (moved, theirs))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
