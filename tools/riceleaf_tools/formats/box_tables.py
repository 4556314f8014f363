"""Tables with a row for each box or photo: the Object Detection API tutorials', makesense's and Roboflow's."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from riceleaf_tools.formats import shapes, yolo
from riceleaf_tools.formats.labels import Draft, Labels, frame_of, number
from riceleaf_tools.util import files, tables
from riceleaf_tools.util.errors import UserError

Rows = list[tuple[int, dict[str, str]]]
CORNERS = ("xmin", "ymin", "xmax", "ymax")
CORNER_AND_SIZE = ("bbox_x", "bbox_y", "bbox_width", "bbox_height")
BOX_COLUMNS = (CORNERS, ("x_min", "y_min", "x_max", "y_max"), CORNER_AND_SIZE)
FILE_COLUMNS = ("filename", "file_name", "file", "image_name", "image", "image_path", "path", "image_id")
CLASS_COLUMNS = ("class", "label", "label_name", "class_name", "category", "name")
SCORE_COLUMNS = {"score", "confidence"}
# The tables that have no header, by their first row.
WITHOUT_HEADER = {
    r"[^,]+\.\w+(,-?[\d.]*){4},[^,]*": ("filename", *CORNERS, "class"),  # RetinaNet
    r"[^,]*(,-?\d+){4},[^,]+\.\w+,\d+,\d+": ("class", *CORNER_AND_SIZE, "filename", "width", "height"),  # makesense
}


def read(path: Path, start: str) -> list[Labels] | None:
    """`start` is how the file begins, in lower case. None for any other table, a model's detections among them."""
    words = set(re.findall(r"\w+", start))
    for columns in BOX_COLUMNS:
        if words.issuperset(columns):
            rows = tables.read_csv(path, columns)
            return None if rows and SCORE_COLUMNS & rows[0][1].keys() else _from_rows(rows, columns, path)
    for pattern, header in WITHOUT_HEADER.items():
        if re.fullmatch(pattern, start.strip().partition("\n")[0].strip()):
            lines = enumerate(csv.reader(files.read_text(path).splitlines()), 1)
            rows = [(line, dict(zip(header, map(str.strip, cells), strict=True))) for line, cells in lines if cells]
            return _from_rows(rows, header[1:5], path)
    return None


def _column(row: dict[str, str], names: Sequence[str], path: Path) -> str:
    for name in names:
        if name in row:
            return row[name]
    raise UserError(f"{path}: a table of boxes needs a column named {names[0]}")


def _from_rows(rows: Rows, box_columns: Sequence[str], path: Path) -> list[Labels]:
    """A row with only a file name says that the photo has nothing to find."""
    drafts: dict[str, Draft] = {}
    for line, row in rows:
        where = f"{path}, line {line}"
        filename = _column(row, FILE_COLUMNS, path)
        name = _column(row, CLASS_COLUMNS, path)
        if not filename:
            raise UserError(f"{where}: names no photo")
        draft = drafts.setdefault(filename, Draft(path, filename))
        if not (name or any(row[column] for column in box_columns)):
            continue
        values = [number(row[column], f"{where}: {column}") for column in box_columns]
        corners = shapes.from_corner(*values) if box_columns == CORNER_AND_SIZE else values
        draft.add(name, corners)
        frame = frame_of(
            row.get("image_width") or row.get("width"), row.get("image_height") or row.get("height"), where
        )
        is_box_size = math.dist(frame, (corners[2] - corners[0], corners[3] - corners[1])) < 2 and max(corners[:2]) > 2
        if any(frame) and not is_box_size:
            draft.frame = frame
    return [draft.finish() for draft in drafts.values()]


def read_one_hot(path: Path) -> list[Labels]:
    """Roboflow's _classes.csv: a column of 0 and 1 for each class of photo."""
    header, *rows = filter(None, csv.reader(files.read_text(path).splitlines(), skipinitialspace=True))
    found = []
    for filename, *cells in rows:
        tags = [name.strip() for name, cell in zip(header[1:], cells, strict=True) if cell.strip() == "1"]
        if tags and tags != ["Unlabeled"]:
            found.append(Draft(path, filename, tags=tags).finish())
    return found


def read_keras(path: Path, find_classes: Callable[[Path], yolo.ClassList]) -> list[Labels]:
    """Roboflow's _annotations.txt: a line for each photo, with xmin,ymin,xmax,ymax,class for each box."""
    classes = find_classes(path.parent)
    found = []
    for line, text in enumerate(files.read_text(path).splitlines(), 1):
        filename, *boxes = re.split(r"\s+(?=(?:-?[\d.]+,){4}\d)", text.strip())
        if not filename:
            continue
        where = f"{path}, line {line}"
        draft = Draft(path, filename)
        for box in boxes:
            *corners, index = (number(word, f"{where}: a value") for word in box.split(",", 4))
            draft.add(classes.name(index, where), corners)
        found.append(draft.finish())
    return found
