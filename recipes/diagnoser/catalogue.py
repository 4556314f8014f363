"""The list of all photos, with their classes, boxes, splits, copies and scenes."""

import dataclasses
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recipes.diagnoser.settings import CLASS_WEIGHTS, CLASSES, HEALTHY, NOT_RICE
from riceleaf_tools.data import dataset, duplicates, scenes, split_files
from riceleaf_tools.util import files

NOT_RICE_LABEL, UNKNOWN_LABEL = -1, -2
SCORED_OF_LAB = 120  # Photos of each class.
BOXED_SETS = ("field", "tungro", "lab")
MIXED_SOURCES = ("field", "web", "uci")  # Each has photos from the web, so a crop of one may be in another.
ALIASES = Path(__file__).parents[2] / "annotations/rice_aliases.csv"


@dataclass(frozen=True)
class Entry:
    file: str  # Relative to DATA.
    source: str
    image_class: str
    split: str
    boxes: list[list[float]]  # xyxy, from 0 to 1.
    twin: int  # Shared by copies.
    scene: int  # Shared by copies and re-shoots, across sources too.

    @property
    def label(self) -> int:
        if self.image_class in CLASSES:
            return CLASSES.index(self.image_class)
        return NOT_RICE_LABEL if self.image_class == NOT_RICE else UNKNOWN_LABEL


def build(data: Path) -> list[Entry]:
    boxed = dataset.load([data / name for name in BOXED_SETS], ALIASES)
    split_files.apply(boxed, [data / f"{name}_split.csv" for name in BOXED_SETS])
    others = dataset.load([*sorted(data.glob("sources/*")), data / "masks/coffee/photos"])
    photos = boxed.photos + others.photos
    twins = duplicates.group([photo.thumbnail for photo in photos]).tolist()
    leaders = [index for index in np.unique(twins, return_index=True)[1] if _source(photos[index]) in MIXED_SOURCES]
    found = scenes.group([photos[index] for index in leaders]).tolist()
    scene_of = {twins[index]: len(photos) + scene for index, scene in zip(leaders, found, strict=True)}
    return [_entry(data, photo, twin, scene_of.get(twin, twin)) for photo, twin in zip(photos, twins, strict=True)]


def _source(photo: dataset.Photo) -> str:
    return {"tungro": "field", "photos": "coffee"}.get(photo.root.name, photo.root.name)


def _entry(data: Path, photo: dataset.Photo, twin: int, scene: int) -> Entry:
    if photo.root.name in ("field", "lab"):
        name = str(photo.likely_class)
    else:
        name = NOT_RICE if _source(photo) == "coffee" else photo.path.parent.name
    boxes = []
    if photo.boxes and photo.root.name in BOXED_SETS and name != HEALTHY:
        boxes = photo.boxes.resized(photo.size, (1, 1)).xyxy.round(4).tolist()
    file = photo.path.relative_to(data).as_posix()
    return Entry(file, _source(photo), name, photo.split or "train", boxes, twin, scene)


def read(path: Path) -> list[Entry]:
    return [Entry(**row) for row in json.loads(path.read_bytes())]


def write(path: Path, entries: Sequence[Entry]) -> None:
    files.write_json(path, [dataclasses.asdict(entry) for entry in entries])


def for_training(entries: Sequence[Entry], held_out: Collection[int]) -> list[int]:
    """The places of the photos that share no scene with a held-out, validation, test or unknown one."""
    barred = {entries[index].scene for index in held_out}
    barred |= {entry.scene for entry in entries if entry.split != "train" or entry.label == UNKNOWN_LABEL}
    return [index for index, entry in enumerate(entries) if entry.scene not in barred]


def for_scoring(entries: Sequence[Entry]) -> list[int]:
    """The places of all photos but `field`'s copies, most of `lab`, and the coffee leaves."""
    chosen = []
    twins = set()
    of_lab: Counter[str] = Counter()
    for index in np.random.default_rng(0).permutation(len(entries)).tolist():
        entry = entries[index]
        if entry.source == "field":
            if entry.twin not in twins:
                chosen.append(index)
            twins.add(entry.twin)
        elif entry.source == "lab":
            if of_lab[entry.image_class] < SCORED_OF_LAB:
                chosen.append(index)
            of_lab[entry.image_class] += 1
        elif entry.source != "coffee":
            chosen.append(index)
    return sorted(chosen)


def chances(entries: Sequence[Entry]) -> np.ndarray:
    """Of being drawn for training: classes by their weights, and a class's sources by the fourth root of their size."""
    copies = Counter(entry.twin for entry in entries)
    sizes: defaultdict[tuple[str, str], float] = defaultdict(float)
    for entry in entries:
        sizes[entry.image_class, entry.source] += 1 / copies[entry.twin]
    totals: defaultdict[str, float] = defaultdict(float)
    for (name, _), size in sizes.items():
        totals[name] += size**0.25
    weights = []
    for entry in entries:
        size = sizes[entry.image_class, entry.source]
        of_source = CLASS_WEIGHTS.get(entry.image_class, 1) * size**0.25 / totals[entry.image_class]
        weights.append(of_source / size / copies[entry.twin])
    return np.array(weights) / sum(weights)
