"""Splits as CSV files: the user's own, and the `split.csv` that we write and later keep to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from riceleaf_tools.data.dataset import Dataset, Photo
from riceleaf_tools.data.layout import SPLIT_SPELLINGS
from riceleaf_tools.data.pairing import fold
from riceleaf_tools.util import files, ownership, tables
from riceleaf_tools.util.errors import UserError, listing, suggest
from riceleaf_tools.util.progress import say

FORMAT = 1
COLUMNS = ["file", "split", "fold", "twin_group", "scene_group", "folder", "class", "labelled", "sha256", "format"]


@dataclass(frozen=True)
class Row:
    line: int
    file: str
    split: str | None  # In our spelling. None leaves the photo out.
    fold: str
    # The rest is known only for a row of our own.
    is_ours: bool = False
    folder: str = ""
    digest: str = ""
    scene: int | None = None
    image_class: str = ""
    has_boxes: bool = False


@dataclass(frozen=True)
class Table:
    path: Path
    rows: list[Row]

    def scenes(self) -> dict[str, int]:
        """The scene of each photo's digest."""
        return {row.digest: row.scene for row in self.rows if row.scene is not None}


def read(path: Path) -> Table:
    return Table(path, [_row(path, line, cells) for line, cells in tables.read_csv(path, ["file", "split"])])


def read_ours(path: Path) -> Table:
    """The `split.csv` in an output folder, which has no rows if there is none yet."""
    table = read(path) if path.exists() else Table(path, [])
    if any(row.split and not row.is_ours for row in table.rows):
        raise UserError(f"{path}: is not riceleaf's and would be overwritten. Pass it as --split, or change --out")
    return table


def _row(path: Path, line: int, cells: dict[str, str]) -> Row:
    is_ours = cells.keys() >= set(COLUMNS) and cells["format"].isdecimal()
    if is_ours:
        files.check_format(path, int(cells["format"]), FORMAT)
    typed = cells["split"].lower()
    split = SPLIT_SPELLINGS.get(typed)
    if typed and not split:
        hint = suggest(typed, ["train", "val", "test"])
        raise UserError(f"{path}, line {line}: the split {cells['split']!r} is not train, val or test.{hint}")
    file = cells["file"].replace("\\", "/").removeprefix("./")
    if not is_ours:
        return Row(line, file, split, cells.get("fold", ""))
    return Row(
        line,
        file,
        split,
        cells["fold"],
        is_ours=True,
        folder=cells["folder"],
        digest=cells["sha256"],
        scene=int(cells["scene_group"]) if cells["scene_group"].isdecimal() else None,
        image_class=cells["class"],
        has_boxes=cells["labelled"] == "1",
    )


def _endings(root: Path) -> list[str]:
    """The ends of a folder's path, shortest first."""
    parts = root.resolve().parts
    return ["/".join(parts[-length:]) for length in range(1, len(parts) + 1)]


def _folder_names(data: Dataset) -> dict[Path, str]:
    """The shortest end of each DATA folder's path that tells it from the others; nothing when it is alone."""
    roots = list(dict.fromkeys(photo.root for photo in data.real))
    names = {}
    for root in roots:
        taken = {ending for other in roots if other != root for ending in _endings(other)}
        names[root] = next(ending for ending in _endings(root) if ending not in taken) if taken else ""
    return names


def apply(data: Dataset, given: Sequence[Path]) -> None:
    apply_tables(data, [read(path) for path in given])


def apply_tables(data: Dataset, given: Sequence[Table]) -> None:
    """Take splits from one CSV per DATA folder, or from one of ours, whose `folder` column names them."""
    roots = data.roots if len(given) == len(data.roots) else list(_folder_names(data))
    exact = {(photo.root, photo.name): photo for photo in data.photos}
    loose = {(root, fold(name)): photo for (root, name), photo in exact.items()}
    problems = []
    for index, table in enumerate(given):
        default = roots[index] if len(given) == len(roots) else None
        for root, row in _rows_with_folders(table, roots, default):
            photo = exact.get((root, row.file)) or loose.get((root, fold(row.file)))
            if problem := _misfit(row, root, photo):
                problems.append(f"{table.path}, line {row.line}: {problem}")
            elif photo:
                photo.split = row.split
                photo.fold = row.fold
    if problems:
        raise UserError(listing("The split does not fit the photos", problems))
    if unlisted := [photo for photo in data.real if not photo.split]:
        if len(unlisted) == len(data.real):
            raise UserError(f"{given[0].path}: lists none of the photos in {roots[0]}")
        say(f"Note: photos that the split does not list are left out ({len(unlisted)}×, first {unlisted[0].path})")


def _rows_with_folders(table: Table, roots: Sequence[Path], default: Path | None) -> list[tuple[Path, Row]]:
    """Each row that has a split, with its DATA folder. A table may be for more folders than are given now."""
    by_ending = {ending: root for root in roots for ending in _endings(root)}
    rows = [row for row in table.rows if row.split]
    if default is None and not all(row.folder for row in rows):
        raise UserError(f"{table.path}: give one --split per DATA folder ({len(roots)}), in the same order")
    located = [(by_ending.get(row.folder) if row.folder else default, row) for row in rows]
    return [(root, row) for root, row in located if root]


def _misfit(row: Row, root: Path, photo: Photo | None) -> str | None:
    if photo is None:
        is_skipped_bad_file = not Path(row.file).is_absolute() and (root / row.file).is_file()
        return None if is_skipped_bad_file else f"{row.file or 'the empty name'} is not a photo's path within {root}"
    if photo.generator and row.split != "train":
        return f"{row.file} is synthetic, so it can only be in train"
    if photo.split not in (None, row.split):
        return f"{row.file} is in both {photo.split} and {row.split}"
    return None


def earlier_splits(data: Dataset, table: Table) -> dict[Photo, str]:
    """Where an earlier `split.csv` put the photos, which may since have been renamed or edited."""
    rows = [row for row in table.rows if row.split]
    by_content = {row.digest: row for row in rows}
    by_name = {(row.folder, row.file): row for row in rows}
    folders = _folder_names(data)
    splits = {}
    for photo in data.real:
        named = by_name.get((folders[photo.root], photo.name))
        row = named if named and named.digest == photo.digest else by_content.get(photo.digest, named)
        if row and row.split and not _may_move(row, photo):
            splits[photo] = row.split
    return splits


def _may_move(row: Row, photo: Photo) -> bool:
    """A training photo that lacked labels may, or a folder that is labelled bit by bit would never get test photos."""
    return row.split == "train" and not row.has_boxes and (photo.by_person or not row.image_class)


def write(data: Dataset, path: Path, folds: dict[int, str]) -> None:
    """`folds` holds each scene's fold. A file that the user edited stays if it is complete, and else is set aside."""
    folders = _folder_names(data)
    with ownership.guarding(path.parent, "split") as output:
        if path.exists() and not output.is_ours(path):
            listed = {(row.folder, row.file, row.split) for row in read_ours(path).rows if row.split}
            if listed == {(folders[photo.root], photo.name, photo.split) for photo in data.real if photo.split}:
                return
            output.set_aside(path)
            say(f"Note: {path} is written anew. The old one is in {output.earlier}")
        tables.write_csv(path, COLUMNS, (_cells(photo, folders[photo.root], folds) for photo in data.real))


def _cells(photo: Photo, folder: str, folds: dict[int, str]) -> list[object]:
    return [
        photo.name,
        photo.split,
        folds[photo.scene] if photo.split else None,
        photo.twin,
        photo.scene,
        folder,
        photo.image_class,
        int(photo.by_person),
        photo.digest,
        FORMAT,
    ]
