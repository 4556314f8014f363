"""Train the detector that comes with riceleaf, from ImageNet weights, on four public sets.

python recipes/included_detector.py DATA OUT

DATA holds field, tungro and lab, each with its NAME_split.csv, and sources/hasan. It writes OUT/rice.onnx.
"""

import csv
from pathlib import Path

from riceleaf_tools.data import dataset, records
from riceleaf_tools.formats import label_map

ROOT = Path(__file__).parent.parent
CONFIG = Path(__file__).with_suffix(".config")
ALIASES = ROOT / "annotations/rice_aliases.csv"
CLASSES = sorted((ROOT / "annotations/rice_classes.txt").read_text().split())
WEIGHTS = {"field": 0.35, "tungro": 0.05, "lab": 0.25, "hasan": 0.35}  # Each set's part of a batch.


def read_set(data: Path, name: str) -> list[dataset.Photo]:
    """Its labelled photos, with their splits. All of `hasan` is for training, since it is full of altered copies."""
    if name == "hasan":
        folders = [folder for folder in sorted((data / "sources/hasan").iterdir()) if folder.name in CLASSES]
        photos = [photo for photo in dataset.load(folders, ALIASES, skip_bad=True).labelled if photo.boxes]
        photos = [photo for photo in photos if set(photo.boxes.names) <= set(CLASSES)]
        splits = {photo.name: "train" for photo in photos}
    else:
        photos = dataset.load([data / name], ALIASES).labelled
        with (data / f"{name}_split.csv").open(newline="") as file:
            splits = {row["file"]: row["split"] for row in csv.DictReader(file)}
    for photo in photos:
        photo.split = splits[photo.name]
    return photos


def write_records(data: Path, folder: Path) -> None:
    """One of training photos for each set, and one of all their validation photos."""
    validation = []
    for name in WEIGHTS:
        photos = read_set(data, name)
        records.write(folder / f"{name}.record", [photo for photo in photos if photo.split == "train"], CLASSES)
        validation += [photo for photo in photos if photo.split == "val"]
    records.write(folder / "val.record", validation, CLASSES)
    label_map.write(folder / records.LABEL_MAP, CLASSES)
