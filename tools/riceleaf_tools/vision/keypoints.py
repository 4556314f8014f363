"""SIFT keypoints, and how many of them two photos share, mirrored or not.

A place is a complex number x + iy. So is a keypoint's frame, whose length is its size and whose angle is its direction:
the quotient of two frames is then the turn and zoom between them.

Axes: P photos or pairs of photos, K keypoints, M matches, D a descriptor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

# Mirroring a patch reverses the rows of its 4 × 4 cells, and its 8 gradient directions.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()
HALF = np.flatnonzero(np.arange(128) < MIRRORED)
WIDTH = 32  # Of each half of a stored descriptor.
UNMIRRORED_WIDTH = 40
MATCHES = 40  # The clearest of a pair, which alone are looked at.
FEWEST_SHARED = 4  # Three matches fit any affine map.
NEAR = 4  # Pixels. SIFT repeats a place for each of its directions.
MAX_ERROR = 7  # Pixels.
CLEAR = 0.53  # The clarity of a match that counts in full. Round spots match many others nearly as well.
MIN_BREADTH = 4  # Pixels. Any two straight leaves share keypoints along a line, so those count half.


class Found(NamedTuple):
    """Strongest first."""

    places: np.ndarray  # [K]
    frames: np.ndarray  # [K]
    even: np.ndarray  # [K, 64] The half of the descriptor that mirroring leaves alone,
    odd: np.ndarray  # [K, 64] and the half that it negates.

    @property
    def unmirrored(self) -> np.ndarray:
        return np.hstack([self.even, np.abs(self.odd)])


def find(grey: np.ndarray, count: int, sigma: float, scale: float = 1) -> Found:
    """RootSIFT (Arandjelović and Zisserman, 2012). Places and frames are multiplied by `scale`."""
    points, descriptors = cv2.SIFT.create(count, 3, 0.012, 10, sigma, cv2.CV_8U).detectAndCompute(grey, None)
    rows = np.array([(*point.pt, point.size, point.angle, point.response) for point in points]).reshape(-1, 5)
    order = np.argsort(-rows[:, 4], kind="stable")[:count]
    x, y, size, angle, _ = rows[order].T
    raw = descriptors[order].astype(np.float32) if points else np.zeros((0, 128), np.float32)
    root = np.sqrt(raw / np.maximum(raw.sum(1, keepdims=True), 1))
    one = root.take(HALF, 1)
    other = root.take(MIRRORED[HALF], 1)
    return Found(scale * (x + 1j * y), scale * size * np.exp(1j * np.radians(angle)), one + other, one - other)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9))


def main_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """[D, count], the widest first."""
    return np.ascontiguousarray(np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count])


@dataclass(frozen=True)
class Basis:
    """Shortens descriptors to their principal components."""

    mean: np.ndarray  # Of `Found.unmirrored`, which begins with the even half.
    even: np.ndarray
    odd: np.ndarray
    unmirrored: np.ndarray

    @staticmethod
    def fit(sample: Sequence[Found]) -> "Basis":
        unmirrored = np.concatenate([found.unmirrored for found in sample])
        mean = unmirrored.sum(0) / max(len(unmirrored), 1)
        centred = unmirrored - mean
        odd = np.concatenate([found.odd for found in sample])
        even = centred[:, : len(HALF)]
        return Basis(mean, main_axes(even, WIDTH), main_axes(odd, WIDTH), main_axes(centred, UNMIRRORED_WIDTH))

    def for_matching(self, found: Found) -> np.ndarray:
        even = (found.even - self.mean[: len(HALF)]) @ self.even
        return np.round(127 * unit(np.hstack([even, found.odd @ self.odd])))

    def for_search(self, found: Found) -> np.ndarray:
        """The same for a patch and its mirror image."""
        return (found.unmirrored - self.mean) @ self.unmirrored


class Alignment(NamedTuple):
    shared: float  # Keypoints that the map explains. Doubtful ones count for less.
    mapping: np.ndarray  # [2, 3], from the first photo to the second.


class Store:
    """Many photos' keypoints in large arrays. Small ones, kept among SIFT's pyramids, pin many times their size."""

    def __init__(self, photos: int, count: int) -> None:
        self.places = np.zeros((photos, count), np.complex64)
        self.frames = np.ones((photos, count), np.complex64)
        self.descriptors = np.zeros((photos, count, 2 * WIDTH), np.int8)

    def put(self, photo: int, found: Found, basis: Basis) -> None:
        count = len(found.places)
        self.places[photo, :count] = found.places
        self.frames[photo, :count] = found.frames
        self.descriptors[photo, :count] = basis.for_matching(found)

    def align(self, pairs: np.ndarray) -> list[Alignment | None]:
        """For each of [P, 2] pairs of photos, the affine map that explains most keypoints."""
        ours, theirs = self.descriptors[pairs.T].astype(np.float32)
        even = ours[..., :WIDTH] @ theirs[..., :WIDTH].swapaxes(1, 2)
        odd = ours[..., WIDTH:] @ theirs[..., WIDTH:].swapaxes(1, 2)
        best: list[Alignment | None] = [None] * len(pairs)
        for likeness, mirror in ((even + odd, np.asarray), (even - odd, np.conj)):
            rows, columns, clarity = _clearest(likeness)
            start = self.places[pairs[:, :1], rows]
            end = self.places[pairs[:, 1:], columns]
            turns = mirror(self.frames[pairs[:, 1:], columns]) / self.frames[pairs[:, :1], rows]
            usable, agreeing = _agreeing(start, mirror(end), turns)
            for pair in np.flatnonzero(agreeing.sum(1) >= FEWEST_SHARED):
                found = _fit(start[pair], end[pair], agreeing[pair], clarity[pair] * usable[pair])
                best[pair] = max(filter(None, [best[pair], found]), key=lambda one: one.shared, default=None)
        return best


def _clearest(likeness: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Our and their keypoints [P, M] of the clearest matches, and their clarity: 1 less the square of Lowe's ratio.

    `likeness` [P, K, K] is spoilt.
    """
    flat = likeness.reshape(-1, likeness.shape[2])
    every = np.arange(len(flat))
    match = flat.argmax(1)
    first = flat[every, match]
    flat[every, match] = -np.inf
    second = flat[every, flat.argmax(1)]
    clarity = ((first - second) / np.maximum(128**2 - second, 1)).reshape(likeness.shape[:2])
    rows = np.argsort(-clarity, axis=1)[:, :MATCHES]
    return rows, np.take_along_axis(match.reshape(clarity.shape), rows, 1), np.take_along_axis(clarity, rows, 1)


def _agreeing(start: np.ndarray, end: np.ndarray, turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each match proposes a turn, a zoom and a shift. The proposal that most others lie close to wins.

    Returns which matches [P, M] turn roughly as it does, and which lie close to it. No place counts twice.
    """
    start_steps = start[:, :, None] - start[:, None]
    end_steps = end[:, :, None] - end[:, None]
    lengths = np.abs(end_steps)
    repeats = ((np.abs(start_steps) < NEAR) | (lengths < NEAR)) & np.tri(start.shape[1], k=-1, dtype=bool)
    fresh = ~repeats.any(2) & (start != 0) & (end != 0)  # Unused rows of a store lie at 0.
    unlike = np.abs(turns[:, :, None] * (1 / turns)[:, None] - 1)
    close = (unlike < 0.45) & (np.abs(end_steps - turns[:, :, None] * start_steps) < NEAR + 0.25 * lengths)
    close &= fresh[:, None]
    winner = np.arange(len(start)), close.sum(2).argmax(1)
    return fresh & (unlike[winner] < 0.7), close[winner]


def _fit(start: np.ndarray, end: np.ndarray, agreeing: np.ndarray, clarity: np.ndarray) -> Alignment | None:
    """Matches with a clarity of 0 are not counted."""
    ours, theirs = (places.view(np.float32).reshape(-1, 2) for places in (start, end))
    mapping, _ = cv2.estimateAffine2D(ours[agreeing], theirs[agreeing], ransacReprojThreshold=6, maxIters=50)
    if mapping is None or not np.isfinite(mapping).all():
        return None
    longest, shortest = np.linalg.svd(mapping[:, :2], compute_uv=False)
    errors = np.linalg.norm(ours @ mapping[:, :2].T + mapping[:, 2] - theirs, axis=1)
    explained = (clarity > 0) & (errors < MAX_ERROR)
    shared = ours[explained]
    if len(shared) < FEWEST_SHARED or not 1 / 4 < shortest <= longest < min(4, 2.5 * shortest):
        return None
    breadth = np.linalg.svd(shared - shared.mean(0), compute_uv=False)[1] / np.sqrt(len(shared))
    count = min(len(shared), float(clarity[explained].sum()) / CLEAR)
    return Alignment(count if breadth >= MIN_BREADTH else count / 2, mapping)
