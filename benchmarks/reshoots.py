"""How many of `field`'s known re-shoots the search for scenes finds among many photos, and what it merges wrongly.

python -m benchmarks.reshoots DATA SCRATCH PHOTOS

DATA holds field, field_split.csv, tungro, lab and sources. Made-up photos in SCRATCH bring the number up to PHOTOS.
"""

import itertools
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.breadth import inputs
from riceleaf_tools.data import dataset, duplicates, scenes, splits
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import tables


def distinct_photos(data: Path, scratch: Path, count: int) -> list[Photo]:
    roots = [data / "field", data / "tungro", data / "lab", *sorted((data / "sources").iterdir())]
    photos = [photo for root in roots for photo in dataset.read([root]).photos]
    if count > len(photos):
        if not (folder := scratch / str(count)).exists():
            inputs.write(folder, count - len(photos), 300, 300, 2, 1)
        photos += dataset.read([folder]).photos
    photos.sort(key=lambda photo: photo.digest)
    firsts = np.unique(duplicates.group([photo.thumbnail for photo in photos]), return_index=True)[1]
    return [photos[index] for index in np.sort(firsts)]


def describe(data: Path, photos: list[Photo]) -> str:
    rows = tables.read_csv(data / "field_split.csv", ["file", "scene_group"])
    known = {data / "field" / row["file"]: row["scene_group"] for _, row in rows}
    field = itertools.combinations([photo for photo in photos if photo.path in known], 2)
    pairs = Counter((known[a.path] == known[b.path], a.scene == b.scene) for a, b in field)
    groups = splits.members(photos, "scene")
    mixed = Counter("+".join(sorted({photo.root.name for photo in group})) for group in groups)
    classes = sum(len({photo.folder_class for photo in group}) > 1 for group in groups)
    return (
        f"{pairs[True, True]} of {pairs[True, True] + pairs[True, False]} known pairs found, and {pairs[False, True]} "
        f"others in field. {classes} scenes mix classes. The largest has {max(map(len, groups))} photos.\n"
        f"Distinct photos: {dict(Counter(photo.root.name for photo in photos))}\nScenes: {dict(mixed)}"
    )


def main(data: Path, scratch: Path, count: int) -> None:
    photos = distinct_photos(data, scratch, count)
    wall = time.monotonic()
    processor = time.process_time()
    for photo, scene in zip(photos, scenes.group(photos), strict=True):
        photo.scene = scene
    print(f"{time.monotonic() - wall:.0f} s, and {time.process_time() - processor:.0f} s of CPU time")
    print(describe(data, photos))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
