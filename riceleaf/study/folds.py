"""Dividing the photos for a study: folds by scene, each with a validation split of its own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from riceleaf.pipeline.plan import CLEAN, EXPLORE
from riceleaf_tools.data import splits
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say

INNER = {"train": 0.85, "val": 0.15}


def divide(
    photos: Sequence[Photo], protocol: str, count: int | None, per_class: int | None, seed: int
) -> dict[str, list[Photo]]:
    """The photos of each fold, with their splits there."""
    # A detector's guesses may have been learnt from any fold, so they count as no labels.
    photos = [replace(photo, boxes=None, proposal=None) if photo.proposal else photo for photo in photos]
    if protocol == CLEAN:
        if any(photo.folder_split for photo in photos):
            say("Note: every photo is held out in one fold, whichever of your split folders it lies in")
        folds = {
            f"fold_{index}": _hold_out(photos, some, index, seed)
            for index, some in enumerate(_folds(photos, count, seed))
        }
    elif protocol == EXPLORE:
        folds = {EXPLORE: _without_test(photos)}
    else:  # The papers split last, so every photo is open to their GAN.
        folds = {protocol: [replace(photo, split="train") for photo in photos]}
    for name, some in folds.items():
        for split in {CLEAN: ("train", "val", "test"), EXPLORE: ("train", "val")}.get(protocol, ("train",)):
            if not any(photo.boxes for photo in some if photo.split == split):
                raise UserError(
                    f"{photos[0].root}: no photo with a box is left for the {split} split of {name}. "
                    "Label more distinct leaves, or ask for fewer --folds"
                )
    return {name: fewer(some, per_class, [seed, name]) if per_class else some for name, some in folds.items()}


def _folds(photos: Sequence[Photo], count: int | None, seed: int) -> list[set[Photo]]:
    if not count and len(given := sorted({photo.fold for photo in photos} - {""})) > 1:
        say(f"Note: the {len(given)} folds are those in the `fold` column of --split")
        return [{photo for photo in photos if photo.fold == name} for name in given]
    count = count or splits.FOLDS
    shares = dict.fromkeys(map(str, range(count)), 1 / count)
    assigned = splits.deal(splits.members(photos, "scene"), shares, seed, {}, boxed_only=True)
    labelled = {photo.scene for photo in photos if photo.by_person}
    return [{photo for photo in photos if photo.scene in labelled and assigned[photo.scene] == name} for name in shares]


def _hold_out(photos: Sequence[Photo], fold: set[Photo], number: int, seed: int) -> list[Photo]:
    """A user's folds may cut through a scene. Its other photos then sit this fold out."""
    held_out = {photo.scene for photo in fold}
    rest = [photo for photo in photos if photo.scene not in held_out]
    assigned = splits.deal(splits.members(rest, "scene"), INNER, seed + number, {}, boxed_only=True)
    test = [replace(photo, split="test") for photo in photos if photo in fold]
    return test + [replace(photo, split=assigned[photo.scene]) for photo in rest]


def _without_test(photos: Sequence[Photo]) -> list[Photo]:
    """Also without the training photos of any scene that a user's split holds out."""
    held_out = {photo.scene for photo in photos if photo.split != "train"}
    return [photo for photo in photos if photo.split == "val" or photo.scene not in held_out]


def fewer(photos: Sequence[Photo], per_class: int, seed: object) -> list[Photo]:
    """Of the training photos only `per_class` labelled ones a class, each from a scene of its own."""
    by_class = defaultdict[str | None, list[Photo]](list)
    taken = set[int]()
    for photo in sorted(photos, key=lambda photo: files.digest([seed, photo.digest])):
        some = by_class[photo.image_class]
        if photo.split == "train" and photo.by_person and photo.scene not in taken and len(some) < per_class:
            some.append(photo)
            taken.add(photo.scene)
    if short := [f"{name} has {len(some)}" for name, some in by_class.items() if 0 < len(some) < per_class]:
        say(f"Note: a fold has fewer than {per_class} training scenes of a class: {', '.join(sorted(short))}")
    kept = {photo for some in by_class.values() for photo in some}
    return [photo for photo in photos if photo.split != "train" or photo in kept]
