"""Labelled photos as TFRecords with the Object Detection API's keys."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools.data import fingerprints
from riceleaf_tools.data.dataset import Photo, class_names
from riceleaf_tools.formats import label_map, tfrecord, voc
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError, listing
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, area

LABEL_MAP = "label_map.pbtxt"


@dataclass(frozen=True)
class Example:
    """One record, without its pixels: `read_pixels` fetches those when they are needed."""

    record: Path
    offset: int
    name: str
    boxes: Boxes  # Corners as shares of the photo, as the record has them.
    digest: str  # Of the photo's own file, where the record says; else of the encoded image.
    synthetic: bool
    scene: int
    size: tuple[int, int]  # Width and height.
    fingerprint: str = ""

    def read_pixels(self, at_least: int | None = None) -> np.ndarray:
        _, features = next(tfrecord.read(self.record, self.offset))
        return images.decode(features["image/encoded"][0], f"{self.record}: {self.name}", at_least).pixels


def _parts(chosen: Sequence[Photo]) -> tuple[dict[str, list[Photo]], list[str]]:
    """The labelled photos of each split, and their classes."""
    used = [photo for photo in chosen if photo.split and photo.boxes is not None]
    if not (classes := class_names(used)):
        raise UserError(f"{chosen[0].root}: no photo has a box. Label some with `riceleaf annotate`")
    return {split: [photo for photo in used if photo.split == split] for split in ("train", "val", "test")}, classes


def write_splits(folder: Path, chosen: Sequence[Photo]) -> dict[str, int]:
    """Write `train.record`, `val.record`, `test.record` and the label map. Returns the photos in each.

    They replace the old ones together, so that an interruption leaves no mixture.
    """
    parts, classes = _parts(chosen)
    with ExitStack() as together:
        for split, part in parts.items():
            write(together.enter_context(files.atomic(folder / f"{split}.record")), part, classes)
        label_map.write(together.enter_context(files.atomic(folder / LABEL_MAP)), classes)
    return {split: len(part) for split, part in parts.items()}


def write(path: Path, chosen: Sequence[Photo], classes: Sequence[str]) -> None:
    numbered = list(enumerate(chosen, 1))
    tfrecord.write(path, in_threads("Writing records", lambda item: _features(*item, classes), numbered))


def checksum(classes: Sequence[str], train: Sequence[Example | Photo], val: Sequence[Example | Photo]) -> str:
    """Changes whenever what a detector learns from does. It is the same for photos as for their records."""
    shares = ((one, _shares(one) if isinstance(one, Photo) else one.boxes) for one in [*train, *val])
    return files.digest([classes, len(train), [[one.digest, b.xyxy.tolist(), b.names.tolist()] for one, b in shares]])


def checksum_of(chosen: Sequence[Photo]) -> str:
    parts, classes = _parts(chosen)
    return checksum(classes, parts["train"], parts["val"])


def _shares(photo: Photo) -> Boxes:
    """As precise as a record stores them."""
    assert photo.boxes is not None
    return photo.boxes.moved(photo.boxes.resized(photo.size, (1, 1)).xyxy.astype(np.float32))


def _features(number: int, photo: Photo, classes: Sequence[str]) -> tfrecord.Features:
    assert photo.boxes is not None
    boxes, (encoded, kind) = photo.boxes, images.portable(photo.path)
    corners = _shares(photo).xyxy.T.tolist()
    return {
        "image/encoded": ("bytes", [encoded]),
        "image/format": ("bytes", [kind.encode()]),
        "image/filename": ("bytes", [photo.name.encode(errors="backslashreplace")]),
        "image/source_id": ("bytes", [b"%d" % number]),
        "image/key/sha256": ("bytes", [files.digest(encoded).encode()]),
        "image/width": ("int64", [photo.size[0]]),
        "image/height": ("int64", [photo.size[1]]),
        **{f"image/object/bbox/{name}": ("float", edge) for name, edge in zip(voc.CORNERS, corners, strict=True)},
        "image/object/class/label": ("int64", [classes.index(name) + 1 for name in boxes.names]),
        "image/object/class/text": ("bytes", [name.encode() for name in boxes.names]),
        "image/object/difficult": ("int64", boxes.difficult.astype(int).tolist()),
        "image/object/truncated": ("int64", voc.truncated(boxes, photo.size)),
        "image/object/view": ("bytes", [b"Unspecified"] * len(boxes)),
        "image/synthetic": ("int64", [int(photo.generator is not None)]),
        "image/photo_sha256": ("bytes", [photo.digest.encode()]),
        "image/fingerprint": ("bytes", [photo.fingerprint.encode()]),
        "image/scene": ("int64", [photo.scene]),
    }


def read(path: Path, classes: Sequence[str]) -> list[Example]:
    """Every example, checked now, so that no bad box turns up as a NaN loss later."""
    examples, problems = [], []
    for index, (offset, features) in enumerate(tfrecord.read(path)):
        name = (features.get("image/filename") or [b"example %d" % (index + 1)])[0].decode(errors="replace")
        try:
            boxes = _boxes(features, classes)
        except UserError as error:
            problems.append(f"{name}: {error}")
            continue
        digest = features.get("image/photo_sha256", [b""])[0].decode() or files.digest(features["image/encoded"][0])
        synthetic, scene = features.get("image/synthetic", [0])[0], features.get("image/scene", [index])[0]
        size = (features.get("image/width") or [0])[0], (features.get("image/height") or [0])[0]
        if min(size) > 0 and features.get("image/fingerprint"):
            fingerprint = features["image/fingerprint"][0].decode()
        else:  # Another program's record, or an older one of ours.
            picture = images.decode(features["image/encoded"][0], f"{path}: {name}", fingerprints.DECODED_SIDE)
            size = picture.size
            fingerprint = fingerprints.of_thumbnail(fingerprints.thumbnail(picture))
        examples.append(Example(path, offset, name, boxes, digest, bool(synthetic), scene, size, fingerprint))
    if problems:
        raise UserError(listing(f"{path}: {len(problems)} bad example(s)", problems))
    return examples


def _boxes(features: dict[str, list[Any]], classes: Sequence[str]) -> Boxes:
    if not features.get("image/encoded"):
        raise UserError("it has no image/encoded")
    edges = [features.get(f"image/object/bbox/{corner}", []) for corner in voc.CORNERS]
    ids = features.get("image/object/class/label", [])
    names = [text.decode(errors="replace") for text in features.get("image/object/class/text", [])]
    if wrong := [i for i in ids if not 1 <= i <= len(classes)]:
        raise UserError(f"class id {wrong[0]} is not in the label map, whose ids run from 1 to {len(classes)}")
    for i, name in zip(ids, names, strict=False):
        if classes[i - 1] != name:
            raise UserError(f"class id {i} is {name} in the record but {classes[i - 1]} in the label map")
    names = [classes[i - 1] for i in ids] or names
    if unknown := set(names) - set(classes):
        raise UserError(f"the class {min(unknown)} is not in the label map")
    if any(len(edge) != len(names) for edge in edges):
        raise UserError("its lists of corners and classes differ in length")
    boxes = Boxes.of(np.array(edges).T, names)
    inside = boxes.clipped(1, 1)
    fine = (np.abs(inside.xyxy - boxes.xyxy) <= 0.01).all(1) & (area(inside.xyxy) > 0)
    if not (fine := fine & (inside.xyxy[:, 2] > inside.xyxy[:, 0])).all():
        raise UserError(f"the box {boxes.xyxy[~fine][0].round(3).tolist()} is empty, inverted or outside 0 to 1")
    return inside
