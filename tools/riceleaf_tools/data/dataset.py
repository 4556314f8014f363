"""The one reader: folders of photos and labels in, checked and repaired photos out."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from riceleaf_tools.data import classes, fingerprints, layout, pairing, precedence, proposal_marks
from riceleaf_tools.formats import labels
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError, explain, listing
from riceleaf_tools.util.progress import in_threads, say
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

NO_CLASS_FOLDER = "folder not taken as a class, since no box has that class. If it is one, list it in --aliases"


@dataclass(frozen=True)
class DataOptions:
    """Which photos a command reads, and how it reads and splits them."""

    folders: Sequence[Path]
    split: Sequence[Path] = ()  # The user's own CSV files of splits.
    aliases: Path | None = None
    skip_bad: bool = False
    empty: str | None = None  # Whether photos that are listed without boxes are "healthy" or "unlabelled".
    seed: int = 0
    resplit: bool = False  # Pool the user's train, val and test folders.

    def load(self) -> "Dataset":
        return load(self.folders, self.aliases, self.skip_bad, self.empty)


@dataclass(eq=False)
class Photo:
    path: Path
    root: Path  # The DATA folder that it came from.
    size: tuple[int, int]
    digest: str  # SHA-256 of the file.
    boxes: Boxes | None  # None when unlabelled; empty for a leaf labelled as having nothing to find.
    image_class: str | None = None  # The class of the photo as a whole, as a person or a generator gave it.
    generator: str | None = None  # Set for a synthetic image: a key into its folder's provenance file.
    label_file: Path | None = None
    proposal: labels.Proposal | None = None  # Set when the labels are a detector's.
    twin: int = -1  # Shared by copies of one photo.
    scene: int = -1  # Shared by copies and re-shoots of one leaf.
    split: str | None = None
    fold: str = ""  # As a split's CSV gives it.
    folder_class: str | None = None  # What its class folder says, whatever its boxes say.
    guessed_class: str | None = None  # Never a label: good enough only to condition a GAN.
    folder_split: str | None = None  # The user's own train, val or test folder or label file that holds it.
    known_by_content: bool = True  # False only where a study repeats a paper's leak on purpose.
    thumbnail: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)

    @functools.cached_property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @functools.cached_property
    def fingerprint(self) -> str:
        if not self.known_by_content:
            return ""
        return fingerprints.of_thumbnail(self.thumbnail) if self.thumbnail.size else fingerprints.of_file(self.path)

    def read_pixels(self, at_least: int | None = None) -> np.ndarray:
        return images.read(self.path, at_least).pixels

    @property
    def by_person(self) -> bool:
        return self.boxes is not None and not self.proposal

    @property
    def likely_class(self) -> str | None:
        return self.image_class or self.guessed_class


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

    @property
    def image_classes(self) -> list[str]:
        return sorted({photo.image_class for photo in self.photos if photo.image_class})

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


def load(
    roots: Sequence[Path], aliases: Path | None = None, skip_bad: bool = False, empty: str | None = None
) -> Dataset:
    """Read `roots` and say what was repaired."""
    data = read(roots, aliases, empty)
    stop_or_skip(data.problems, skip_bad)
    for kind, paths in data.notes_by_kind().items():
        say(f"Note: {kind} ({len(paths)}×, first in {paths[0]})")
    for a, b in classes.near_misses({*data.classes, *data.image_classes}):
        say(f"Note: {a} and {b} are separate classes. If they are one, merge them with --aliases")
    if not data.photos:
        raise UserError(f"{', '.join(map(str, roots))}: no usable photos")
    return data


def read(roots: Sequence[Path], aliases: Path | None = None, empty: str | None = None) -> Dataset:
    """Read every photo and its labels. Bad files end up in `problems`."""
    alias_names = classes.read_aliases(aliases) if aliases else {}
    found = _files(roots)
    pairs = pairing.pair(list(found))
    chosen = precedence.choose(pairs, found, alias_names, empty)
    marks = proposal_marks.Marks.read(path for path in found if path.name == proposal_marks.FILE)
    data = Dataset(list(roots), [], pairs.notes + chosen.notes, pairs.problems + chosen.problems)

    def read_one(path: Path) -> Dataset:
        try:
            return _read_photo(path, found[path], chosen.labels.get(path), marks)
        except (UserError, OSError) as error:
            return Dataset([], [], [], [explain(error)])

    paths = [path for path in found if images.is_photo(path) and path not in pairs.previews]
    for path, one in zip(paths, in_threads("Reading photos", read_one, paths), strict=True):
        if path in chosen.faults:
            data.problems.append(chosen.faults[path])
        else:
            data.photos += one.photos
        data.notes += one.notes
        data.problems += one.problems
    data.problems = list(dict.fromkeys(data.problems))
    _unify_names(data, alias_names)
    _find_splits(data)
    _find_folder_classes(data, alias_names)
    _find_image_classes(data)
    _guess_classes(data)
    return data


def _files(roots: Sequence[Path]) -> dict[Path, Path]:
    """The DATA folder of each file."""
    found: dict[Path, Path] = {}
    for index, root in enumerate(roots):
        for other in roots[:index]:
            if root.resolve().is_relative_to(other.resolve()) or other.resolve().is_relative_to(root.resolve()):
                raise UserError(f"{root} and {other} overlap, so photos would count twice. Give only one of them")
        found |= dict.fromkeys(folders.walk(root), root)
    if not any(map(images.is_photo, found)):
        archive = next(filter(folders.is_archive, found), None)
        hint = f". {archive} is an archive: unpack it first" if archive else f" ({' '.join(sorted(images.SUFFIXES))})"
        raise UserError(f"{', '.join(map(str, roots))}: no photos found{hint}")
    return found


def _read_photo(path: Path, root: Path, stated: labels.Labels | None, marks: proposal_marks.Marks) -> Dataset:
    """The photo and its notes. A sheet of examples that we drew is no photo."""
    content = files.read_bytes(path, images.MAX_BYTES)
    picture = images.decode(content, path, at_least=fingerprints.DECODED_SIDE)
    if picture.mark.get("sheet"):
        return Dataset([root], [], [], [])
    photo = Photo(path, root, picture.size, files.digest(content), None)
    photo.image_class = picture.mark.get("class")
    photo.generator = picture.mark.get("generator")
    photo.thumbnail = fingerprints.thumbnail(picture)
    notes = [(flaw, path) for flaw in picture.flaws]
    if stated:
        notes += [(repair, stated.source) for repair in _label(photo, stated, picture.orientation, marks)]
    return Dataset([root], [photo], notes, [])


def _label(photo: Photo, stated: labels.Labels, orientation: int, marks: proposal_marks.Marks) -> list[str]:
    """Give the photo its labels, and return a phrase for each repair."""
    boxes, repairs = labels.fit(stated, photo.size, orientation)
    photo.label_file = stated.source
    photo.image_class = stated.image_class or photo.image_class
    photo.folder_split = layout.split_of(stated.subset)
    photo.proposal = stated.proposal
    if boxes and marks.proposals and not photo.proposal:
        photo.proposal = marks.proposals.get(proposal_marks.key(photo.digest, boxes))
    if photo.proposal and not photo.proposal.usable:
        return ["doubtful model-made labels left out"]
    if photo.proposal and not photo.proposal.teacher and stated.source.suffix.lower() != ".xml":
        repairs.append("boxes with scores taken as a model's, so they serve only for training")
    photo.boxes = boxes
    return repairs


def _unify_names(data: Dataset, aliases: dict[str, str]) -> None:
    """One spelling for the classes of boxes and of tags."""
    tagged = [photo for photo in data.real if photo.image_class]
    typed = [name for photo in data.photos if photo.boxes for name in photo.boxes.names]
    names = classes.spellings(typed + [str(photo.image_class) for photo in tagged], aliases)
    for photo in tagged:
        photo.image_class = names[str(photo.image_class)]
    for photo in data.photos:
        if photo.boxes and (changed := sorted({name for name in photo.boxes.names if names[name] != name})):
            data.notes += [(f"class {name!r} read as {names[name]!r}", photo.path) for name in changed]
            photo.boxes = photo.boxes.renamed(names)


def _find_splits(data: Dataset) -> None:
    for photo in data.photos:
        by_folder = layout.innermost_split(_folders(photo, with_root=len(data.roots) > 1))
        photo.folder_split = by_folder or photo.folder_split


def _folders(photo: Photo, with_root: bool = False) -> list[str]:
    """The names on the way down from DATA to a photo."""
    below = photo.name.split("/")[:-1]
    return [photo.root.resolve().name, *below] if with_root else below


def _find_folder_classes(data: Dataset, aliases: dict[str, str]) -> None:
    """A folder names a class only if DATA has no boxes by a person, or a box or an alias has that class."""
    photos = data.real
    candidates = [layout.class_candidates(_folders(photo)) for photo in photos]
    boxed = class_names([photo for photo in photos if photo.by_person])
    if not boxed:
        candidates = layout.without_wrappers(candidates)
    if len(data.roots) > 1:  # As in `riceleaf check photos/*`.
        roots = {root: layout.class_candidates([root.resolve().name]) for root in data.roots}
        candidates = [names or roots[photo.root] for photo, names in zip(photos, candidates, strict=True)]

    tags = {photo.image_class for photo in photos if photo.image_class}
    known = {classes.key(name): name for name in [*(boxed or data.classes), *tags]} | aliases
    if not (boxed or tags):
        for names in filter(None, candidates):
            known.setdefault(classes.key(names[0]), names[0])
    for photo, names in zip(photos, candidates, strict=True):
        photo.folder_class = next((known[key] for key in map(classes.key, names) if key in known), None)
    _note_classless_folders(data)


def _note_classless_folders(data: Dataset) -> None:
    """A folder that lies among class folders was probably meant as one."""
    class_holders = {photo.path.parent.parent for photo in data.real if photo.folder_class}
    classless = [photo for photo in data.real if not (photo.folder_class or photo.image_class or photo.by_person)]
    for folder in dict.fromkeys(photo.path.parent for photo in classless):
        if folder.parent in class_holders and layout.class_candidates([folder.name]):
            data.notes.append((NO_CLASS_FOLDER, folder))


def _find_image_classes(data: Dataset) -> None:
    """A photo shows the class of most of its boxes, or else that of its tag or its folder."""
    boxed = set(class_names([photo for photo in data.photos if photo.by_person]))
    for photo in data.photos:
        if photo.boxes and (photo.by_person or photo.generator):
            photo.image_class = photo.boxes.commonest()
        elif not (photo.generator or photo.image_class or (photo.by_person and photo.folder_class in boxed)):
            photo.image_class = photo.folder_class


def _guess_classes(data: Dataset) -> None:
    """A photo without a class probably shows what a model found in it, or what all its boxed neighbours show."""
    neighbourhoods = defaultdict(list)
    for photo in data.photos:
        neighbourhoods[photo.root, layout.class_candidates(_folders(photo))[:1]].append(photo)
    for neighbours in neighbourhoods.values():
        shown = {photo.boxes.commonest() for photo in neighbours if photo.boxes}
        for photo in neighbours:
            if photo.boxes and not photo.image_class:
                photo.guessed_class = photo.boxes.commonest()
            elif photo.boxes is None and not photo.image_class and len(shown) == 1:
                [photo.guessed_class] = shown
