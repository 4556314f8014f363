"""Which labels belong to which photo, whatever the format and the folder layout."""

import functools
import itertools
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from riceleaf_tools.data import layout, proposal_marks
from riceleaf_tools.formats import readers, yolo
from riceleaf_tools.formats.labels import Labels
from riceleaf_tools.util import folders
from riceleaf_tools.util.errors import UserError, explain
from riceleaf_tools.util.progress import bar
from riceleaf_tools.vision.images import is_photo

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before the name of each upload.
SIDECAR_ORDER = (".xml", ".txt", ".json")  # `annotate` saves XML, so that comes first.
NOT_DATA = re.compile(r"(?i)thumbs\.db|(readme|licen[cs]e)\b.*|.*\.(ini|md|cache|pbtxt)")
OUR_FILES = {proposal_marks.FILE, "sharpness.csv", "split.csv"}
UNREAD = "file not read, since it is neither a photo nor labels in a known format"
ARCHIVE = "archive not read. If it holds photos or labels, unpack it"
ORPHAN = "labels without a photo ignored"


@dataclass(frozen=True, eq=False)
class Claim:
    """One photo's labels, before it is known which photo that is."""

    source: Path
    near: Path  # Where the photo would be if it lay where the labels say. Its suffix may be wrong or missing.
    read: Callable[[], Labels]
    is_sidecar: bool = True  # Whether `source` is named after the photo, and labels no other.
    subset: str = ""  # What the labels call their part of the set, which may be a folder's name too.

    @property
    def format_rank(self) -> int:
        return SIDECAR_ORDER.index(self.source.suffix.lower()) if self.is_sidecar else len(SIDECAR_ORDER)


@dataclass
class Pairs:
    claims: dict[Path, list[Claim]] = field(default_factory=dict)  # By photo, in the order of their `rank`.
    previews: set[Path] = field(default_factory=set)  # Pictures that are no photos.
    problems: list[str] = field(default_factory=list)
    notes: list[tuple[str, Path]] = field(default_factory=list)


def fold(name: str) -> str:
    """A file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def rank(claim: Claim, photo: Path) -> tuple[int, ...]:
    """Lowest for the best of a photo's claims: by format, and then the closest."""
    return claim.format_rank, *(-value for value in _closeness(claim.near.parent, claim.subset, photo.parent))


class _Photos:
    """Photos by each name under which a tool may know them."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_upload_name: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self._by_name[fold(path.name)].append(path)
            if "%" in path.stem:
                self._by_name[fold(unquote(path.stem))].append(path)
            self._by_stem[fold(path.stem)].append(path)
            self._by_upload_name[_upload_name(path.stem)].append(path)

    def named_by(self, claim: Claim) -> list[Path]:
        """a.txt and a.jpg.txt both name a.jpg."""
        names = [claim.near.stem] if claim.is_sidecar else [claim.near.stem, claim.near.name]
        for name in map(fold, [*names, *map(unquote, names)]):
            if found := self._by_stem.get(name) or self._by_name.get(name):
                return found
        stem, is_upload = UPLOAD_PREFIX.subn("", claim.near.stem)
        return self._by_upload_name.get(_upload_name(stem), []) if is_upload else []


def _upload_name(stem: str) -> str:
    """Label Studio turns spaces into underscores, and drops other signs."""
    return re.sub(r"[^-\w.]", "", fold(unquote(stem)).replace(" ", "_")) or stem


def pair(paths: Sequence[Path]) -> Pairs:
    """Pair by name, as LabelImg does. Each file that is not used gets a note or a problem."""
    pairs = Pairs()
    pictures = [path for path in paths if is_photo(path)]
    pairs.previews = layout.previews(pictures)
    pairs.notes += [("a tool's mask or preview of a photo ignored", path) for path in sorted(pairs.previews)]
    photos = _Photos([path for path in pictures if path not in pairs.previews])
    reader = readers.Reader()
    by_folder = defaultdict(list)
    others = [path for path in paths if not (is_photo(path) or yolo.is_class_list(path) or _is_ours(path))]
    for path in bar("Reading labels", others):
        for claim in _claims_in(path, reader, photos, pairs):
            by_folder[claim.near.parent, claim.subset, claim.format_rank].append((claim, photos.named_by(claim)))

    candidates = itertools.chain.from_iterable(by_folder.values())
    has_own = {photo for claim, named in candidates for photo in named if photo.parent == claim.near.parent}
    for own in by_folder.values():
        _match(own, has_own, pairs)
    for photo, claims in pairs.claims.items():
        if len(claims) > 1:
            claims.sort(key=functools.partial(rank, photo=photo))
    return pairs


def _is_ours(path: Path) -> bool:
    """A manifest.csv may be a user's labels, unless it is in a set of generated images."""
    return path.name in OUR_FILES or (path.name == folders.MANIFEST and path.with_name(folders.PROVENANCE).is_dir())


def _claims_in(path: Path, reader: readers.Reader, photos: _Photos, pairs: Pairs) -> Iterator[Claim]:
    try:
        opened = reader.open(path)
    except (UserError, OSError) as error:
        claim = Claim(path, path, functools.partial(_fail, error))
        if path.suffix.lower() in SIDECAR_ORDER and photos.named_by(claim):
            yield claim  # So that its photo is not taken for unlabelled.
        else:
            pairs.problems.append(explain(error))
        return
    if isinstance(opened, readers.Sidecar):
        yield Claim(path, path, functools.cache(opened.read))
    elif opened is not None:
        yield from (_listed(labels) for labels in opened)
    elif folders.is_archive(path):
        pairs.notes.append((ARCHIVE, path))
    elif not NOT_DATA.fullmatch(path.name):
        pairs.notes.append((UNREAD, path))


def _fail(error: Exception) -> Labels:
    raise error


def _listed(labels: Labels) -> Claim:
    near = Path(os.path.normpath(labels.source.parent / _as_path(labels.filename).lstrip("/")))
    if not labels.subset and near.stem != labels.source.stem:
        labels = replace(labels, subset=layout.subset_in(labels.source.stem))
    return Claim(labels.source, near, lambda: labels, is_sidecar=False, subset=labels.subset)


def _as_path(filename: str) -> str:
    """From a path on any system, or from the address under which Label Studio served the photo."""
    if "?d=" in filename:
        filename = unquote(filename.partition("?d=")[2])
    elif "://" in filename:
        filename = unquote(urlsplit(filename.replace("[", "%5B").replace("]", "%5D")).path)
    return filename.replace("\\", "/")


class _Closeness(NamedTuple):
    is_same: bool
    is_parallel: bool  # As train/images and train/labels are.
    shared_names: int


@functools.lru_cache(maxsize=4096)
def _closeness(labels: Path, subset: str, photos: Path) -> _Closeness:
    ours = [layout.split_of(name) or fold(name) for name in [*labels.parts, subset] if name]
    theirs = [layout.split_of(name) or fold(name) for name in photos.parts]
    is_parallel = all(map(layout.is_layout, set(ours) ^ set(theirs)))
    return _Closeness(labels == photos, is_parallel, (Counter(ours) & Counter(theirs)).total())


def _match(own: list[tuple[Claim, list[Path]]], has_own: set[Path], pairs: Pairs) -> None:
    """A folder of labels serves only the closest folders that hold any of its names.

    So when blast/1.jpg has been deleted, its labels do not pass to tungro/1.jpg.
    """
    first = own[0][0]
    places = {photo.parent for _, named in own for photo in named}
    closeness = {folder: _closeness(first.near.parent, first.subset, folder) for folder in places}
    most_shared = max((value.shared_names for value in closeness.values()), default=0)
    served = {folder for folder, value in closeness.items() if value.is_same} or {
        folder for folder, value in closeness.items() if value.is_parallel or value.shared_names == most_shared
    }
    for claim, named in own:
        options = [photo for photo in named if photo.parent in served]
        if not options:
            pairs.notes += _unused(claim)
            continue
        if parallel := [photo for photo in options if closeness[photo.parent].is_parallel]:
            # Another copy of the set may lie as close, with labels of its own beside it.
            options = [photo for photo in parallel if photo not in has_own] or parallel
        try:
            pairs.claims.setdefault(_choose(claim, options), []).append(claim)
        except (UserError, OSError) as error:
            pairs.problems.append(explain(error))


def _unused(claim: Claim) -> list[tuple[str, Path]]:
    if claim.is_sidecar and claim.source.suffix.lower() == ".txt":
        if NOT_DATA.fullmatch(claim.source.name) or claim.source.name == yolo.SPARE_LIST:
            return []
        if "label" not in fold(claim.source.parent.name + claim.source.parent.parent.name):
            return [("text file without a photo of its name ignored", claim.source)]
    return [(ORPHAN, claim.near)]


def _choose(claim: Claim, options: list[Path]) -> Path:
    options = [photo for photo in options if photo.stem == claim.near.stem] or options
    if len(options) > 1:
        named = fold(PurePosixPath(_as_path(claim.read().filename)).name)
        options = [photo for photo in options if fold(photo.name) == named] or options
    if len(options) > 1:
        first, second, *_ = sorted(options)
        raise UserError(f"{claim.source}: could label {first} or {second}. Give the photos different names")
    return options[0]
