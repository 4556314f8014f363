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
SPLITS = ("train", "val", "test")
CLASS_ONLY = "classes"  # Such photos have a subfolder, since a detector would learn from them that nothing is there.


@dataclass(frozen=True)
class Example:
    """One record, without its pixels: `read_pixels` fetches those when they are needed."""

    record: Path
    offset: int
    name: str
    boxes: Boxes  # Corners from 0 to 1, as the record has them.
    digest: str  # Of the photo's own file, where the record says; else of the encoded image.
    synthetic: bool
    scene: int  # Below 0 where the record does not say.
    size: tuple[int, int]  # Width and height.
    fingerprint: str = ""
    image_class: str | None = None
    is_boxed: bool = True  # False if it has only a class.

    def read_pixels(self, at_least: int | None = None) -> np.ndarray:
        _, features = next(tfrecord.read(self.record, self.offset))
        return images.decode(features["image/encoded"][0], f"{self.record}: {self.name}", at_least).pixels


def has_class_only(photo: Photo) -> bool:
    return bool(photo.split and photo.boxes is None and photo.image_class and photo.image_class == photo.folder_class)


def _by_split(chosen: Sequence[Photo]) -> dict[str, list[Photo]]:
    return {split: [photo for photo in chosen if photo.split == split] for split in SPLITS}


def _boxed(chosen: Sequence[Photo]) -> list[Photo]:
    return [photo for photo in chosen if photo.split and photo.boxes is not None]


def _no_boxes(chosen: Sequence[Photo]) -> UserError:
    advice = "Label some with `riceleaf annotate`"
    if any(photo.folder_class for photo in chosen):
        advice = "`riceleaf adapt` learns from class folders, and `riceleaf label` proposes boxes to correct"
    return UserError(f"{chosen[0].root}: no photo has a box. {advice}")


def paths(folder: Path) -> list[Path]:
    """All that `write_splits` may replace."""
    names = [f"{split}.record" for split in SPLITS]
    return [folder / LABEL_MAP, *(place / name for place in (folder, folder / CLASS_ONLY) for name in names)]


def write_splits(folder: Path, chosen: Sequence[Photo]) -> dict[str, int]:
    """Write `train.record`, `val.record`, `test.record` and the label map. Returns the photos in each.

    They replace the old ones together, so that an interruption leaves no mixture.
    """
    boxed = _boxed(chosen)
    class_only = list(filter(has_class_only, chosen))
    classes = class_names(boxed) or sorted({str(photo.image_class) for photo in class_only})
    if not classes:
        raise _no_boxes(chosen)
    places = {folder: boxed}
    if class_only or (folder / CLASS_ONLY / "train.record").exists():
        places[folder / CLASS_ONLY] = class_only
    with ExitStack() as together:
        for place, photos in places.items():
            for split, some in _by_split(photos).items():
                write(together.enter_context(files.atomic(place / f"{split}.record")), some, classes)
        label_map.write(together.enter_context(files.atomic(folder / LABEL_MAP)), classes)
    return {split: len(some) for split, some in _by_split(boxed).items()}


def write(path: Path, chosen: Sequence[Photo], classes: Sequence[str]) -> None:
    numbered = list(enumerate(chosen, 1))
    tfrecord.write(path, in_threads("Writing records", lambda item: _features(*item, classes), numbered))


def checksum(classes: Sequence[str], train: Sequence[Example | Photo], val: Sequence[Example | Photo]) -> str:
    """Changes whenever what a detector learns from does. It is the same for photos as for their records."""
    boxed = ((one, _normalized(one) if isinstance(one, Photo) else one.boxes) for one in [*train, *val])
    return files.digest([classes, len(train), [[one.digest, b.xyxy.tolist(), b.names.tolist()] for one, b in boxed]])


def checksum_of(chosen: Sequence[Photo]) -> str:
    boxed = _boxed(chosen)
    if not (classes := class_names(boxed)):
        raise _no_boxes(chosen)
    by_split = _by_split(boxed)
    return checksum(classes, by_split["train"], by_split["val"])


def _normalized(photo: Photo) -> Boxes:
    """As precise as a record stores them."""
    boxes = photo.boxes or Boxes.of()
    return boxes.moved(boxes.resized(photo.size, (1, 1)).xyxy.astype(np.float32))


def _features(number: int, photo: Photo, classes: Sequence[str]) -> tfrecord.Features:
    boxes = photo.boxes or Boxes.of()
    encoded, kind = images.portable(photo.path)
    corners = _normalized(photo).xyxy.T.tolist()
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
        "image/class/text": ("bytes", [(photo.image_class or "").encode()]),
        "image/class_only": ("int64", [int(photo.boxes is None)]),
        "image/synthetic": ("int64", [int(photo.generator is not None)]),
        "image/photo_sha256": ("bytes", [photo.digest.encode()]),
        "image/fingerprint": ("bytes", [photo.fingerprint.encode()]),
        "image/scene": ("int64", [photo.scene]),
    }


def read(path: Path, classes: Sequence[str]) -> list[Example]:
    """Every example, checked now, so that no bad box turns up as a NaN loss later."""
    examples = []
    problems = []
    for index, (offset, features) in enumerate(tfrecord.read(path)):
        name = _text(features, "image/filename") or f"example {index + 1}"
        try:
            boxes = _boxes(features, classes)
        except UserError as error:
            problems.append(f"{name}: {error}")
            continue
        size, fingerprint = _size_and_fingerprint(features, f"{path}: {name}")
        example = Example(
            path,
            offset,
            name,
            boxes,
            digest=_text(features, "image/photo_sha256") or files.digest(features["image/encoded"][0]),
            synthetic=bool(_number(features, "image/synthetic", 0)),
            scene=_number(features, "image/scene", -1 - index),
            size=size,
            fingerprint=fingerprint,
            image_class=_text(features, "image/class/text") or None,
            is_boxed=not _number(features, "image/class_only", 0),
        )
        examples.append(example)
    if problems:
        raise UserError(listing(f"{path}: {len(problems)} bad example(s)", problems))
    return examples


def read_class_only(folder: Path, split: str) -> list[Example]:
    path = folder / CLASS_ONLY / f"{split}.record"
    return read(path, []) if path.exists() else []


def _text(features: dict[str, list[Any]], key: str) -> str:
    return str((features.get(key) or [b""])[0].decode(errors="replace"))


def _number(features: dict[str, list[Any]], key: str, default: int) -> int:
    return int((features.get(key) or [default])[0])


def _size_and_fingerprint(features: dict[str, list[Any]], name: str) -> tuple[tuple[int, int], str]:
    """Another program's record may hold neither, and one of the first release's has no fingerprint."""
    size = _number(features, "image/width", 0), _number(features, "image/height", 0)
    if min(size) > 0 and features.get("image/fingerprint"):
        return size, _text(features, "image/fingerprint")
    picture = images.decode(features["image/encoded"][0], name, fingerprints.DECODED_SIDE)
    return picture.size, fingerprints.of_thumbnail(fingerprints.thumbnail(picture))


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
