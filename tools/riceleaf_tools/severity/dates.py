"""Dates as people write them in folder names and spreadsheets, and as cameras record them."""

import contextlib
import re
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

from PIL import ExifTags, Image

from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

Day = date | int  # A whole number counts days, as from transplanting.
IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_. ]?)(\d\d)\2(\d\d)(?!\d)")
TIME = re.compile(r"[T ,]+\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([AP]M|Z|UTC|[+-]\d\d:?\d\d)?$", re.IGNORECASE)
CLEAR = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
ORDERS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}


def ordinal(day: Day) -> int:
    return day if isinstance(day, int) else day.toordinal()


def in_name(name: str) -> tuple[date | None, str]:
    """The date in a folder's name, such as 2026-03-14 or 20260314, and the rest of the name."""
    if match := IN_NAME.search(name):
        with contextlib.suppress(ValueError):
            return date(int(match[1]), int(match[3]), int(match[4])), name.replace(match[0], "").strip("-_. ")
    return None, name


def from_camera(path: Path) -> date | None:
    with contextlib.suppress(*images.DAMAGE), Image.open(path) as image:
        taken = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        return datetime.strptime(str(taken)[:10], "%Y:%m:%d").date()
    return None


def _parsed(text: str, layouts: Sequence[str]) -> Day | None:
    if re.fullmatch(r"\d{1,3}", text):
        return int(text)
    words = " ".join(re.findall(r"[^\W_]+", TIME.sub("", text)))
    for layout in layouts:
        if layout == "%Y%m%d" and len(words) != 8:
            continue
        with contextlib.suppress(ValueError):
            return datetime.strptime(words, layout).date()
    return None


def of_column(path: Path, cells: dict[int, str], order: str | None = None) -> dict[int, Day]:
    """By line. Whether 03/04/2026 is in March or April must follow from the other cells, or from `order`."""
    readings = [
        {line: day for line, text in cells.items() if (day := _parsed(text, CLEAR + layouts)) is not None}
        for name, layouts in ORDERS.items()
        if order in (None, name)
    ]
    best = max(readings, key=len)
    for line, text in cells.items():
        if line not in best:
            raise UserError(f"{path}, line {line}: {text!r} is not a date, or not one like the rest. Write 2026-03-14")
        if any(len(other) == len(cells) and other[line] != best[line] for other in readings):
            advice = "Write dates as 2026-03-14, or give --date-order day-first or month-first"
            raise UserError(f"{path}, line {line}: {text!r} could be either of two dates. {advice}")
    return best
