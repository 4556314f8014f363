"""The real pictures that a GAN learns from: whole photos, or the lesions in them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from gan_torch.settings import UNCONDITIONAL, Settings
from riceleaf_tools.data import fingerprints
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.synthesis import lesions
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import in_threads, say
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, orient

MAX_CLASSES = 1000


@dataclass(frozen=True)
class RealPhotos:
    pixels: np.ndarray  # uint8 [N, size, size, 3]
    labels: np.ndarray  # [N] positions in `classes`
    twins: np.ndarray  # [N] equal for copies
    classes: list[str]
    digests: list[str]  # The `fingerprints.identities` of all that the GAN has learnt from, in an earlier run too.

    @functools.cached_property
    def originals(self) -> np.ndarray:
        """The position of one copy of each picture, class by class."""
        return np.unique(np.stack([self.labels, self.twins], 1), axis=0, return_index=True)[1]

    def distinct(self, label: int) -> np.ndarray:
        return self.pixels[self.originals[self.labels[self.originals] == label]]


class Batches:
    """A step's batch follows from the seed and the step alone."""

    def __init__(self, real: RealPhotos, settings: Settings, seed: int) -> None:
        self.real = real
        self.settings = settings
        self.seed = seed
        self.pool = real.originals if settings.distinct else np.arange(len(real.labels))
        labels = real.labels[self.pool]
        # With the square root, a rare class is seen often enough to be learnt, but not so often as to be memorised.
        weights = np.bincount(labels)[labels] ** (-0.5 * settings.distinct)
        self.chances = weights / weights.sum()

    def __getitem__(self, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        rng = np.random.default_rng([self.seed, step])
        batch = self.settings.batch
        chosen = rng.choice(self.pool, batch, replace=len(self.pool) < batch, p=self.chances)
        # As 3-byte items, which NumPy turns ten times faster than it does an axis of 3.
        pictures = self.real.pixels.view("V3")
        turned = [orient(pictures[index], int(rng.integers(self.settings.orientations))) for index in chosen]
        pixels = np.stack(turned, out=np.empty((batch, *pictures.shape[1:]), "V3")).view(np.uint8)
        return torch.from_numpy(pixels), torch.from_numpy(self.real.labels[chosen])


def _training(candidates: Sequence[Photo]) -> list[Photo]:
    return [photo for photo in candidates if photo.split == "train" and not photo.generator]


def _choose(candidates: Sequence[Photo]) -> list[Photo]:
    """Real training photos. Where some have a class, those without one are left out."""
    train = _training(candidates)
    chosen = [photo for photo in train if photo.likely_class] or train
    return sorted(chosen, key=lambda photo: (photo.digest, photo.likely_class or ""))


def identity(candidates: Sequence[Photo], settings: Settings) -> str:
    """Changes whenever the pictures or their classes do. A box that moves changes lesions, but not whole photos."""
    if settings.lesions:
        found = lesions.find(candidates).items()
        return files.digest([_lesion_row(photo, boxes) for photo, boxes in found])
    return files.digest([[photo.digest, photo.likely_class or ""] for photo in _choose(candidates)])


def _lesion_row(photo: Photo, boxes: Boxes) -> list[object]:
    """Without outlines, as the first release had it."""
    return [photo.digest, boxes.xyxy.tolist(), boxes.names.tolist(), *filter(None, boxes.outline_lists())]


def load(candidates: Sequence[Photo], settings: Settings) -> RealPhotos:
    pixels, names, twins, sources = (_lesions if settings.lesions else _whole)(candidates, settings.size)
    classes, labels = np.unique(names, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise UserError(f"{sources[0].root}: {len(classes)} classes are past the limit of {MAX_CLASSES}")
    real = RealPhotos(pixels, labels, np.array(twins), classes.tolist(), fingerprints.identities(sources))
    counts = np.bincount(labels[real.originals] if settings.distinct else labels)
    kind = "lesions" if settings.lesions else "distinct photos" if settings.distinct else "photos"
    say(
        f"The GAN learns from these {kind}: "
        + ", ".join(f"{n} {name}" for name, n in zip(classes, counts, strict=True))
    )
    return real


def _whole(candidates: Sequence[Photo], size: int) -> tuple[np.ndarray, list[str], list[int], list[Photo]]:
    """Stretched to a square, as in Haruna 2023."""
    if len(chosen := _choose(candidates)) < 2:
        raise UserError(f"a GAN needs at least 2 real training photos, but there are {len(chosen)}")
    if chosen[0].likely_class and (left_out := [photo for photo in _training(candidates) if not photo.likely_class]):
        say(
            f"Note: the GAN leaves out {len(left_out)} training photos that have no class, such as "
            f"{left_out[0].path}. Label them, or put them in class folders"
        )
    resized = in_threads(
        "Resizing", lambda photo: images.resize(images.read(photo.path, 2 * size).pixels, size, size), chosen
    )
    pixels = np.fromiter(resized, np.dtype((np.uint8, (size, size, 3))), len(chosen))
    first: dict[int, int] = {}  # Numbered anew, so that the order of batches does not depend on the files' names.
    twins = [first.setdefault(photo.twin, index) for index, photo in enumerate(chosen)]
    return pixels, [photo.likely_class or UNCONDITIONAL for photo in chosen], twins, chosen


def _lesions(candidates: Sequence[Photo], size: int) -> tuple[np.ndarray, list[str], list[int], list[Photo]]:
    if not (patches := lesions.patches(found := lesions.find(candidates), size)):
        raise UserError(f"{candidates[0].root}: {lesions.TOO_FEW}. Choose a preset for whole photos")
    names = [name for name, some in patches.items() for _ in some]
    return np.concatenate(list(patches.values())), names, list(range(len(names))), list(found)
