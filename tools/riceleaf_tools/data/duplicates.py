"""Copies of one photo: exact, re-encoded, resized, flipped or quarter-turned.

Each photo is reduced to a small grey thumbnail. A signature that flips and turns leave alone finds each one's few
candidates in a k-d tree, and only those are compared, in all eight orientations.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from scipy import sparse, spatial

from riceleaf_tools.data import fingerprints
from riceleaf_tools.vision.boxes import orient
from riceleaf_tools.vision.images import THUMBNAIL

CANDIDATES = 8
# Correlations of fine detail. Between the two, heavy compression and a look-alike leaf on white give the same value,
# and only the look-alike has some pixel that is far off.
SURE = 0.95
POSSIBLE = 0.75
MAX_PIXEL_ERROR = 0.45  # In standard deviations of the thumbnail.


def components(count: int, links: Iterable[Sequence[int]]) -> np.ndarray:
    """A group number for each of `count` things, equal for those that `links` joins."""
    a, b = np.array(list(links), int).reshape(-1, 2).T
    return sparse.csgraph.connected_components(sparse.coo_array((np.ones(len(a)), (a, b)), (count, count)), False)[1]


def group(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each thumbnail, equal for copies."""
    groups = np.unique([_upright_bytes(t) for t in thumbnails], return_inverse=True)[1]
    signatures = fingerprints.signatures(np.stack(thumbnails))
    # A photo with many copies fills its own candidate list, so search again among the groups until none merge.
    while True:
        leaders = np.unique(groups, return_index=True)[1]
        merged = components(len(leaders), _links([thumbnails[i] for i in leaders], signatures[leaders]))
        groups = merged[groups]
        if merged.max() + 1 == len(leaders):
            return groups


def _upright_bytes(small: np.ndarray) -> bytes:
    return min(orient(small, orientation).tobytes() for orientation in range(8))


def detail(grey: np.ndarray, sigma: float = 1) -> np.ndarray:
    """Without its broad shapes, which different leaves on one background share."""

    def blur(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)

    fine = grey - blur(grey.astype(np.float32))
    fine /= np.sqrt(blur(fine * fine) + 2**2)  # Or one strong edge would outweigh all texture.
    return fine / (np.linalg.norm(fine) + 1e-6)


def correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How well each of the eight orientations of thumbnail `a` matches `b`, from -1 to 1."""
    return _orientations(detail(a)) @ detail(b).ravel()


def _orientations(square: np.ndarray) -> np.ndarray:
    return np.stack([orient(square, orientation).ravel() for orientation in range(8)])


def _links(thumbnails: Sequence[np.ndarray], signatures: np.ndarray) -> list[tuple[int, int]]:
    details = np.fromiter(map(detail, thumbnails), np.dtype((np.float32, (THUMBNAIL, THUMBNAIL))), len(thumbnails))
    tree = spatial.KDTree(signatures)
    _, nearest = tree.query(signatures, CANDIDATES + 1, eps=1, distance_upper_bound=0.15, workers=-1)
    links = []
    for i, row in enumerate(nearest):
        if len(others := row[(row != i) & (row < len(details))]):
            match = details[others].reshape(len(others), -1) @ _orientations(details[i]).T
            for j, best, orientation in zip(others, match.max(1), match.argmax(1), strict=True):
                if best >= SURE or (best >= POSSIBLE and _close(orient(thumbnails[i], orientation), thumbnails[j])):
                    links.append((i, j))
    return links


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.abs((a - a.mean()) / a.std() - (b - b.mean()) / b.std()).max() <= MAX_PIXEL_ERROR)
