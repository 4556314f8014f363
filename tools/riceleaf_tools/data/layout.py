"""What the names of a user's folders say: a split, a class, or only where a tool keeps its files."""

import re
from collections.abc import Sequence
from pathlib import Path

SPLIT_SPELLINGS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "eval", "evaluation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
LAYOUT_WORDS = {
    *("image", "images", "img", "imgs", "jpegimages", "pngimages", "photo", "photos", "pictures"),
    *("label", "labels", "labelled", "labeled", "annotation", "annotations"),
    *("data", "dataset", "set", "split", "obj", "default", "export", "voc", "vocdevkit"),
}
PHOTO_FOLDERS = re.compile(r"(?i)(jpeg|png)?images?|imgs?|photos")
PREVIEWS = re.compile(r"(?i)segmentation(class|object)\w*|\w*visuali[sz]ations?|masks?")
UNSORTED = {"unlabelled", "unlabeled", "unsorted", "dcim"}  # Nothing in or below these has a class.


def _words(folder: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", folder.lower())


def split_of(folder: str) -> str | None:
    """The split that a name such as valid, train2017, test_images or obj_train_data stands for."""
    words = [word for word in _words(folder) if word not in LAYOUT_WORDS]
    return SPLIT_SPELLINGS.get(words[0]) if len(words) == 1 else None


def innermost_split(folders: Sequence[str]) -> str | None:
    """The innermost counts, since sets are often unpacked as train/train and train/val."""
    return next(filter(None, map(split_of, reversed(folders))), None)


def is_layout(folder: str) -> bool:
    words = _words(folder)
    return bool(words) and set(words) <= LAYOUT_WORDS


def class_candidates(folders: Sequence[str]) -> tuple[str, ...]:
    """The folders on a photo's path that could name its class, outermost first.

    In set/train/blast only blast could, since what holds the splits is a whole data set.
    """
    if any(UNSORTED.intersection(_words(folder)) for folder in folders):
        return ()
    named = [(depth, folder) for depth, folder in enumerate(folders) if not (split_of(folder) or is_layout(folder))]
    split_depth = max((depth for depth, folder in enumerate(folders) if split_of(folder)), default=-1)
    below_split = tuple(folder for depth, folder in named if depth > split_depth)
    return below_split or tuple(folder for _, folder in named)


def without_wrappers(candidates: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Without the folders that only wrap all the others, as an unpacked archive's top folder does."""
    remaining = list(candidates)
    while len({names[0] for names in remaining if names}) == 1 and all(len(names) != 1 for names in remaining):
        remaining = [names[1:] for names in remaining]
    return remaining


def subset_in(stem: str) -> str:
    """The part of a set that a label file's name stands for, as in instances_val2017.json or train_labels.csv."""
    for name in [stem, *re.split(r"[_\-. ]", stem)]:
        if split := split_of(name):
            return split
    return stem.removeprefix("instances_") if stem.startswith("instances_") else ""


def previews(photos: Sequence[Path]) -> set[Path]:
    """Masks, and pictures with the boxes drawn in, which tools write under the names of the photos themselves."""
    folders = {photo.parent for photo in photos}
    drawn = {folder for folder in folders if any(PREVIEWS.fullmatch(name) for name in folder.parts[-2:])}
    of_photos = {folder for folder in folders - drawn if any(map(PHOTO_FOLDERS.fullmatch, folder.parts[-2:]))}
    stems = {photo.stem for photo in photos if photo.parent in of_photos}
    return {photo for photo in photos if photo.parent in drawn and photo.stem in stems}
