"""Which labels belong to which photo, whatever the format and the folder layout."""

import functools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from riceleaf_tools.formats import coco, voc, yolo
from riceleaf_tools.formats.labels import Labels
from riceleaf_tools.util.errors import UserError, explain
from riceleaf_tools.vision.images import is_photo


@dataclass(frozen=True)
class Claim:
    """One photo's labels, before it is known which photo that is."""

    source: Path
    near: Path  # Where the photo would be if it lay beside its labels. Only the folder and the stem matter.
    read: Callable[[], Labels]


@dataclass
class Pairs:
    claims: dict[Path, list[Claim]] = field(default_factory=dict)  # By photo: the closest, and any as close.
    problems: list[str] = field(default_factory=list)
    notes: list[tuple[str, Path]] = field(default_factory=list)

    def labels_of(self, photo: Path) -> Labels | None:
        found = [claim.read() for claim in self.claims.get(photo, [])]
        for other in found[1:]:
            if _content(other) != _content(found[0]):
                raise UserError(f"{found[0].source} and {other.source} both label {photo}, and they disagree")
        return found[0] if found else None


def fold(name: str) -> str:
    """A file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def _content(labels: Labels) -> list[tuple[str, list[float]]]:
    return sorted(zip(labels.boxes.names, labels.boxes.xyxy.tolist(), strict=True))


def pair(paths: Sequence[Path]) -> Pairs:
    """Pair by stem, as LabelImg does. Where a photo has several formats, VOC wins, then YOLO, then COCO."""
    pairs = Pairs()
    photos: dict[str, dict[Path, list[Path]]] = defaultdict(dict)  # By stem, then by folder.
    for path in filter(is_photo, paths):
        photos[fold(path.stem)].setdefault(path.parent, []).append(path)
    for claims in _claims_by_format(paths, pairs.problems):
        for photo, rivals in _match(claims, photos, pairs).items():
            if photo in pairs.claims:
                pairs.notes += [("labels in a second format ignored", claim.source) for claim in rivals]
                continue
            pairs.claims[photo] = rivals
            if len(rivals) > 1:
                best = max(_closeness(claim.near.parent, photo.parent) for claim in rivals)
                pairs.claims[photo] = [c for c in rivals if _closeness(c.near.parent, photo.parent) == best]
                pairs.notes += [
                    ("second labels for a photo ignored", c.source) for c in rivals if c != pairs.claims[photo][0]
                ]
    return pairs


def _claims_by_format(paths: Sequence[Path], problems: list[str]) -> Iterator[list[Claim]]:
    by_suffix = defaultdict(list)
    for path in paths:
        by_suffix[path.suffix.lower()].append(path)
    yield [Claim(path, path, functools.partial(voc.read, path)) for path in by_suffix[".xml"]]

    classes_for = functools.cache(yolo.find_classes)

    def read_yolo(path: Path) -> Labels:
        return yolo.read(path, classes_for(path.parent))

    texts = [path for path in by_suffix[".txt"] if path.name.lower() not in yolo.CLASS_LISTS]
    yield [Claim(path, path, functools.partial(read_yolo, path)) for path in texts]

    def claim_of(labels: Labels) -> Claim:
        return Claim(labels.source, labels.source.parent / labels.filename.lstrip("/"), lambda: labels)

    claims: list[Claim] = []
    for path in by_suffix[".json"]:
        try:
            claims += map(claim_of, coco.read(path))
        except (UserError, OSError) as error:
            problems.append(explain(error))
    yield claims


def _closeness(labels: Path, photos: Path) -> tuple[bool, int]:
    """Highest for one folder, then by how many folder names the two paths share."""
    return labels == photos, (Counter(map(fold, labels.parts)) & Counter(map(fold, photos.parts))).total()


def _match(claims: list[Claim], photos: dict[str, dict[Path, list[Path]]], pairs: Pairs) -> dict[Path, list[Claim]]:
    """A folder of labels serves only the closest folders that hold any of its stems.

    So when blast/1.jpg has been deleted, its labels do not pass to tungro/1.jpg.
    """
    by_folder, matched = defaultdict(list), defaultdict(list)
    for claim in claims:
        by_folder[claim.near.parent].append((claim, photos.get(fold(claim.near.stem), {})))
    for folder, own in by_folder.items():
        served = {folder}
        if not any(folder in places for _, places in own):
            closeness = {other: _closeness(folder, other) for other in {other for _, places in own for other in places}}
            best = max(closeness.values(), default=None)
            served = {other for other, value in closeness.items() if value == best}
        for claim, places in own:
            try:
                if options := sorted(photo for other in places.keys() & served for photo in places[other]):
                    matched[_choose(claim, options)].append(claim)
                elif claim.source.suffix.lower() != ".txt" or "label" in fold(str(folder)):  # Other text is not labels.
                    pairs.notes.append(("labels without a photo ignored", claim.near))
            except (UserError, OSError) as error:
                pairs.problems.append(explain(error))
    return matched


def _choose(claim: Claim, options: list[Path]) -> Path:
    options = [photo for photo in options if photo.stem == claim.near.stem] or options
    if len(options) > 1:
        named = fold(PurePosixPath(claim.read().filename.replace("\\", "/")).name)
        options = [photo for photo in options if fold(photo.name) == named] or options
    if len(options) > 1:
        raise UserError(f"{claim.source}: could label {options[0]} or {options[1]}. Give the photos different names")
    return options[0]
