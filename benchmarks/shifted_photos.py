"""Validation scores of a model when the photos are changed as another camera, distance or background would change them.

python benchmarks/shifted_photos.py DATA SPLIT.csv [MODEL]
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from detect_tf import models
from detect_tf.augment.steps import Sample
from riceleaf_tools.data import classes, dataset, split_files
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.metrics import ap
from riceleaf_tools.vision import images, tissue
from riceleaf_tools.vision.boxes import Boxes

ALIASES = Path(__file__).parent.parent / "annotations/rice_aliases.csv"


def camera(sample: Sample) -> Sample:
    """Warm light, another tone curve, a soft lens and strong compression."""
    toned = (255 * (sample.pixels / 255 * [1.15, 1, 0.8]).clip(0, 1) ** 1.4).astype(np.uint8)
    return Sample(images.decode(images.jpeg(cv2.GaussianBlur(toned, (0, 0), 1), 30), "").pixels, sample.boxes)


def far(sample: Sample) -> Sample:
    """Half the size, on soil-coloured clutter."""
    width, height = sample.size
    clutter = np.random.default_rng(0).normal((120, 95, 60), 25, (24, 24, 3)).clip(0, 255).astype(np.uint8)
    ground, (small, boxes) = images.resize(clutter, width, height), sample.resized((width // 2, height // 2))
    x, y = width // 4, height // 4
    ground[y : y + height // 2, x : x + width // 2] = small
    return Sample(ground, boxes.moved(boxes.xyxy + np.array([x, y, x, y])))


def other_ground(sample: Sample) -> Sample:
    """Paper gives way to blotches of soil and green, which are not among the backgrounds of training."""
    if (ground := tissue.plain_ground(sample.pixels)) is None:
        return sample
    blotches = np.array([(110, 85, 55), (50, 100, 35), (30, 40, 25)], np.uint8)[
        np.random.default_rng(0).integers(3, size=(14, 14))
    ]
    return Sample(
        cv2.blendLinear(images.resize(blotches, *sample.size), sample.pixels, ground, 1 - ground), sample.boxes
    )


def enlarged(sample: Sample) -> Sample:
    """Large enough for tiles, which can then add only false boxes."""
    return sample.resized((2400, round(2400 * sample.size[1] / sample.size[0])))


def sixteen(samples: list[Sample]) -> Sample:
    """A large photo whose lesions are a quarter of their usual share of it."""
    cells = [sample.resized((600, 600)) for sample in samples]
    pixels = np.vstack([np.hstack([cell.pixels for cell in cells[row : row + 4]]) for row in range(0, 16, 4)])
    moved = (cell.boxes.moved(cell.boxes.xyxy + 600 * np.array([k % 4, k // 4] * 2)) for k, cell in enumerate(cells))
    return Sample(pixels, Boxes.join(moved))


def report(name: str, model: Predictor, samples: Iterable[Sample], tiled: bool = True) -> None:
    pairs = [(sample.boxes, next(model.detect([sample.pixels], tiled=tiled))) for sample in samples]
    (truth, found), known = zip(*pairs, strict=True), model.header.classes
    precision, right = (
        ap.mean_ap(ap.match(truth, found, known))[ap.AT_50],
        ap.diagnosis(ap.photo_confusion(truth, found, known, 0)),
    )
    print(f"{name}: mAP50 {precision:.3f}, diagnosis {right:.3f}")


def main(data: Path, split: Path, path: Path | None = None) -> None:
    model, found = models.load(path), dataset.load([data], ALIASES)
    split_files.apply(found, [split])
    names = classes.spellings(model.header.classes, classes.read_aliases(ALIASES))
    theirs = {ours: name for name, ours in names.items()}
    samples = [Sample(images.read(p.path).pixels, p.boxes.renamed(theirs)) for p in found.labelled if p.split == "val"]
    report("plain", model, samples)
    for change in (camera, far, other_ground):
        report(change.__name__, model, map(change, samples))
    shuffled = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))][:80]
    for tiled in (False, True):
        report(f"80 enlarged, tiles {tiled}", model, map(enlarged, shuffled), tiled)
        report(
            f"sixteen in one, tiles {tiled}",
            model,
            (sixteen(shuffled[k : k + 16]) for k in range(0, len(shuffled) - 15, 16)),
            tiled,
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
