"""The papers' own order: copies and synthetic images first, then a random split. It leaks, on purpose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from detect_tf.augment import Sample, sevenfold
from riceleaf.pipeline.plan import FIRST_PAPER, SECOND_PAPER
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.synthesis import lesions
from riceleaf_tools.util import files
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import orient


def _oriented(sample: Sample, number: int, _: np.random.Generator) -> Sample:
    return Sample(np.ascontiguousarray(orient(sample.pixels, number)), sample.boxes.oriented(number, *sample.size))


@dataclass(frozen=True)
class Order:
    copies: int
    version: Callable[[Sample, int, np.random.Generator], Sample]
    shares: dict[str, float]

    def split(self, images: Sequence[Photo], seed: int) -> dict[str, list[Photo]]:
        """Image by image, blind to where each came from."""
        ends = (np.cumsum(list(self.shares.values())) * len(images)).round().astype(int)
        places = np.split(np.random.default_rng(seed).permutation(len(images)), ends[:-1])
        return {name: [images[index] for index in some] for name, some in zip(self.shares, places, strict=True)}

    def copy_then_split(self, originals: Sequence[Photo], folder: Path, seed: int) -> list[Photo]:
        """Of the held-out copies, a random one in `copies` is kept: scoring all would only take longer."""

        def copies(item: tuple[int, Photo]) -> list[Photo]:
            index, photo = item
            made = []
            assert photo.boxes is not None
            pixels, [boxes] = lesions.read(photo, photo.boxes)
            for number in range(self.copies):
                copy = self.version(Sample(pixels, boxes), number, np.random.default_rng([seed, index]))
                files.write(path := folder / f"{index}_{number}.jpg", images.jpeg(copy.pixels))
                digest = files.digest([photo.digest, index, number])  # Training refuses equal digests in two splits.
                made.append(replace(photo, path=path, root=folder, size=copy.size, boxes=copy.boxes, digest=digest))
            return made

        labelled = list(enumerate(photo for photo in originals if photo.boxes is not None))
        splits = self.split([copy for some in in_threads("Copying", copies, labelled) for copy in some], seed)
        kept = {name: some if name == "train" else some[:: self.copies] for name, some in splits.items()}
        return [replace(copy, split=name, known_by_content=False) for name, some in kept.items() for copy in some]


ORDERS = {
    FIRST_PAPER: Order(8, _oriented, {"train": 0.7, "val": 0.15, "test": 0.15}),
    # It has no validation split, so ours comes out of its test half.
    SECOND_PAPER: Order(7, sevenfold, {"train": 0.5, "val": 0.1, "test": 0.4}),
}
