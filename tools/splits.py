"""Train, validation and test: made or read so that no copy of a photo is on two sides."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tools import files, provenance, scenes, tables, twins
from tools.dataset import Dataset, Photo
from tools.errors import UserError, listing, suggest
from tools.pairing import fold
from tools.progress import say

FORMAT = 1
SHARES = {"train": 0.70, "val": 0.15, "test": 0.15}
FOLDS = 5
SPELLINGS = {name: name for name in SHARES} | {"training": "train", "testing": "test"}
SPELLINGS |= dict.fromkeys(["valid", "validation", "eval", "evaluation", "dev"], "val")


def real(data: Dataset) -> list[Photo]:
    return [photo for photo in data.photos if not photo.generator]


def members(photos: Sequence[Photo], by: str) -> list[list[Photo]]:
    """The photos in groups that share the attribute `by`."""
    groups = defaultdict(list)
    for photo in photos:
        groups[getattr(photo, by)].append(photo)
    return list(groups.values())


def find_groups(data: Dataset) -> None:
    """Set each real photo's `twin` and `scene`."""
    if not (photos := real(data)):
        return
    for photo, twin in zip(photos, twins.group([photo.thumbnail for photo in photos]), strict=True):
        photo.twin = int(twin)
    copies = members(photos, "twin")
    # In an order of their content, so that the approximate search gives the same scenes whatever the files' names.
    copies.sort(key=lambda group: min(photo.digest for photo in group))
    leaders = [min(group, key=lambda photo: photo.digest).path for group in copies]
    for group, scene in zip(copies, scenes.group(leaders), strict=True):
        for photo in group:
            photo.scene = int(scene)


def assign(data: Dataset, given: Sequence[Path] = (), seed: int = 0, earlier: Path | None = None) -> None:
    """Set each photo's `split`: from the user's CSVs, or else by scene, keeping what the `earlier` CSV says."""
    find_groups(data)
    if given:
        apply(data, given)
        if leaked := leaks(data, "twin"):
            headline = f"{', '.join(map(str, given))}: copies of one photo are in different splits"
            raise UserError(listing(headline + ". Move them together, or leave out --split", leaked))
        if near := leaks(data, "scene"):
            say(f"Note: {len(near)} leaves seem to be in two splits, which flatters scores. First: {near[0]}")
    else:
        _make(data, seed, _earlier(data, earlier) if earlier and earlier.exists() else {})
    for photo in data.photos:
        if photo.generator:
            photo.split = "train"
        elif photo.proposal and photo.split != "train":
            photo.boxes = None  # A detector's guesses are never the truth that a detector is scored against.
    provenance.check(data.photos)


def leaks(data: Dataset, by: str) -> list[str]:
    """A line for each group of the kind `by` that straddles splits."""
    groups = members([photo for photo in real(data) if photo.split], by)
    straddling = [group for group in groups if len({photo.split for photo in group}) > 1]
    return [", ".join(f"{photo.name} ({photo.split})" for photo in group) for group in straddling]


def deal(groups: Sequence[list[Photo]], shares: dict[str, float], seed: int, fixed: dict[int, str]) -> dict[int, str]:
    """A part for each scene, so that each class's labelled photos follow `shares`. `fixed` scenes stay put."""
    parts, share, dealt = list(shares), np.array(list(shares.values())), dict(fixed)
    strata = defaultdict(list)
    for group in groups:
        if subjects := [photo.subject or "" for photo in group if photo.boxes is not None and not photo.proposal]:
            order = files.digest([seed, min(photo.digest for photo in group)])
            strata[Counter(subjects).most_common(1)[0][0]].append((order, group[0].scene, len(subjects)))
        else:
            dealt.setdefault(group[0].scene, parts[0])

    owed = np.zeros(len(parts))  # Carried from class to class, so that rounding does not add up.
    for _, stratum in sorted(strata.items()):
        target = share * sum(size for _, _, size in stratum)
        owed, counts = owed + target, np.zeros(len(parts))
        # Fixed scenes first, then those too large to fit in later, then the rest at random.
        stratum.sort(key=lambda entry: (entry[1] not in fixed, entry[2] <= target.min() / 4, entry[0]))
        for _, scene, size in stratum:
            if scene in fixed:
                part = parts.index(fixed[scene])
            elif not counts[0]:
                part = 0  # Every class is trained on.
            elif (fits := owed >= size).any():
                part = int(np.argmin(np.where(fits, counts / target, np.inf)))
            else:
                part = int(np.argmax(owed))
            dealt[scene] = parts[part]
            counts[part] += size
            owed[part] -= size
    return dealt


def _make(data: Dataset, seed: int, earlier: dict[Photo, str]) -> None:
    groups = members(real(data), "scene")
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


def _earlier(data: Dataset, path: Path) -> dict[Photo, str]:
    """Photos keep their split when they are renamed (same content) or edited (same name)."""
    rows = [(row, _split_name(path, line, row)) for line, row in _rows(path) if row["split"]]
    by_content = {row.get("sha256"): split for row, split in rows}
    by_name = {(row.get("folder", ""), row["file"]): split for row, split in rows}
    found = {p: by_content.get(p.digest) or by_name.get((_folder(data, p.root), p.name)) for p in real(data)}
    return {photo: split for photo, split in found.items() if split}


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    rows = tables.read_csv(path, ["file", "split"])
    files.check_format(
        path, max((int(r["format"]) for _, r in rows if r.get("format", "").isdecimal()), default=0), FORMAT
    )
    return rows


def _split_name(path: Path, line: int, row: dict[str, str]) -> str:
    if (name := row["split"].lower()) not in SPELLINGS:
        raise UserError(
            f"{path}, line {line}: the split {row['split']!r} is not train, val or test.{suggest(name, SHARES)}"
        )
    return SPELLINGS[name]


def _real_roots(data: Dataset) -> list[Path]:
    return list(dict.fromkeys(photo.root for photo in real(data)))


def _folder(data: Dataset, root: Path) -> str:
    """The shortest end of a DATA folder's path that tells it from the others; nothing when it is alone."""
    others = [other.resolve().parts for other in _real_roots(data) if other != root]
    parts = root.resolve().parts
    length = next(n for n in range(1, len(parts) + 1) if all(other[-n:] != parts[-n:] for other in others))
    return "/".join(parts[-length:]) if others else ""


def apply(data: Dataset, given: Sequence[Path]) -> None:
    """Take splits from one CSV per DATA folder, or from one CSV whose `folder` column names them."""
    roots = data.roots if len(given) == len(data.roots) else _real_roots(data)
    named = {_folder(data, root): root for root in _real_roots(data)}
    exact = {(photo.root, photo.name): photo for photo in data.photos}
    loose = {(photo.root, fold(photo.name)): photo for photo in data.photos}
    problems = []
    for index, path in enumerate(given):
        for line, row in _rows(path):
            if not row["split"]:
                continue
            root = named.get(row["folder"]) if row.get("folder") else None
            if root is None and row.get("folder") and "sha256" in row:
                if not any(r.resolve().as_posix().endswith(f"/{row['folder']}") for r in roots):
                    continue  # Our own CSV, written for more folders than are given now.
                root = next(r for r in roots if r.resolve().as_posix().endswith(f"/{row['folder']}"))
            if root is None and len(given) != len(roots):
                raise UserError(f"{path}: give one --split per DATA folder ({len(roots)}), in the same order")
            root, split = root or roots[index], _split_name(path, line, row)
            name = row["file"].replace("\\", "/").removeprefix("./")
            photo, where = exact.get((root, name)) or loose.get((root, fold(name))), f"{path}, line {line}"
            if photo is None:
                if not (root / name).is_file():  # Otherwise it is a bad file that the user chose to skip.
                    problems.append(f"{where}: {name or 'the empty name'} is not a photo in {root}")
            elif photo.generator and split != "train":
                problems.append(f"{where}: {name} is synthetic, so it can only be in train")
            elif photo.split not in (None, split):
                problems.append(f"{where}: {name} is in both {photo.split} and {split}")
            else:
                photo.split = split
    if problems:
        raise UserError(listing("The split does not fit the photos", problems))
    if unlisted := [photo for photo in real(data) if not photo.split]:
        say(f"Note: photos that the split does not list are left out ({len(unlisted)}×, first {unlisted[0].path})")


def write(data: Dataset, path: Path, seed: int = 0) -> None:
    photos = [photo for photo in real(data) if photo.split]
    folds = deal(members(photos, "scene"), {str(k): 1 / FOLDS for k in range(FOLDS)}, seed, {})
    folders = {root: _folder(data, root) for root in _real_roots(data)}
    columns = ["file", "split", "fold", "twin_group", "scene_group", "folder", "class", "sha256", "format"]
    rows = [
        [p.name, p.split, folds[p.scene], p.twin, p.scene, folders[p.root], p.subject, p.digest, FORMAT] for p in photos
    ]
    tables.write_csv(path, columns, rows)
