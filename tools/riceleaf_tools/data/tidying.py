"""Deleting the images of an earlier call, but for those that a person has changed or labelled.

Labels come in more formats than we read. So any file of a person's that has an image's stem, or that holds its name,
counts as its label.
"""

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import quote

from riceleaf_tools.formats import voc
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.ownership import Output
from riceleaf_tools.vision import images

LABEL_FOLDER = re.compile("label|annot", re.IGNORECASE)


def remove_earlier(output: Output, current: Collection[Path], more_labels: Iterable[Path] = ()) -> list[Path]:
    """Delete what this command wrote before and is not `current`. Returns the images that stay all the same."""
    earlier = [path for path in output.written() if path not in current]
    if not earlier:
        return []
    present = folders.walk(output.folder, unfinished_too=True)
    persons = [path for path in [*present, *more_labels] if _may_be_persons_label(output, path)]
    photos = set(filter(images.is_photo, earlier))
    staying = {photo for photo in photos if not output.is_ours(photo)}
    staying |= _labelled(photos, persons, present)

    # Labels go first, so that a kill leaves none without its image.
    proposals = [photo.with_suffix(".xml") for photo in photos - staying]
    output.adopt(*(xml for xml in proposals if not _may_be_persons_label(output, xml)))
    stems = {photo.stem for photo in staying}
    going = {photo.with_suffix("") for photo in photos - staying}
    labels = [
        path for path in earlier if path not in photos and (path.with_suffix("") in going or path.stem not in stems)
    ]
    output.remove(*proposals, *labels, *(photos - staying))
    return sorted(staying)


def labels_beside(folder: Path) -> list[Path]:
    """Files where labelling tools save for a folder of images: next to it, or in a neighbour such as Annotations/."""
    found = []
    for place in folder.resolve().parent.glob("[!.]*"):
        if place.is_file() and place.suffix.lower() in (".json", ".xml", ".csv", ".txt"):
            found.append(place)
        elif LABEL_FOLDER.search(place.name) and place != folder.resolve():
            found += filter(Path.is_file, place.rglob("*"))
    return [path for path in found if not images.is_photo(path)]


def _may_be_persons_label(output: Output, path: Path) -> bool:
    """An image that we did not write may be a mask."""
    if output.is_recorded(path):
        return not images.is_photo(path) and output.is_changed(path)
    return path.suffix.lower() != ".xml" or voc.is_persons(path)


def _labelled(photos: Collection[Path], labels: Collection[Path], present: Iterable[Path]) -> set[Path]:
    """A label beside a photo of its stem is that photo's alone. Any other could be that of any with the stem."""
    places = {path.with_suffix("") for path in present if images.is_photo(path)}
    beside = {label.with_suffix("") for label in labels if not images.is_photo(label)} & places
    apart = [label for label in labels if label.with_suffix("") not in beside]
    stems = {label.stem.casefold() for label in apart}
    by_stem = {photo for photo in photos if photo.with_suffix("") in beside or photo.stem.casefold() in stems}
    return by_stem | _by_name(photos, apart)


def _by_name(photos: Collection[Path], labels: Iterable[Path]) -> set[Path]:
    """The photos whose file names stand in any of `labels`, plainly or escaped as in JSON or a URL."""
    spellings: dict[str, list[Path]] = {}
    for photo in photos:
        for name in {photo.name, json.dumps(photo.name)[1:-1], quote(photo.name, errors="replace")}:
            spellings.setdefault(name, []).append(photo)
    lengths = set(map(len, spellings))
    endings = re.compile("|".join({re.escape(photo.suffix) for photo in photos}))
    named: set[Path] = set()
    for label in labels if photos else ():
        text = _text(label)
        for end in (match.end() for match in endings.finditer(text)):
            for start in (end - length for length in lengths if length <= end):
                if not text[start - 1 : start].isalnum():
                    named.update(spellings.get(text[start:end], ()))
    return named


def _text(path: Path) -> str:
    if images.is_photo(path) or not path.is_file() or path.stat().st_size > files.MAX_TEXT_BYTES:
        return ""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")
