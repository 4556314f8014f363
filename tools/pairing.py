"""Which labels belong to which photo, whatever the format and the folder layout."""

import functools
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tools import coco, voc, yolo
from tools.errors import UserError, explain
from tools.labels import Labels
from tools.photos import is_photo

LABEL_FOLDERS = {"annotations", "annotation", "labels", "label", "xml", "xmls"}


@dataclass
class Pairs:
    readers: dict[Path, Callable[[], Labels]] = field(default_factory=dict)  # By photo.
    problems: list[str] = field(default_factory=list)
    notes: list[tuple[str, Path]] = field(default_factory=list)


def fold(name: str) -> str:
    """A file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def pair(paths: Sequence[Path]) -> Pairs:
    """Pair by stem, as LabelImg does. Where a photo has several formats, VOC wins, then YOLO, then COCO."""
    pairs, by_stem, by_suffix = Pairs(), defaultdict(list), defaultdict(list)
    for path in paths:
        (by_stem[fold(path.stem)] if is_photo(path) else by_suffix[path.suffix.lower()]).append(path)

    @functools.cache
    def classes_for(folder: Path) -> dict[int, str]:
        for parent in [folder.absolute(), *folder.absolute().parents][:4]:
            for name in yolo.CLASS_LISTS:
                if (parent / name).is_file():
                    return yolo.read_classes(parent / name)
        raise UserError(f"{folder}: YOLO labels need a classes.txt or data.yaml, beside them or in a folder above")

    def read_yolo(path: Path) -> Labels:
        return yolo.read(path, classes_for(path.parent))

    def read_coco(labels: Labels) -> Labels:
        return labels

    texts = [path for path in by_suffix[".txt"] if path.name.lower() not in yolo.CLASS_LISTS]
    entries = []
    for path in by_suffix[".json"]:
        try:
            entries += coco.read(path)
        except (UserError, OSError) as error:
            pairs.problems.append(explain(error))

    # Each claim is (label file, the path at which it would like its photo, how to read it).
    formats: list[list[tuple[Path, Path, Callable[[], Labels]]]] = [
        [(path, path, functools.partial(voc.read, path)) for path in by_suffix[".xml"]],
        [(path, path, functools.partial(read_yolo, path)) for path in texts],
        [(e.source, e.source.parent / _tail(e.filename), functools.partial(read_coco, e)) for e in entries],
    ]
    beside = defaultdict(list)
    for stem, photos in by_stem.items():
        for photo in photos:
            beside[photo.parent, stem].append(photo)
    for claims in formats:
        wanted = defaultdict(list)
        for source, near, reader in claims:
            try:
                stem = fold(near.stem)
                photo = _choose(source, near, beside.get((near.parent, stem)) or by_stem.get(stem, []), reader)
            except (UserError, OSError) as error:
                pairs.problems.append(explain(error))
                continue
            if photo:
                wanted[photo].append((_likeness(near, photo), source, reader))
            elif source.suffix.lower() != ".txt" or _is_among_labels(source):
                pairs.notes.append(("labels without a photo ignored", near))
        for photo, rivals in wanted.items():
            _settle(pairs, photo, rivals)
    return pairs


def _tail(filename: str) -> PurePosixPath:
    return PurePosixPath(filename.lstrip("/"))


def _is_among_labels(path: Path) -> bool:
    return any(part.lower() in LABEL_FOLDERS for part in path.parts[-3:-1])


def _likeness(near: Path, photo: Path) -> tuple[bool, int, bool]:
    """Higher for the same folder, then for more folder names in common, then for the very same stem."""
    if near.parent == photo.parent:
        return True, 0, near.stem == photo.stem
    ours, theirs = near.parent.parts, photo.parent.parts
    return False, sum(min(ours.count(part), theirs.count(part)) for part in set(ours)), near.stem == photo.stem


def _choose(source: Path, near: Path, photos: list[Path], reader: Callable[[], Labels]) -> Path | None:
    if photos and photos[0].parent != near.parent and near == source and _holds_photos(source.parent):
        return None  # Labels kept beside their photos are for those alone: this one's photo was deleted.
    if len(photos) > 1:
        best = max(_likeness(near, photo) for photo in photos)
        photos = [photo for photo in photos if _likeness(near, photo) == best]
    if len(photos) > 1:
        named = fold(PurePosixPath(reader().filename.replace("\\", "/")).name)
        photos = [photo for photo in photos if fold(photo.name) == named] or photos
    if len(photos) > 1:
        raise UserError(f"{source}: could label {photos[0]} or {photos[1]}. Rename one, or put the labels beside it")
    return photos[0] if photos else None


@functools.lru_cache(maxsize=256)
def _photos_at(folder: Path, changed_ns: int) -> bool:
    return any(is_photo(path) and not path.name.startswith(".") for path in folder.iterdir())


def _holds_photos(folder: Path) -> bool:
    return _photos_at(folder, folder.stat().st_mtime_ns)


def _settle(pairs: Pairs, photo: Path, rivals: list[tuple[tuple[bool, int, bool], Path, Callable[[], Labels]]]) -> None:
    """Give `photo` the closest of the labels that claim it, unless equally close ones disagree."""
    (likeness, source, reader), *others = sorted(rivals, key=lambda rival: rival[0], reverse=True)
    if photo in pairs.readers:
        pairs.notes.append(("labels in a second format ignored", source))
        return

    def read() -> Labels:
        labels = reader()
        for _, other, read_other in (rival for rival in others if rival[0] == likeness):
            if _content(read_other()) != _content(labels):
                raise UserError(f"{source} and {other} both label {photo}, and they disagree")
        return labels

    pairs.readers[photo] = read
    pairs.notes += [("second labels for a photo ignored", other) for _, other, _ in others]


def _content(labels: Labels) -> list[tuple[str, list[float]]]:
    return sorted(zip(labels.boxes.names, labels.boxes.xyxy.tolist(), strict=True))
