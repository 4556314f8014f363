"""Splits as CSV files: the user's own, and the `split.csv` that we write and later keep to."""

from collections.abc import Sequence
from pathlib import Path

from riceleaf_tools.data.dataset import Dataset, Photo
from riceleaf_tools.data.layout import SPLIT_SPELLINGS
from riceleaf_tools.data.pairing import fold
from riceleaf_tools.util import files, tables
from riceleaf_tools.util.errors import UserError, listing, suggest
from riceleaf_tools.util.progress import say

FORMAT = 1
COLUMNS = ["file", "split", "fold", "twin_group", "scene_group", "folder", "class", "labelled", "sha256", "format"]


def _read(path: Path) -> list[tuple[str, dict[str, str]]]:
    """(where, cells) for each row that has a split, with the split in our spelling."""
    rows = []
    for line, row in tables.read_csv(path, ["file", "split"]):
        if _is_ours(row):
            files.check_format(path, int(row["format"]), FORMAT)
        if (name := row["split"].lower()) in SPLIT_SPELLINGS:
            rows.append((f"{path}, line {line}", row | {"split": SPLIT_SPELLINGS[name]}))
        elif name:
            hint = suggest(name, ["train", "val", "test"])
            raise UserError(f"{path}, line {line}: the split {row['split']!r} is not train, val or test.{hint}")
    return rows


def _is_ours(row: dict[str, str]) -> bool:
    return row.keys() >= set(COLUMNS) and row["format"].isdecimal()


def _folder_names(data: Dataset) -> dict[Path, str]:
    """The shortest end of each DATA folder's path that tells it from the others; nothing when it is alone."""
    paths = {root: root.resolve().parts for root in dict.fromkeys(photo.root for photo in data.real)}
    names = {}
    for root, parts in paths.items():
        others = [other for other in paths.values() if other != parts]
        length = next(n for n in range(1, len(parts) + 1) if all(other[-n:] != parts[-n:] for other in others))
        names[root] = "/".join(parts[-length:]) if others else ""
    return names


def apply(data: Dataset, given: Sequence[Path]) -> None:
    """Take splits from one CSV per DATA folder, or from one of ours, whose `folder` column names them."""
    roots = data.roots if len(given) == len(data.roots) else list(_folder_names(data))
    ends = {"/".join(parts[start:]): r for r in roots for parts in [r.resolve().parts] for start in range(len(parts))}
    exact = {(photo.root, photo.name): photo for photo in data.photos}
    loose = {(root, fold(name)): photo for (root, name), photo in exact.items()}
    problems = []
    for index, path in enumerate(given):
        for where, row in _read(path):
            if _is_ours(row) and row["folder"]:
                if not (root := ends.get(row["folder"])):
                    continue  # It was written for more folders than are given now.
            elif len(given) == len(roots):
                root = roots[index]
            else:
                raise UserError(f"{path}: give one --split per DATA folder ({len(roots)}), in the same order")
            name, split = row["file"].replace("\\", "/").removeprefix("./"), row["split"]
            if not (photo := exact.get((root, name)) or loose.get((root, fold(name)))):
                if Path(name).is_absolute() or not (root / name).is_file():  # Otherwise it is a skipped bad file.
                    problems.append(f"{where}: {name or 'the empty name'} is not a photo's path within {root}")
            elif photo.generator and split != "train":
                problems.append(f"{where}: {name} is synthetic, so it can only be in train")
            elif photo.split not in (None, split):
                problems.append(f"{where}: {name} is in both {photo.split} and {split}")
            else:
                photo.split, photo.fold = split, row.get("fold", "")
    if problems:
        raise UserError(listing("The split does not fit the photos", problems))
    if unlisted := [photo for photo in data.real if not photo.split]:
        if len(unlisted) == len(data.real):
            raise UserError(f"{given[0]}: lists none of the photos in {roots[0]}")
        say(f"Note: photos that the split does not list are left out ({len(unlisted)}×, first {unlisted[0].path})")


def earlier(data: Dataset, path: Path) -> dict[Photo, str]:
    """Where an earlier `split.csv` put the photos, which may since have been renamed or edited.

    A training photo that had no labels then is free to move: otherwise a folder that is labelled bit by bit would
    never get validation and test photos.
    """
    rows = [row for _, row in _read_ours(path) if row["labelled"] == "1" or row["split"] != "train"]
    by_content = {row["sha256"]: row["split"] for row in rows}
    by_name, folders = {(row["folder"], row["file"]): row["split"] for row in rows}, _folder_names(data)
    found = {p: by_content.get(p.digest) or by_name.get((folders[p.root], p.name)) for p in data.real}
    return {photo: split for photo, split in found.items() if split}


def scenes(path: Path) -> dict[str, int]:
    """The scene of each photo's digest, if `path` is a split of ours."""
    rows = [row for _, row in _read(path)] if path.exists() else []
    return {row["sha256"]: int(row["scene_group"]) for row in rows if _is_ours(row) and row["scene_group"].isdecimal()}


def _read_ours(path: Path) -> list[tuple[str, dict[str, str]]]:
    rows = _read(path) if path.exists() else []
    if not all(_is_ours(row) for _, row in rows):
        raise UserError(f"{path}: is not riceleaf's and would be overwritten. Pass it as --split, or change --out")
    return rows


def write(data: Dataset, path: Path, folds: dict[int, str]) -> None:
    """`folds` holds each scene's fold."""
    _read_ours(path)
    folders = _folder_names(data)
    rows = [
        [
            p.name,
            p.split,
            folds[p.scene],
            p.twin,
            p.scene,
            folders[p.root],
            p.image_class,
            int(p.by_person),
            p.digest,
            FORMAT,
        ]
        for p in data.real
        if p.split
    ]
    tables.write_csv(path, COLUMNS, rows)
