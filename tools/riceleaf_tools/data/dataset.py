"""The one reader: folders of photos and labels in, checked and repaired photos out."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from riceleaf_tools.data import classes, pairing
from riceleaf_tools.formats import labels
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError, explain, listing
from riceleaf_tools.util.progress import in_threads, say
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes


@dataclass(eq=False)
class Photo:
    path: Path
    root: Path  # The DATA folder that it came from.
    size: tuple[int, int]
    digest: str  # SHA-256 of the file.
    boxes: Boxes | None  # None when unlabelled; empty for a leaf labelled as having nothing to find.
    subject: str | None = None  # The class of the photo as a whole.
    generator: str | None = None  # Set for a synthetic image: a key into its folder's provenance file.
    label_file: Path | None = None
    proposal: labels.Proposal | None = None  # Set when the labels are a detector's.
    twin: int = -1  # Shared by copies of one photo.
    scene: int = -1  # Shared by copies and re-shoots of one leaf.
    split: str | None = None
    fold: str = ""  # As a split's CSV gives it.
    thumbnail: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)

    @functools.cached_property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @property
    def by_person(self) -> bool:
        return self.boxes is not None and not self.proposal


@dataclass
class Dataset:
    roots: list[Path]
    photos: list[Photo]
    notes: list[tuple[str, Path]]  # What was repaired or ignored, and where.
    problems: list[str]  # Why files were left out.

    @property
    def real(self) -> list[Photo]:
        return [photo for photo in self.photos if not photo.generator]

    @property
    def labelled(self) -> list[Photo]:
        return [photo for photo in self.photos if photo.boxes is not None]

    @property
    def classes(self) -> list[str]:
        return class_names(self.photos)

    def notes_by_kind(self) -> dict[str, list[Path]]:
        kinds = defaultdict(list)
        for kind, path in self.notes:
            kinds[kind].append(path)
        return dict(kinds)


def class_names(chosen: Sequence[Photo]) -> list[str]:
    return sorted({name for photo in chosen if photo.boxes for name in photo.boxes.names})


def stop_or_skip(problems: list[str], skip_bad: bool) -> None:
    """Bad files are one error that lists them all, unless `skip_bad`."""
    if problems and not skip_bad:
        headline = f"{len(problems)} bad file(s). Mend them, or pass --skip-bad to go on without them"
        raise UserError(listing(headline, problems))
    for problem in problems:
        say(f"Skipped {problem}")


def load(roots: Sequence[Path], aliases: Path | None = None, skip_bad: bool = False) -> Dataset:
    """Read `roots` and say what was repaired."""
    data = read(roots, aliases)
    stop_or_skip(data.problems, skip_bad)
    for kind, paths in data.notes_by_kind().items():
        say(f"Note: {kind} ({len(paths)}×, first in {paths[0]})")
    for a, b in classes.near_misses(data.classes):
        say(f"Note: {a} and {b} are separate classes. If they are one, merge them with --aliases")
    if not data.photos:
        raise UserError(f"{', '.join(map(str, roots))}: no usable photos")
    return data


def read(roots: Sequence[Path], aliases: Path | None = None) -> Dataset:
    """Read every photo and its labels. Bad files end up in `problems`."""
    alias_names = classes.read_aliases(aliases) if aliases else {}
    found: dict[Path, Path] = {}
    for index, root in enumerate(roots):
        for other in roots[:index]:
            if root.resolve().is_relative_to(other.resolve()) or other.resolve().is_relative_to(root.resolve()):
                raise UserError(f"{root} and {other} overlap, so photos would count twice. Give only one of them")
        found |= dict.fromkeys(folders.walk(root), root)
    paths = [path for path in found if images.is_photo(path)]
    if not paths:
        raise UserError(f"{', '.join(map(str, roots))}: no photos found ({' '.join(sorted(images.SUFFIXES))})")

    pairs = pairing.pair(list(found))
    data = Dataset(list(roots), [], pairs.notes, pairs.problems)
    results = in_threads("Reading photos", lambda path: _read_one(path, found[path], pairs), paths)
    for photo, notes, problems in results:
        data.photos += [photo] if photo else []
        data.notes += notes
        data.problems += problems
    data.problems = list(dict.fromkeys(data.problems))
    _unify_names(data, alias_names)
    _find_subjects(data, alias_names)
    return data


def _read_one(path: Path, root: Path, pairs: pairing.Pairs) -> tuple[Photo | None, list[tuple[str, Path]], list[str]]:
    problems, stated = [], None
    try:
        stated = pairs.labels_of(path)
    except (UserError, OSError) as error:
        problems.append(explain(error))
    try:
        content = files.read_bytes(path, images.MAX_BYTES)
        picture = images.decode(content, path, at_least=2 * images.THUMBNAIL)
        boxes, repairs = labels.fit(stated, picture.size, picture.orientation) if stated else (None, [])
    except (UserError, OSError) as error:
        problems.append(explain(error))
    if problems or picture.mark.get("sheet"):
        return None, [], problems

    proposal = stated.proposal if stated else None
    if proposal and not proposal.usable:
        boxes, repairs = None, ["doubtful model-made labels left out"]
    photo = Photo(path, root, picture.size, files.digest(content), boxes, proposal=proposal)
    photo.label_file = stated.source if stated else None
    photo.subject, photo.generator = picture.mark.get("class"), picture.mark.get("generator")
    photo.thumbnail = images.thumbnail(picture.pixels)
    return photo, [(repair, stated.source) for repair in repairs if stated], []


def _unify_names(data: Dataset, aliases: dict[str, str]) -> None:
    names = classes.spellings((name for photo in data.photos if photo.boxes for name in photo.boxes.names), aliases)
    for photo in data.photos:
        if photo.boxes and (changed := sorted({name for name in photo.boxes.names if names[name] != name})):
            data.notes += [(f"class {name!r} read as {names[name]!r}", photo.path) for name in changed]
            photo.boxes = photo.boxes.renamed(names)


def _find_subjects(data: Dataset, aliases: dict[str, str]) -> None:
    """A photo shows the class of most of its boxes. An unlabelled one shows what its folder does."""
    in_folder = defaultdict(set)
    for photo in data.photos:
        if photo.boxes:
            photo.subject = photo.boxes.commonest()
            in_folder[_class_folder(photo)].add(photo.subject)
    known = {classes.key(name): name for name in data.classes} | aliases
    for photo in data.photos:
        if photo.boxes is None and photo.subject is None:
            folder = _class_folder(photo)
            if len(in_folder[folder]) == 1:
                [photo.subject] = in_folder[folder]
            elif not in_folder[folder] and (folder != photo.root or len(data.roots) > 1):
                name = folder.absolute().name
                photo.subject = known.setdefault(classes.key(name), name)


def _class_folder(photo: Photo) -> Path:
    """The first folder on the way down from DATA that is not named after a split or a file type."""
    folder = photo.root
    for part in photo.path.relative_to(photo.root).parts[:-1]:
        folder /= part
        if part.lower() not in ("train", "val", "valid", "validation", "test", "images", "jpegimages"):
            return folder
    return photo.root
