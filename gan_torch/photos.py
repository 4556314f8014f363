"""The real photos that a GAN learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gan_torch.settings import UNCONDITIONAL
from tools import files, photos
from tools.dataset import Photo
from tools.errors import UserError
from tools.progress import in_threads, say

MAX_CLASSES = 1000


@dataclass(frozen=True)
class RealPhotos:
    pixels: np.ndarray  # uint8 [N, size, size, 3]
    labels: np.ndarray  # [N] positions in `classes`
    twins: np.ndarray  # [N] equal for copies
    classes: list[str]
    digests: list[str]

    def distinct(self, label: int) -> np.ndarray:
        """One copy of each of a class's photos."""
        mine = np.flatnonzero(self.labels == label)
        return self.pixels[mine[np.unique(self.twins[mine], return_index=True)[1]]]


def choose(candidates: Sequence[Photo]) -> list[Photo]:
    """Real training photos. Where some have a class, those without one are left out."""
    train = [photo for photo in candidates if photo.split == "train" and not photo.generator]
    return [photo for photo in train if photo.subject] or train


def identity(chosen: Sequence[Photo]) -> str:
    """Changes whenever the photos or their classes do, but not when a box moves."""
    return files.digest(sorted([photo.digest, photo.subject or ""] for photo in chosen))


def load(chosen: Sequence[Photo], size: int) -> RealPhotos:
    """Stretched to a square, as in the first paper."""
    if len(chosen) < 2:
        raise UserError(f"a GAN needs at least 2 real training photos, but there are {len(chosen)}")
    chosen = sorted(chosen, key=lambda photo: (photo.digest, photo.subject or ""))
    names = [photo.subject or UNCONDITIONAL for photo in chosen]
    classes, labels = np.unique(names, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise UserError(f"{chosen[0].root}: {len(classes)} classes are past the limit of {MAX_CLASSES}")
    say("The GAN learns from " + ", ".join(f"{n} {name}" for name, n in zip(classes, np.bincount(labels), strict=True)))
    resized = in_threads(
        "Resizing", lambda photo: photos.resize(photos.read(photo.path, 2 * size).pixels, size, size), chosen
    )
    pixels = np.fromiter(resized, np.dtype((np.uint8, (size, size, 3))), len(chosen))
    return RealPhotos(pixels, labels, np.array([p.twin for p in chosen]), classes.tolist(), [p.digest for p in chosen])
