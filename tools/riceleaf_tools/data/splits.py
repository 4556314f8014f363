"""Train, validation and test: made or read so that no copy of a photo is on two sides."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from riceleaf_tools.data import duplicates, fingerprints, provenance, scenes, split_files
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError, listing
from riceleaf_tools.util.progress import say

SHARES = {"train": 0.70, "val": 0.15, "test": 0.15}
FOLDS = 5
FILE = "split.csv"


def load(out: Path, source: DataOptions) -> Dataset:
    """The photos with their splits. Photos that `out/split.csv` already lists stay where they are."""
    folders.check_output(out, source.folders)
    found = source.load()
    assign(found, source.split, source.seed, earlier=out / FILE)
    return found


def keep(data: Dataset, out: Path, source: DataOptions) -> None:
    """Write `out/split.csv`, unless that is the user's own --split file."""
    if (path := out / FILE).resolve() not in [other.resolve() for other in source.split]:
        groups = members([photo for photo in data.real if photo.split], "scene")
        split_files.write(data, path, deal(groups, {str(fold): 1 / FOLDS for fold in range(FOLDS)}, source.seed, {}))


def members(photos: Sequence[Photo], by: str) -> list[list[Photo]]:
    """The photos in groups that share the attribute `by`."""
    groups = defaultdict(list)
    for photo in photos:
        groups[getattr(photo, by)].append(photo)
    return list(groups.values())


def find_groups(data: Dataset, tables: Sequence[Path] = ()) -> None:
    """Set each real photo's `twin` and `scene`. A table of ours that lists these very photos has their scenes."""
    if not (photos := data.real):
        return
    for photo, twin in zip(photos, duplicates.group([photo.thumbnail for photo in photos]), strict=True):
        photo.twin = int(twin)
    copies = members(photos, "twin")
    # In an order of their content, so that the approximate search gives the same scenes whatever the files' names.
    copies.sort(key=lambda group: min(photo.digest for photo in group))
    leaders, digests = [min(group, key=lambda photo: photo.digest) for group in copies], {p.digest for p in photos}
    known = next((found for found in map(split_files.scenes, tables) if found.keys() == digests), None)
    numbers = [known[p.digest] for p in leaders] if known else scenes.group([p.path for p in leaders]).tolist()
    prints = [photo.fingerprint for photo in leaders]
    numbers = np.unique(numbers, return_inverse=True)[1]
    numbers = duplicates.components(len(leaders), numbers[fingerprints.pairs(prints, prints)])[numbers].tolist()
    for group, scene in zip(copies, numbers, strict=True):
        for photo in group:
            photo.scene = scene


def assign(data: Dataset, given: Sequence[Path] = (), seed: int = 0, earlier: Path | None = None) -> None:
    """Set each photo's `split`: from the user's CSVs, or else by scene, keeping what the `earlier` CSV says."""
    find_groups(data, given or ([earlier] if earlier else []))
    if given:
        split_files.apply(data, given)
        if leaked := leaks(data, "twin"):
            headline = f"{', '.join(map(str, given))}: copies of one photo are in different splits"
            raise UserError(listing(headline + ". Move them together, or leave out --split", leaked))
        if near := leaks(data, "scene"):
            say(f"Note: {len(near)} leaves seem to be in two splits, which flatters scores. `check` shows them")
    else:
        if kept := split_files.earlier(data, earlier) if earlier else {}:
            say(f"Note: {len(kept)} photos keep their splits from {earlier}. Delete it to split anew")
        elif len({photo.folder_split for photo in data.real} - {None}) > 1:
            say("Note: folders named like splits are pooled and split anew. To keep a split, list it for --split")
        _make(data, seed, kept)
    for photo in data.photos:
        if photo.generator:
            photo.split = "train"
        elif photo.proposal and photo.split != "train":
            photo.boxes = None  # A detector's guesses are never the truth that a detector is scored against.
    provenance.check(data.photos)


def leaks(data: Dataset, by: str, side: Callable[[Photo], str | None] = lambda photo: photo.split) -> list[str]:
    """A line for each group of the kind `by` that straddles splits."""
    groups = members([photo for photo in data.real if side(photo)], by)
    straddling = [group for group in groups if len(set(map(side, group))) > 1]
    return [", ".join(f"{photo.name} ({side(photo)})" for photo in group) for group in straddling]


def deal(groups: Sequence[list[Photo]], shares: dict[str, float], seed: int, fixed: dict[int, str]) -> dict[int, str]:
    """A part for each scene, so that each class's labelled photos follow `shares`. `fixed` scenes stay put."""
    parts, share, dealt = list(shares), np.array(list(shares.values())), dict(fixed)
    strata = defaultdict(list)
    for group in groups:
        if subjects := [photo.image_class or "" for photo in group if photo.by_person]:
            order = files.digest([seed, min(photo.digest for photo in group)])
            strata[Counter(subjects).most_common(1)[0][0]].append((order, group[0].scene, len(subjects)))
        else:
            dealt.setdefault(group[0].scene, parts[0])

    owed = np.zeros(len(parts))  # Carried from class to class, so that rounding does not add up.
    for _, stratum in sorted(strata.items()):
        target = share * sum(size for _, _, size in stratum)
        owed, counts = owed + target, np.zeros(len(parts))
        # Fixed scenes first, then large ones, which would crowd a small part, then the rest at random.
        large = target.min() / 4
        stratum.sort(key=lambda entry: (entry[1] not in fixed, entry[2] <= large, entry[0]))
        for _, scene, size in stratum:
            if scene in fixed:
                part = parts.index(fixed[scene])
            elif not counts[0]:
                part = 0  # Every class is trained on.
            elif size <= large and (fits := owed >= size).any():
                part = int(np.argmin(np.where(fits, counts / target, np.inf)))
            else:
                part = int(np.argmax(owed))
            dealt[scene] = parts[part]
            counts[part] += size
            owed[part] -= size
    return dealt


def _make(data: Dataset, seed: int, earlier: dict[Photo, str]) -> None:
    groups = members(data.real, "scene")
    before = {group[0].scene: {earlier[photo] for photo in group if photo in earlier} for group in groups}
    dealt = deal(groups, SHARES, seed, {scene: min(found) for scene, found in before.items() if found})
    for group in groups:
        # A new photo may show that two old scenes are one. The old photos stay; the new one would leak, so it waits.
        joins_two = len(before[group[0].scene]) > 1
        for photo in group:
            photo.split = earlier.get(photo, None if joins_two else dealt[photo.scene])
            if not photo.split:
                say(f"Note: {photo.path} resembles photos in two splits, so it is left out")
    if leaked := leaks(data, "twin"):
        raise UserError(
            listing("The earlier split.csv has copies in different splits. Delete it to split anew", leaked)
        )
