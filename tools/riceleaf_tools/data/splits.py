"""Train, validation and test: made or read so that no copy of a photo is on two sides."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riceleaf_tools.data import duplicates, fingerprints, provenance, scenes, split_files
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError, listing
from riceleaf_tools.util.progress import say

SHARES = {"train": 0.70, "val": 0.15, "test": 0.15}
HELD_OUT = ("val", "test")
FOLDS = 5
FILE = "split.csv"


def load(out: Path, source: DataOptions) -> Dataset:
    """The photos with their splits. Photos that `out/split.csv` already lists stay where they are."""
    folders.check_output(out, source.folders)
    found = source.load()
    assign(found, source.split, source.seed, out / FILE, source.resplit)
    return found


def keep(data: Dataset, out: Path, source: DataOptions) -> None:
    """Write `out/split.csv`, unless that is the user's own --split file."""
    path = out / FILE
    if path.resolve() not in [other.resolve() for other in source.split]:
        groups = members([photo for photo in data.real if photo.split], "scene")
        split_files.write(data, path, deal(groups, {str(fold): 1 / FOLDS for fold in range(FOLDS)}, source.seed, {}))


def members(photos: Sequence[Photo], by: str) -> list[list[Photo]]:
    """The photos in groups that share the attribute `by`."""
    groups = defaultdict(list)
    for photo in photos:
        groups[getattr(photo, by)].append(photo)
    return list(groups.values())


def leaks(data: Dataset, by: str, side: Callable[[Photo], str | None] = lambda photo: photo.split) -> list[str]:
    """A line for each group of the kind `by` that straddles splits."""
    groups = members([photo for photo in data.real if side(photo)], by)
    straddling = [group for group in groups if len(set(map(side, group))) > 1]
    return [", ".join(f"{photo.name} ({side(photo)})" for photo in group) for group in straddling]


def find_groups(
    data: Dataset, tables: Sequence[split_files.Table] = (), others: Sequence[scenes.View] = ()
) -> list[int]:
    """Set each real photo's `twin` and `scene`. A table of ours that lists these very photos has their scenes.

    `others` are searched along with them, and their scenes are returned.
    """
    photos = data.real
    if not photos:
        return [-1] * len(others)
    for photo, twin in zip(photos, duplicates.group([photo.thumbnail for photo in photos]), strict=True):
        photo.twin = int(twin)
    # In an order of their content, so that the approximate search gives the same scenes whatever the files' names.
    leaders = [group[0] for group in members(sorted(photos, key=lambda photo: photo.digest), "twin")]
    digests = {photo.digest for photo in photos}
    known = next((found for table in tables if (found := table.scenes()).keys() == digests), None)
    if known and not others:
        numbers = [known[photo.digest] for photo in leaders]
    else:
        numbers = scenes.group([*leaders, *others]).tolist()
    scene_of = {leader.twin: scene for leader, scene in zip(leaders, numbers, strict=False)}
    for photo in photos:
        photo.scene = scene_of[photo.twin]
    return numbers[len(leaders) :]


def assign(
    data: Dataset, given: Sequence[Path] = (), seed: int = 0, earlier: Path | None = None, resplit: bool = False
) -> None:
    """Set each photo's `split`: from the user's CSVs or folders, or else by scene, keeping what `earlier` says."""
    if given and resplit:
        raise UserError("--split gives a split and --resplit asks for a new one. Leave one of them out")
    if given:
        _take_given(data, [split_files.read(path) for path in given])
    else:
        _make(data, seed, split_files.read_ours(earlier) if earlier else split_files.Table(Path(FILE), []), resplit)
    _leave_out_copies(data)
    if near := leaks(data, "scene"):
        say(
            f"Note: {len(near)} leaves seem to be in two splits. `check` shows them, "
            "and `evaluate` leaves out those that a model has seen"
        )
    for photo in data.photos:
        if photo.generator:
            photo.split = "train"
        elif photo.proposal and photo.split != "train":
            photo.boxes = None  # A detector's guesses are never the truth that a detector is scored against.
    provenance.check(data.photos)


def has_split_folders(data: Dataset) -> bool:
    """Whether the user's own folders hold some photos out from others."""
    found = {photo.folder_split for photo in data.real}
    return len(found) > 1 and not found.isdisjoint(HELD_OUT)


def _take_given(data: Dataset, tables: Sequence[split_files.Table]) -> None:
    find_groups(data, tables)
    split_files.apply_tables(data, tables)
    if leaked := leaks(data, "twin"):
        headline = f"{', '.join(str(table.path) for table in tables)}: copies of one photo are in different splits"
        raise UserError(listing(headline + ". Move them together, or leave out --split", leaked))


def _make(data: Dataset, seed: int, table: split_files.Table, resplit: bool) -> None:
    find_groups(data, [table])
    earlier = split_files.earlier_splits(data, table)
    held = [photo for photo in data.real if photo.folder_split in HELD_OUT] if has_split_folders(data) else []
    followed_folders = all(earlier.get(photo, photo.folder_split) == photo.folder_split for photo in held)
    if held and not resplit:
        if not followed_folders:
            say(f"Note: your folders overrule {table.path}. To go on with that split, pass --resplit")
        _follow_folders(data, held, seed, earlier if followed_folders else {})
        return
    if followed_folders and not earlier.keys().isdisjoint(held):
        earlier = {}  # It is the very split that --resplit asks to drop.
    if earlier:
        say(f"Note: {len(earlier)} photos keep their splits from {table.path}. Delete it to split anew")
    _deal_photos(data, data.real, SHARES, seed, earlier)


def _follow_folders(data: Dataset, held: Sequence[Photo], seed: int, earlier: dict[Photo, str]) -> None:
    """A split that has no folder is drawn from the training photos."""
    for photo in held:
        photo.split = photo.folder_split
    missing = [name for name in HELD_OUT if all(photo.split != name for photo in held)]
    shares = {"train": 1 - sum(SHARES[name] for name in missing)} | {name: SHARES[name] for name in missing}
    rest = [photo for photo in data.real if photo.folder_split not in HELD_OUT]
    held_scenes = {photo.scene for photo in held}
    fixed = {photo: "train" for photo in rest if photo.scene in held_scenes}
    fixed |= {photo: earlier[photo] for photo in rest if earlier.get(photo) in shares}
    _deal_photos(data, rest, shares, seed, fixed)
    drawn = f", and {missing[0]} is drawn from the training photos" if missing else ""
    say(f"Note: your own folders give the split{drawn}. --resplit pools them and splits anew")


def _deal_photos(
    data: Dataset, photos: Sequence[Photo], shares: dict[str, float], seed: int, fixed: dict[Photo, str]
) -> None:
    groups = members(photos, "scene")
    before = {group[0].scene: {fixed[photo] for photo in group if photo in fixed} for group in groups}
    fixed_scenes = dict.fromkeys(_scenes_behind_synthetic(data, groups), "train")
    fixed_scenes |= {scene: min(found) for scene, found in before.items() if found}
    dealt = deal(groups, shares, seed, fixed_scenes)
    for photo in photos:
        # A new photo may show that two old scenes are one. The old photos stay; the new one would leak, so it waits.
        joins_two = len(before[photo.scene]) > 1
        photo.split = fixed.get(photo, None if joins_two else dealt[photo.scene])
        if not photo.split:
            say(f"Note: {photo.path} resembles photos in two splits, so it is left out")


def _scenes_behind_synthetic(data: Dataset, groups: Sequence[list[Photo]]) -> set[int]:
    """Scenes without boxes that a GAN or a labelling model of DATA learnt from. Holding them out would be refused."""
    unboxed = [photo for group in groups if not any(photo.by_person for photo in group) for photo in group]
    seen = fingerprints.seen(provenance.behind(data.photos), unboxed)
    return {photo.scene for photo, is_seen in zip(unboxed, seen, strict=True) if is_seen}


def _leave_out_copies(data: Dataset) -> None:
    """Of copies in different splits, those in test stay, or else those in val."""
    photos = [photo for photo in data.real if photo.split]
    if not leaks(data, "scene"):
        return
    prints = [photo.fingerprint for photo in photos]
    first_of_twins = {photo.twin: index for index, photo in enumerate(photos)}
    twins = [(index, first_of_twins[photo.twin]) for index, photo in enumerate(photos)]
    groups = duplicates.components(len(photos), [*twins, *fingerprints.pairs(prints, prints).tolist()])
    ranks = np.array([list(SHARES).index(str(photo.split)) for photo in photos])
    highest = np.zeros(len(photos), int)
    np.maximum.at(highest, groups, ranks)
    dropped = [photos[index] for index in np.flatnonzero(ranks < highest[groups])]
    for group in members(dropped, "split"):
        where = f"{len(group)}×, first {group[0].path}"
        say(f"Note: copies of held-out photos are left out of {group[0].split} ({where})")
    for photo in dropped:
        photo.split = None


class _Scene(NamedTuple):
    order: str  # Random, but the same whatever other photos there are.
    number: int
    size: int  # Labelled photos.


def deal(
    groups: Sequence[list[Photo]], shares: dict[str, float], seed: int, fixed: dict[int, str], boxed_only: bool = False
) -> dict[int, str]:
    """A split for each scene, so that each class's labelled photos follow `shares`. `fixed` scenes stay put.

    Scenes without labels go to the first split. With `boxed_only`, a class alone is no label.
    """
    names = list(shares)
    fractions = np.array(list(shares.values()))
    dealt = {group[0].scene: names[0] for group in groups} | fixed
    owed = np.zeros(len(names))  # Carried from class to class, so that rounding does not add up.
    for stratum in _strata(groups, seed, boxed_only):
        target = fractions * sum(scene.size for scene in stratum)
        owed += target
        counts = np.zeros(len(names))
        # Fixed scenes first, then large ones, which would crowd a small split, then the rest at random.
        large = target.min() / 4
        for scene in sorted(stratum, key=lambda scene: (scene.number not in fixed, scene.size <= large, scene.order)):
            if scene.number in fixed:
                index = names.index(fixed[scene.number])
            elif not counts[0]:
                index = 0  # Every class is trained on.
            elif scene.size <= large and (fits := owed >= scene.size).any():
                index = int(np.argmin(np.where(fits, counts / target, np.inf)))
            else:
                index = int(np.argmax(owed))
            dealt[scene.number] = names[index]
            counts[index] += scene.size
            owed[index] -= scene.size
    return dealt


def _strata(groups: Sequence[list[Photo]], seed: int, boxed_only: bool) -> list[list[_Scene]]:
    """The scenes of each class that have boxes, and then those that have only the class."""
    strata = defaultdict(list)
    for group in groups:
        boxed = [photo.image_class or "" for photo in group if photo.by_person]
        classed = [photo.image_class for photo in group if photo.image_class and not boxed_only]
        if labels := boxed or classed:
            order = files.digest([seed, min(photo.digest for photo in group)])
            strata[not boxed, Counter(labels).most_common(1)[0][0]].append(_Scene(order, group[0].scene, len(labels)))
    return [strata[key] for key in sorted(strata)]
