"""Labelled lesions as square patches: the box stretched over the middle, and a rim of what surrounds it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from riceleaf_tools.data import diseases
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.synthesis import outlined
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images, tissue
from riceleaf_tools.vision.boxes import Boxes

RIM = 1 / 8  # Of a patch's side, on each side.
LARGEST = 0.4  # Of the photo's side. A larger box holds a stretch of leaf, for which no other leaf has room.
SMALLEST = 3  # Pixels.
LONGEST = 1024  # Larger photos are shrunk, since a patch would look soft in them.
GRID = 16  # Side of the copies on which patches are compared.
ON_LEAF = 0.7  # The least share of a rim that is tissue.
FEWEST = 5  # Lesions of a class.
MOST = 20_000  # Of all classes, which bounds memory.
TOO_FEW = f"no class has {FEWEST} labelled lesions that are small and lie within a leaf, in the training split"


def sides_of(boxes: Boxes) -> np.ndarray:
    """[N, 2]: each box's width and height, or the width and length of its outline."""
    sides = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
    for index in np.flatnonzero(boxes.is_outlined):
        sides[index] = outlined.sides(boxes.xyxy[index], boxes.outlines[index])
    return sides


def fitting(boxes: Boxes, size: tuple[int, int]) -> Boxes:
    """An outlined streak may be of any length."""
    sides = sides_of(boxes)
    is_small = sides <= LARGEST * max(size)
    return boxes[(sides >= SMALLEST).all(1) & is_small[:, 0] & (is_small[:, 1] | boxes.is_outlined)]


def distinct(candidates: Sequence[Photo]) -> list[Photo]:
    """One copy of each real training photo, in an order of their content."""
    train = [photo for photo in candidates if photo.split == "train" and not photo.generator]
    train.sort(key=lambda photo: (len(photo.boxes or ()), photo.digest))  # The copy with the most boxes stays.
    return sorted({photo.twin: photo for photo in train}.values(), key=lambda photo: photo.digest)


def find(candidates: Sequence[Photo]) -> dict[Photo, Boxes]:
    """The lesions that a person has labelled in the `distinct` photos."""
    labelled = distinct([photo for photo in candidates if photo.by_person])
    found = {photo: fitting(photo.boxes, photo.size) for photo in labelled if photo.boxes}
    small = Counter(name for boxes in found.values() for name in boxes.names)
    every = Counter(name for photo in labelled if photo.boxes for name in photo.boxes.names)
    names = [name for name, count in small.items() if count >= every[name] / 2]  # The others' boxes are leaves.
    names = [name for name in names if not diseases.is_healthy(name)]
    return {photo: kept for photo, boxes in found.items() if len(kept := boxes[np.isin(boxes.names, names)])}


def with_rim(xyxy: np.ndarray) -> np.ndarray:
    """Whole pixels, which may lie outside the photo."""
    rim = np.maximum((xyxy[2:] - xyxy[:2]) * RIM / (1 - 2 * RIM), 1).round()
    return (xyxy.round() + np.concatenate([-rim, rim])).astype(int)


def cut(pixels: np.ndarray, xyxy: np.ndarray, size: int) -> np.ndarray:
    """Where the rim leaves the photo, the edge is repeated."""
    x0, y0, x1, y1 = with_rim(xyxy)
    rows = np.arange(y0, y1).clip(0, len(pixels) - 1)
    columns = np.arange(x0, x1).clip(0, pixels.shape[1] - 1)
    return stretch(pixels[np.ix_(rows, columns)], size, size)


def stretch(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Cubic where it grows, since the corners of linear interpolation would be learnt as texture."""
    grown = max(width, pixels.shape[1]), max(height, pixels.shape[0])
    return images.resize(cv2.resize(pixels, grown, interpolation=cv2.INTER_CUBIC), width, height)


def rim_mask(height: int, width: int) -> np.ndarray:
    rim = np.ones((height, width), bool)
    top, left = (max(round(RIM * side), 1) for side in (height, width))
    rim[top:-top, left:-left] = False
    return rim


def middle(patch: np.ndarray) -> np.ndarray:
    """Without the rim."""
    rim = round(RIM * len(patch))
    return patch[rim:-rim, rim:-rim]


def coarse(patch: np.ndarray) -> np.ndarray:
    return tissue.lab(cv2.resize(patch, (GRID, GRID), interpolation=cv2.INTER_AREA))


def is_on_leaf(patch: np.ndarray) -> bool:
    """A lesion at a leaf's edge would bring a piece of the background with it."""
    rim = coarse(patch)[rim_mask(GRID, GRID)]
    return bool(tissue.like(rim, rim, slack=1.3).mean() >= ON_LEAF)


def read(photo: Photo, *boxes: Boxes) -> tuple[np.ndarray, list[Boxes]]:
    """The photo at the size at which lesions are cut and blended, and `boxes` to match."""
    pixels = images.limit(images.read(photo.path, LONGEST).pixels, LONGEST)
    return pixels, [some.resized(photo.size, images.size_of(pixels)) for some in boxes]


def patch_of(pixels: np.ndarray, xyxy: np.ndarray, outline: np.ndarray | None, size: int) -> np.ndarray | None:
    """None for a lesion that cannot be had without some background."""
    if outline is None:
        return cut(pixels, xyxy, size) if is_on_leaf(cut(pixels, xyxy, GRID)) else None
    upright = outlined.upright(pixels, xyxy, outline, RIM)
    return None if upright is None else stretch(upright, size, size)


def _on_leaf(photo: Photo, boxes: Boxes, size: int) -> list[tuple[str, np.ndarray]]:
    pixels, [boxes] = read(photo, boxes)
    cuts = (patch_of(pixels, xyxy, outline, size) for xyxy, outline in zip(boxes.xyxy, boxes.outlines, strict=True))
    return [(name, patch) for name, patch in zip(boxes.names, cuts, strict=True) if patch is not None]


def are_enough(candidates: Sequence[Photo]) -> bool:
    """Whether `patches` would have any. It reads no more photos than it must."""
    counts = Counter[str]()
    for photo, boxes in find(candidates).items():
        counts.update(name for name, _ in _on_leaf(photo, boxes, GRID))
        if max(counts.values(), default=0) >= FEWEST:
            return True
    return False


def _thinned(found: dict[Photo, Boxes], most: int) -> dict[Photo, Boxes]:
    """About `most` lesions at random, from the commonest classes least."""
    counts = Counter(name for boxes in found.values() for name in boxes.names)
    rng = np.random.default_rng(0)
    if counts.total() <= most:
        return found
    chances = {name: max(most / len(counts), 20 * FEWEST) / count for name, count in counts.items()}
    drawn = {p: boxes[rng.random(len(boxes)) < [chances[name] for name in boxes.names]] for p, boxes in found.items()}
    return {photo: boxes for photo, boxes in drawn.items() if len(boxes)}


def patches(found: dict[Photo, Boxes], size: int, most: int = MOST) -> dict[str, list[np.ndarray]]:
    """By class, as uint8 [size, size, 3]: those that lie within their leaves, out of about `most`."""
    found = _thinned(found, most)
    by_class = defaultdict[str, list[np.ndarray]](list)
    for some in in_threads("Cutting out lesions", lambda photo: _on_leaf(photo, found[photo], size), list(found)):
        for name, patch in some:
            by_class[name].append(patch)
    return {name: some for name, some in sorted(by_class.items()) if len(some) >= FEWEST}
