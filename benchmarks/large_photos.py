"""Make photos of 2,400 px from about 16 small labelled ones each, at random offsets and within their splits.

python benchmarks/large_photos.py DATA SPLIT.csv OUT
riceleaf train OUT --split OUT/split.csv --out RUN --minutes 15 && riceleaf evaluate RUN
"""

import csv
import sys
from pathlib import Path

import numpy as np

from riceleaf_tools.data import dataset
from riceleaf_tools.formats import voc
from riceleaf_tools.util import files
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

SIDE = 2400
CELLS = 4  # Along a side.
PART = 520  # Each small photo's side in its cell of 600.


def collage(photos: list[dataset.Photo], rng: np.random.Generator) -> tuple[np.ndarray, Boxes]:
    pixels = np.full((SIDE, SIDE, 3), images.GREY, np.uint8)
    boxes = []
    for cell, photo in zip(rng.permutation(CELLS**2), photos, strict=False):
        x, y = np.array(divmod(cell, CELLS)) * (SIDE // CELLS) + rng.integers(0, SIDE // CELLS - PART, 2)
        pixels[y : y + PART, x : x + PART] = images.resize(images.read(photo.path).pixels, PART, PART)
        own = photo.boxes.resized(photo.size, (PART, PART))
        boxes.append(own.moved(own.xyxy + np.array([x, y, x, y])))
    return pixels, Boxes.join(boxes)


def main(data: Path, table: Path, out: Path) -> None:
    with table.open(newline="") as file:
        splits = {row["file"]: row["split"] for row in csv.DictReader(file)}
    photos = dataset.load([data]).labelled
    rng = np.random.default_rng(0)
    rows = ["file,split"]
    for split in ("train", "val", "test"):
        own = [photos[index] for index in rng.permutation(len(photos)) if splits[photos[index].name] == split]
        for start in range(0, len(own), CELLS**2):
            pixels, boxes = collage(own[start : start + CELLS**2], rng)
            path = out / f"{split}_{start // CELLS**2:02}.jpg"
            files.write(path, images.jpeg(pixels))
            files.write(path.with_suffix(".xml"), voc.dumps(path, (SIDE, SIDE), boxes))
            rows.append(f"{path.name},{split}")
    files.write(out / "split.csv", "\n".join(rows) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
