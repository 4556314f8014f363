"""Where each photo belongs in a trial: by its folders, and by the user's CSV."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from riceleaf_tools.data.pairing import fold
from riceleaf_tools.severity import dates
from riceleaf_tools.util import tables
from riceleaf_tools.util.errors import UserError, listing, suggest

COLUMNS = ("file", "plot", "date", "leaf", "pixels_per_mm")
MISSING = {"na", "n/a", "#n/a", "nan"}  # As R, Excel and pandas write an empty cell.


@dataclass(frozen=True)
class Placement:
    plot: str
    date: dates.Day | None = None
    leaf: str = ""  # The user's name for it, shared by its re-shoots.
    pixels_per_mm: float | None = None
    extras: dict[str, str] = field(default_factory=dict)  # The CSV's other columns, such as the treatment.
    is_listed: bool = False


def by_folders(folder: Path, name: str, pixels_per_mm: float | None = None) -> Placement:
    """The subfolder is the plot, less any date in its path. A photo without one is in the plot named as `folder`."""
    parts = [dates.in_name(part) for part in PurePosixPath(name).parent.parts]
    day = next((day for day, _ in reversed(parts) if day), None)
    plot = "/".join(rest for _, rest in parts if rest)
    return Placement(plot or folder.resolve().name, day, pixels_per_mm=pixels_per_mm)


def with_sheet(placements: Mapping[str, Placement], path: Path, date_order: str | None = None) -> dict[str, Placement]:
    """The CSV overrules the folders, except where a cell is empty."""
    rows = {line: _tidied(cells) for line, cells in tables.read_csv(path, ["file"])}
    _check_headings(path, rows.values())
    days = dates.of_column(path, {line: row["date"] for line, row in rows.items() if row.get("date")}, date_order)
    spellings = _spellings(placements)
    listed: dict[str, Placement] = {}
    problems = []
    for line, cells in rows.items():
        try:
            name = _photo(cells["file"], placements, spellings)
            placement = _overruled(placements[name], cells, days.get(line))
            if listed.setdefault(name, placement) != placement:
                raise UserError(f"{name} has an earlier row that says otherwise")
        except UserError as error:
            problems.append(f"{path}, line {line}: {error}")
    if problems:
        raise UserError(listing("The CSV of plots does not fit the photos", problems))
    placed = {**placements, **listed}
    if len({type(placement.date) for placement in placed.values() if placement.date is not None}) > 1:
        raise UserError(f"{path}: some photos have a date and others a number of days. Give all the same kind")
    return placed


def _tidied(cells: dict[str, str]) -> dict[str, str]:
    """Two plots never differ by their kind of space or accent alone. A plot may be named NA, but a date may not."""
    tidy = {}
    for heading, cell in cells.items():
        column = re.sub(r"[ .]", "_", heading)
        if column in COLUMNS[1:]:
            cell = " ".join(unicodedata.normalize("NFKC", cell).split())
            tidy[column] = "" if column != "plot" and cell.lower() in MISSING else cell
        elif heading:
            tidy[heading] = cell
    return tidy


def _check_headings(path: Path, rows: Iterable[dict[str, str]]) -> None:
    """A misspelt heading would pass for one of the user's own columns, and the plots would silently be wrong."""
    headings = next(iter(rows), None)
    if headings is None:
        raise UserError(f"{path}: has no rows below its header")
    for heading in headings.keys() - set(COLUMNS):
        plain = re.sub(r"[\W_]|(id|no|number|name|s)\W*$", "", heading)
        for column in set(COLUMNS) - headings.keys() - {"leaf"}:
            if plain == column.replace("_", "") or sorted(heading) == sorted(column):
                raise UserError(f"{path}: the column {heading!r} would not be used. Name it {column}")
    if len(headings) == 1:
        raise UserError(f"{path}: needs one of the columns {', '.join(COLUMNS[1:])} beside file")


def _spellings(names: Iterable[str]) -> dict[str, set[str]]:
    """The photos that each end of a path may mean, in any case, and with or without its extension."""
    spellings = defaultdict(set)
    for name in names:
        parts = fold(name).split("/")
        for start in range(len(parts)):
            ending = "/".join(parts[start:])
            spellings[ending].add(name)
            spellings[ending.rpartition(".")[0]].add(name)
    return spellings


def _photo(typed: str, names: Mapping[str, Placement], spellings: dict[str, set[str]]) -> str:
    typed = typed.replace("\\", "/").removeprefix("./")
    if typed in names:
        return typed
    found = spellings.get(fold(typed), set())
    parts = fold(typed).split("/")
    for ending in ("/".join(parts[start:]) for start in range(1, len(parts))):  # Its path may start above the folder.
        found = found or {name for name in spellings.get(ending, ()) if fold(name) == ending}
    if len(found) > 1:
        raise UserError(f"{typed} could be {' or '.join(sorted(found)[:3])}. Give its subfolder and extension")
    if not found:
        hint = suggest(typed, names) if len(names) <= 500 else ""
        raise UserError(f"{typed or 'the empty name'} is not one of the photos.{hint}")
    return next(iter(found))


def _overruled(placement: Placement, cells: dict[str, str], day: dates.Day | None) -> Placement:
    return replace(
        placement,
        plot=cells.get("plot") or placement.plot,
        date=placement.date if day is None else day,
        leaf=cells.get("leaf", ""),
        pixels_per_mm=_scale(cells["pixels_per_mm"]) if cells.get("pixels_per_mm") else placement.pixels_per_mm,
        extras={heading: cell for heading, cell in cells.items() if heading not in COLUMNS},
        is_listed=True,
    )


def _scale(text: str) -> float:
    """No photo has a thousand pixels to the millimetre, so a comma can only be a decimal one."""
    try:
        scale = float(text.replace(",", "."))
    except ValueError:
        scale = math.nan
    if not 0 < scale < math.inf:
        raise UserError(f"pixels_per_mm must be a number above 0, not {text!r}")
    return scale
