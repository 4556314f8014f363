"""Re-shoots, crops, zooms and freely turned copies of one leaf.

Two photos are linked when one affine map explains enough of their keypoints. Every photo is searched small, which
settles most of its candidates. The most promising of the rest are then looked at closely.

A shared watermark, ruler or table top links different leaves too. Grouping a few photos needlessly does no harm,
but a chain of such links would swallow the data set. So a large scene grows only by links whose pictures also agree
once aligned.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np
import threadpoolctl
from scipy.cluster.hierarchy import DisjointSet

from riceleaf_tools.data import duplicates, fingerprints, scene_candidates
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images, keypoints
from riceleaf_tools.vision.keypoints import Alignment, Basis, Found, Store

SIDE = 256  # Places are those in the photo at this size.
SMOOTH = 33  # Keypoints. A leaf on paper that has fewer is searched larger.
FEW = 3000  # Photos.
SAMPLE = 100  # Photos that descriptors are fitted to.
# What all photos share among them. These bound the time.
ALL_INDEXED = 400_000  # Keypoints.
ALL_CANDIDATES = 30_000
CLOSE_PHOTOS = 1000
CLOSE_PAIRS = 6000
BATCH = 16  # Pairs aligned at once.
MIN_SHARED = 7  # Keypoints.
SMALL_MIN_SHARED = 8
LARGE_SCENE = 8  # Distinct photos.
MIN_OVERLAP = 0.2  # Share of the closer view.
MIN_AGREEMENT = 0.7

Pair = tuple[int, int]


class Look(NamedTuple):
    side: int
    keypoints: int
    sigma: float  # The first blur. With less than SIFT's usual 1.6, a small picture keeps its fine spots.


SMALL = Look(112, 150, 1.15)
SMALL_IF_SMOOTH = Look(176, 150, 1.15)
CLOSE = Look(176, 300, 1.15)
CLOSE_IF_FEW = Look(256, 300, 1.6)


class View(Protocol):
    @property
    def fingerprint(self) -> str: ...

    def read_pixels(self, at_least: int | None = None) -> np.ndarray: ...


class _Survey(NamedTuple):
    basis: Basis
    store: Store
    candidates: list[Pair]  # The likeliest first.


def group(views: Sequence[View]) -> np.ndarray:
    """A number for each photo, equal for those of one scene."""
    scenes = DisjointSet(range(len(views)))
    prints = [view.fingerprint for view in views]
    for a, b in fingerprints.pairs(prints, prints).tolist():
        scenes.merge(a, b)
    grey = functools.lru_cache(256)(lambda index: _full_grey(views[index]))
    for (a, b), link in find_links(views, scenes.connected):
        if not scenes.connected(a, b):
            is_small = scenes.subset_size(a) + scenes.subset_size(b) < LARGE_SCENE
            if is_small or _agreement(grey(a), grey(b), link.mapping) >= MIN_AGREEMENT:
                scenes.merge(a, b)
    return np.unique([scenes[index] for index in range(len(views))], return_inverse=True)[1]


def find_links(
    views: Sequence[View], are_joined: Callable[[int, int], bool] = lambda a, b: False
) -> Iterator[tuple[Pair, Alignment]]:
    """Pairs of photos that align. Those that the reader has joined by then are spared the close look."""
    if len(views) < 2:
        return
    with threadpoolctl.threadpool_limits(1):  # The products are small, and our own threads fill the cores.
        basis, store, candidates = _survey(views)
        links = _align("Comparing scenes", store, candidates)
        del store
        yield from _strongest(links, SMALL_MIN_SHARED)
        shared = {pair: links[pair].shared if pair in links else 0 for pair in candidates}
        unsettled = [pair for pair in candidates if shared[pair] < SMALL_MIN_SHARED and not are_joined(*pair)]
        unsettled.sort(key=lambda pair: -shared[pair])
        yield from _strongest(_look_closely(views, basis, unsettled), MIN_SHARED)


def _strongest(links: dict[Pair, Alignment], fewest: int) -> list[tuple[Pair, Alignment]]:
    return sorted((item for item in links.items() if item[1].shared >= fewest), key=lambda item: -item[1].shared)


def _grey(pixels: np.ndarray, side: int) -> np.ndarray:
    return images.limit(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), side)


def _full_grey(view: View) -> np.ndarray:
    grey = _grey(view.read_pixels(SIDE), SIDE)
    return cv2.resize(grey, None, fx=SIDE / max(grey.shape), fy=SIDE / max(grey.shape))


def _keypoints(pixels: np.ndarray, look: Look) -> Found:
    grey = _grey(pixels, look.side)
    return keypoints.find(grey, look.keypoints, look.sigma, SIDE / max(grey.shape))


def _glance(view: View) -> tuple[Found, np.ndarray]:
    """Keypoints and colours."""
    pixels = view.read_pixels(SMALL.side)
    found = _keypoints(pixels, SMALL)
    if len(found.places) < SMOOTH:
        found = _keypoints(view.read_pixels(SMALL_IF_SMOOTH.side), SMALL_IF_SMOOTH)
    return found, scene_candidates.colours(pixels)


def _survey(views: Sequence[View]) -> _Survey:
    sample = range(0, len(views), max(len(views) // SAMPLE, 1))
    glanced = dict(zip(sample, in_threads("Finding keypoints", _glance, [views[i] for i in sample]), strict=True))
    basis = Basis.fit([found for found, _ in glanced.values()])
    words = scene_candidates.vocabulary(np.concatenate([basis.for_search(found) for found, _ in glanced.values()]))

    store = Store(len(views), SMALL.keypoints)
    histograms = np.zeros((len(views), scene_candidates.COLOURS), np.float16)
    textures = np.zeros((len(views), words.size), np.float32)
    indexed_count = np.clip(ALL_INDEXED // len(views), 12, SMALL.keypoints)
    indexed = np.zeros((len(views), indexed_count, keypoints.UNMIRRORED_WIDTH), np.float32)

    def describe(index: int) -> np.ndarray:
        found, histograms[index] = glanced.get(index) or _glance(views[index])
        store.put(index, found, basis)
        descriptors = basis.for_search(found)
        textures[index] = scene_candidates.texture(descriptors, words)
        strongest = indexed[index, : len(descriptors)]
        strongest[:] = descriptors[:indexed_count]
        return strongest

    strongest = list(in_threads("Finding keypoints", describe, range(len(views))))
    count = int(np.clip(ALL_CANDIDATES // len(views), 4, 24))
    pairs = [scene_candidates.alike(histograms, textures, count), scene_candidates.voted(strongest, count // 3)]
    return _Survey(basis, store, list(dict.fromkeys(map(tuple, np.sort(np.concatenate(pairs), axis=1).tolist()))))


def _align(
    title: str, store: Store, pairs: Sequence[Pair], rows: dict[int, int] | None = None
) -> dict[Pair, Alignment]:
    """`rows` says where each photo is in a store that holds only some."""
    stored = np.array([[rows[a], rows[b]] for a, b in pairs] if rows else pairs)
    batches = [stored[start : start + BATCH] for start in range(0, len(pairs), BATCH)]
    alignments = itertools.chain.from_iterable(in_threads(title, store.align, batches))
    return {pair: alignment for pair, alignment in zip(pairs, alignments, strict=True) if alignment}


def _look_closely(views: Sequence[View], basis: Basis, pairs: Sequence[Pair]) -> dict[Pair, Alignment]:
    """As many of the first `pairs` as time allows."""
    rows: dict[int, int] = {}
    chosen: list[Pair] = []
    for a, b in pairs:
        if len(chosen) < CLOSE_PAIRS and (len(rows) < CLOSE_PHOTOS or (a in rows and b in rows)):
            rows.setdefault(a, len(rows))
            rows.setdefault(b, len(rows))
            chosen.append((a, b))
    look = CLOSE_IF_FEW if len(views) <= FEW else CLOSE
    store = Store(len(rows), look.keypoints)

    def describe(index: int) -> None:
        store.put(rows[index], _keypoints(views[index].read_pixels(look.side), look), basis)

    list(in_threads("Looking closely", describe, list(rows)))
    return _align("Comparing closely", store, chosen, rows)


def _agreement(ours: np.ndarray, theirs: np.ndarray, mapping: np.ndarray) -> float:
    """Correlation of the two pictures' detail where they overlap, seen at the coarser one's scale."""
    if abs(np.linalg.det(mapping[:, :2])) > 1:
        ours, theirs = theirs, ours
        mapping = cv2.invertAffineTransform(mapping)
    size = images.size_of(theirs)
    shrink = abs(np.linalg.det(mapping[:, :2]))
    inside = cv2.warpAffine(np.ones_like(ours), mapping, size, flags=cv2.INTER_NEAREST) > 0
    if inside.sum() < MIN_OVERLAP * min(ours.size * shrink, theirs.size):
        return 0.0
    moved = cv2.warpAffine(ours, mapping, size, borderMode=cv2.BORDER_REPLICATE)
    a, b = (duplicates.detail(cv2.GaussianBlur(grey, (0, 0), 1.5), 5)[inside] for grey in (moved, theirs))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
