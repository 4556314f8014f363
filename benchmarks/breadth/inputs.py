"""Made-up photos of any number and size: spotted green blades on clutter, no two alike.

python -m benchmarks.breadth.inputs FOLDER PHOTOS WIDTH HEIGHT CLASSES BOXES
"""

import io
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from riceleaf_tools.formats import voc
from riceleaf_tools.util import files
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision.boxes import Boxes

SHARED_WITH_THE_RICE_MODEL = ["blast", "brown_spot"]


def photo(rng: np.random.Generator, size: tuple[int, int], kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels, and a box for each of `kinds`."""

    def clouds(cells: int, spread: float, depth: int) -> np.ndarray:
        coarse = rng.standard_normal((cells, cells, depth), np.float32) * spread
        return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC).reshape(*size[::-1], depth)

    ground = (110 + clouds(6, 25, 3) + clouds(24, 22, 1)).clip(0, 255).astype(np.uint8)
    blade = tuple(rng.uniform(0.45, 0.55, 2) * size), (2.0 * size[0], 0.7 * size[1]), rng.uniform(-8, 8)
    cv2.ellipse(ground, blade, rng.normal((70, 150, 60), 8).tolist(), -1)
    halves = rng.uniform(0.04, 0.08, (len(kinds), 2)) * min(size) / len(kinds) ** 0.3
    centres = rng.uniform((0.1, 0.3), (0.9, 0.7), (len(kinds), 2)) * size
    for centre, half, kind in zip(centres, halves, kinds, strict=True):
        colour = 120 + 45 * (kind % 4), 40 + 17 * (kind // 4), 30 + 150 * (kind % 2)
        cv2.ellipse(ground, (tuple(centre), tuple(2 * half), 0), np.array(colour, float).tolist(), -1)
    grain = (
        rng.standard_normal((*size[::-1], 1), np.float32) * 3
    )  # Without a sensor's noise it would decode too easily.
    pixels = (ground + (clouds(70, 9, 1) + grain)).clip(0, 255).astype(np.uint8)
    return pixels, np.hstack([centres - halves, centres + halves]).round()


def write(folder: Path, count: int, width: int, height: int, classes: int, boxes: int) -> None:
    names = np.array([*SHARED_WITH_THE_RICE_MODEL, *(f"kind {number}" for number in range(3, classes + 1))])

    def save(index: int) -> None:
        rng = np.random.default_rng([width, boxes, index])
        kinds = (index + np.arange(boxes) * (rng.random(boxes) < 0.5)) % classes
        pixels, xyxy = photo(rng, (width, height), kinds)
        Image.fromarray(pixels).save(encoded := io.BytesIO(), "JPEG", quality=90)
        files.write(path := folder / f"{index}.jpg", encoded.getvalue())
        files.write(path.with_suffix(".xml"), voc.dumps(path, (width, height), Boxes.of(xyxy, names[kinds])))

    list(in_threads(f"Making {folder.name}", save, range(count)))


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
