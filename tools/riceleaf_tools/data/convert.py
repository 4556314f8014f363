"""Labelled photos written out again, upright: as VOC, COCO or YOLO, or into a folder for each class."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import yaml

from riceleaf_tools.data import classes, duplicates, layout, pairing, proposal_marks, provenance, splits
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo, class_names
from riceleaf_tools.formats import coco, voc, yolo
from riceleaf_tools.util import files, folders, ownership
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

SUFFIXES = {"jpeg": (".jpg", ".jpeg"), "png": (".png",)}
KEPT_FIRST = ("test", "val")  # Of copies in several splits.


@dataclass
class Converted:
    boxed: list[Photo]  # Written with their boxes.
    by_class: list[Photo] = field(default_factory=list)  # Written into their class's folder, without boxes.
    notes: list[str] = field(default_factory=list)

    @property
    def boxes(self) -> int:
        return sum(len(photo.boxes) for photo in self.boxed if photo.boxes)

    def note(self, photos: Sequence[Photo], what: str) -> None:
        if photos:
            self.notes.append(f"{what} ({len(photos)}×, first {photos[0].path})")


@dataclass(frozen=True)
class _Copy:
    photo: Photo
    name: str  # Within the output folder.
    digest: str
    boxes: Boxes | None


def convert(source: DataOptions, out: Path, kind: str) -> Converted:
    """`kind` is voc, coco, yolo or folders."""
    if kind != "yolo" and (source.split or source.resplit):
        raise UserError("--split and --resplit are for --to yolo. The other formats keep your own folders")
    folders.check_output(out, source.folders)
    data = source.load()
    if kind == "yolo":
        splits.assign(data, source.split, source.seed, resplit=source.resplit)
    result = _choose(data, kind)
    if not (result.boxed or result.by_class):
        raise UserError(f"{data.roots[0]}: no photo has {'a class' if kind == 'folders' else 'boxes or a class'}")

    with ownership.writing(out, "convert"):
        earlier = set(folders.walk(out, unfinished_too=True))
        if earlier and not (out / folders.UNFINISHED).exists():
            raise UserError(f"{out}: is not empty, and its photos or labels could be overwritten. Choose a new folder")
        with folders.unfinished(out):
            written = _write(result, _stems(data, result, kind), out, kind)
            provenance.carry(data.roots, out)
            if left := earlier - written:
                raise UserError(f"{min(left)}: is left from converting other data. Choose a new folder")
    return result


def _choose(data: Dataset, kind: str) -> Converted:
    photos = [photo for photo in data.photos if photo.split or kind != "yolo"]
    result = Converted([] if kind == "folders" else [photo for photo in photos if photo.boxes is not None])
    boxed = set(result.boxed)
    others = [photo for photo in photos if photo not in boxed]
    result.note([photo for photo in others if not photo.image_class], "photos without labels are left out")
    if any(photo.image_class for photo in others):
        _add_without_copies([photo for photo in photos if photo in boxed or photo.image_class], result)
    if kind == "yolo":
        flagged = [p for p in result.boxed if p.boxes and (p.boxes.crowd | p.boxes.difficult).any()]
        result.note(flagged, "YOLO has no crowd or difficult flag, so those boxes are written as plain ones")
    return result


def _add_without_copies(photos: Sequence[Photo], result: Converted) -> None:
    """One of each photo that has only a class. Boxed copies all stay, since each may hold a person's work."""
    for photo, twin in zip(photos, duplicates.group([photo.thumbnail for photo in photos]), strict=True):
        photo.twin = int(twin)
    boxed = set(result.boxed)
    copies = []
    conflicts = []
    for group in splits.members(photos, "twin"):
        unboxed = sorted((photo for photo in group if photo not in boxed), key=_preference)
        if len({photo.image_class for photo in group} - {None}) > 1:
            conflicts += unboxed
        elif len(unboxed) < len(group):
            copies += unboxed
        else:
            result.by_class.append(unboxed[0])
            copies += unboxed[1:]
    result.note(copies, "copies of other photos are left out")
    result.note(conflicts, "photos that are filed under two classes are left out, and `check` lists them")


def _preference(photo: Photo) -> tuple[int, int]:
    """The copy that is held out, and then the largest."""
    split = photo.split or photo.folder_split
    return KEPT_FIRST.index(split) if split in KEPT_FIRST else len(KEPT_FIRST), -photo.size[0] * photo.size[1]


def _stems(data: Dataset, result: Converted, kind: str) -> dict[Photo, str]:
    """Each photo's place without a suffix, made unique, because labels pair with photos by stem."""
    places = {photo: _boxed_place(photo, len(data.roots) > 1, kind) for photo in result.boxed}
    for photo in result.by_class:
        folder = classes.folder_name(str(photo.image_class))
        places[photo] = PurePosixPath(photo.split or photo.folder_split or "", folder, photo.path.name)
    stems = {}
    taken = set[str]()
    for photo, place in places.items():
        stem = str(place.with_suffix(""))
        number = 1
        while pairing.fold(stem) in taken or pairing.fold(PurePosixPath(stem).name) == "classes":
            number += 1
            stem = f"{place.with_suffix('')}_{number}"
        stems[photo] = stem
        taken.add(pairing.fold(stem))
    return stems


def _boxed_place(photo: Photo, with_root: bool, kind: str) -> PurePosixPath:
    *parents, name = PurePosixPath(photo.root.resolve().name if with_root else "", photo.name).parts
    if kind == "yolo":  # Ultralytics finds a photo's labels by changing the last "images" in its path to "labels".
        own = [folder for folder in parents if not (layout.is_layout(folder) or layout.split_of(folder))]
        return PurePosixPath("images", str(photo.split), *own, name)
    if photo.folder_split != layout.innermost_split(parents):  # Only the name of its label file gave the split.
        parents.append(photo.folder_split or "")
    return PurePosixPath(*parents, name)


def _write(result: Converted, stems: dict[Photo, str], out: Path, kind: str) -> set[Path]:
    """Returns the files that it wrote."""
    names = class_names(result.boxed)
    boxed = set(result.boxed)
    written = set()

    def save(name: str | PurePosixPath, content: str | bytes) -> None:
        files.write(out / name, content)
        written.add(out / name)

    def copy(photo: Photo) -> _Copy:
        content, encoding = images.portable(photo.path)
        suffix = photo.path.suffix if photo.path.suffix.lower() in SUFFIXES[encoding] else SUFFIXES[encoding][0]
        name = stems[photo] + suffix
        boxes = photo.boxes if photo in boxed else None
        save(name, content)
        if boxes is not None and kind == "voc":
            save(f"{stems[photo]}.xml", voc.dumps(out / name, photo.size, boxes, photo.proposal))
        elif boxes is not None and kind == "yolo":
            save(_yolo_label(name), yolo.dumps(photo.size, boxes, names))
        return _Copy(photo, name, files.digest(content), boxes)

    copies = list(in_threads("Converting", copy, list(stems)))
    if kind == "coco":
        save("annotations.json", json.dumps(_coco(copies, names)))
    elif kind == "yolo" and boxed:
        save("data.yaml", yaml.safe_dump(_yolo_description(result, names), allow_unicode=True, sort_keys=False))
        label_folders = {_yolo_label(one.name).parent for one in copies if one.boxes is not None}
        for folder in {PurePosixPath(), *label_folders}:  # LabelImg looks beside the labels.
            save(folder / "classes.txt", "".join(f"{name}\n" for name in names))
    marks = {proposal_marks.key(c.digest, c.boxes): c.photo.proposal for c in copies if c.boxes and c.photo.proposal}
    if marks and kind != "voc":
        save(proposal_marks.FILE, json.dumps(proposal_marks.Marks(marks).document(), indent=1))
    return written


def _coco(copies: Sequence[_Copy], names: Sequence[str]) -> dict[str, object]:
    """Beside boxed photos, other tools would take one with only a class for background, so it is not listed."""
    rows = [(one.name, one.photo.size, one.boxes) for one in copies if one.boxes is not None]
    if rows:
        return coco.document(rows, names)
    tags = {one.name: str(one.photo.image_class) for one in copies}
    return coco.document([(one.name, one.photo.size, Boxes.of()) for one in copies], sorted(set(tags.values())), tags)


def _yolo_label(name: str) -> PurePosixPath:
    return PurePosixPath("labels", *PurePosixPath(name).parts[1:]).with_suffix(".txt")


def _yolo_description(result: Converted, names: Sequence[str]) -> dict[str, object]:
    present = [split for split in splits.SHARES if any(photo.split == split for photo in result.boxed)]
    places = {split: f"images/{split}" for split in present}
    for needed in ("train", "val"):  # Ultralytics refuses a set without either.
        if needed not in present:
            places[needed] = places[present[0]]
            result.notes.append(f"no photo is left for {needed}, so data.yaml gives {present[0]} for it. Add photos")
    return {**places, "nc": len(names), "names": dict(enumerate(names))}
