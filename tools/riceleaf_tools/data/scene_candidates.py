"""The few photos that each photo may share a scene with, since comparing all pairs would take hours.

Re-shoots are alike as a whole, in their colours and their kinds of keypoints. A crop may not be, but it repeats single
keypoints very closely.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision.keypoints import main_axes, unit

COLOUR_BINS = [6, 16, 16]
COLOUR_RANGES = [0, 256, 72, 184, 88, 216]  # Of 8-bit L, a and b.
COLOURS = int(np.prod(COLOUR_BINS))
COLOUR_WIDTH = 128
WORDS = 32
WORD_WIDTH = 24
TEXTURE_WIDTH = 256
TEXTURE_WEIGHT = 1.6  # Against the colours.
BLOCK = 256  # Photos compared with all others at once.
NEIGHBOURS = 4
CHECKS = 32  # Leaves of the index that one search visits.


def colours(pixels: np.ndarray) -> np.ndarray:
    """A histogram, flattened so that a lesion's few pixels count."""
    lab = cv2.cvtColor(cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_LINEAR), cv2.COLOR_RGB2LAB)
    return unit(cv2.calcHist([lab], [0, 1, 2], None, COLOUR_BINS, COLOUR_RANGES).ravel() ** 0.3)


def vocabulary(descriptors: np.ndarray) -> np.ndarray:
    """Typical descriptors [WORDS, WORD_WIDTH]."""
    if len(descriptors) < WORDS:
        return np.zeros((WORDS, WORD_WIDTH), np.float32)
    cv2.setRNGSeed(0)
    short = np.ascontiguousarray(descriptors[:, :WORD_WIDTH])
    labels = np.zeros(len(short), np.int32)
    return cv2.kmeans(short, WORDS, labels, (cv2.TERM_CRITERIA_MAX_ITER, 8, 0), 1, cv2.KMEANS_PP_CENTERS)[2]


def texture(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """VLAD (Jégou and others, 2010): how a photo's descriptors lie around each word."""
    short = descriptors[:, :WORD_WIDTH]
    nearest = (short @ words.T - np.square(words).sum(1) / 2).argmax(1)
    sums = np.eye(WORDS, dtype=np.float32)[nearest].T @ unit(short - words[nearest])
    return unit((np.sign(sums) * np.sqrt(np.abs(sums))).ravel())


def _reduced(vectors: np.ndarray, width: int) -> np.ndarray:
    """Principal components, halfway to whitened, as unit vectors."""
    step = max(len(vectors) // 4000, 1)
    centred = vectors[:, vectors[::step].any(0)].astype(np.float32)
    centred -= centred.mean(0)
    components = centred @ main_axes(centred[::step], width)
    return unit(components / np.sqrt(components.std(0) + 1e-3))


def alike(histograms: np.ndarray, textures: np.ndarray, count: int) -> np.ndarray:
    """Pairs [N, 2] of each photo with the `count` most like it as a whole. Those that stand out most come first."""
    looks = unit(np.hstack([_reduced(histograms, COLOUR_WIDTH), TEXTURE_WEIGHT * _reduced(textures, TEXTURE_WIDTH)]))
    count = min(count, len(looks) - 1)

    def nearest(start: int) -> tuple[np.ndarray, np.ndarray]:
        likeness = looks[start : start + BLOCK] @ looks.T
        np.fill_diagonal(likeness[:, start:], -2)
        rows = np.arange(len(likeness))
        others = np.empty((len(rows), count), int)
        values = np.empty(others.shape)
        for rank in range(count):  # For so few, this is faster than partitioning.
            others[:, rank] = likeness.argmax(1)
            values[:, rank] = likeness[rows, others[:, rank]]
            likeness[rows, others[:, rank]] = -2
        return others, values - likeness.max(1, keepdims=True)

    others, margins = zip(*in_threads("Finding alike photos", nearest, range(0, len(looks), BLOCK)), strict=True)
    pairs = np.column_stack([np.arange(len(looks)).repeat(count), np.concatenate(others).ravel()])
    return pairs[np.argsort(-np.concatenate(margins).ravel(), kind="stable")]


def voted(descriptors: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Pairs [N, 2] of each photo with the `count` that hold the nearest neighbours of most of its keypoints."""
    lengths = list(map(len, descriptors))
    if sum(lengths) < NEIGHBOURS + 2:
        return np.zeros((0, 2), int)
    owner = np.repeat(np.arange(len(descriptors)), lengths)
    nearest, distances = _nearest(np.concatenate(descriptors))
    # A match weighs as much as it stands out from the last neighbour, which stands for chance.
    weights = (1 - distances / np.maximum(distances[:, -1:], 1e-9)) ** 2
    pairs = []
    for photo, (end, length) in enumerate(zip(np.cumsum(lengths), lengths, strict=True)):
        others, which = np.unique(owner[nearest[end - length : end]].ravel(), return_inverse=True)
        votes = np.bincount(which, weights[end - length : end].ravel()) * (others != photo)
        pairs += [(photo, others[best]) for best in np.argsort(-votes, kind="stable")[:count] if votes[best]]
    return np.array(pairs, int).reshape(-1, 2)


def _nearest(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each keypoint's likest keypoints, and their squared distances. The first is mostly itself."""
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(descriptors, {"algorithm": 1, "trees": 2})  # Randomised k-d trees.

    def search(start: int) -> tuple[np.ndarray, np.ndarray]:
        return index.knnSearch(descriptors[start : start + 10_000], NEIGHBOURS + 2, params={"checks": CHECKS})

    nearest, distances = zip(*in_threads("Matching keypoints", search, range(0, len(descriptors), 10_000)), strict=True)
    return np.concatenate(nearest), np.concatenate(distances)
