"""CSV files: read as spreadsheets save them, written so that spreadsheets run nothing."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]], encoding: str = "utf-8") -> None:
    with (
        files.atomic(path) as scratch,
        scratch.open("w", encoding=encoding, errors="backslashreplace", newline="") as out,
    ):
        csv.writer(out, lineterminator="\n").writerows(
            [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row]
            for row in itertools.chain([columns], rows)
        )


def read_csv(path: Path, columns: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """(line, cells by lower-case heading) for each row below the header, which is the first row with `columns`."""
    text = files.read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [_unguard(cell.strip()) for cell in row]) for row in reader]
        except csv.Error:
            continue
        lowered = [[cell.lower() for cell in row] for _, row in rows]
        header = next((row for row in lowered if set(columns) <= set(row)), None)
        if header is None:
            continue
        if twice := [name for name in columns if header.count(name) > 1]:
            raise UserError(f"{path}: two columns are named {twice[0]}")
        return [
            (line, dict(zip(header, row + [""] * len(header), strict=False)))
            for (line, row), lower in list(zip(rows, lowered, strict=True))[lowered.index(header) :]
            if any(row) and lower != header
        ]
    raise UserError(f"{path}: needs a header row with the columns {', '.join(columns)}")


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
