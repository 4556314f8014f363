"""YOLO text labels: a class index, then the box's centre and size as shares of the photo."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from riceleaf_tools.formats.labels import MAX_BYTES, Labels, number
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import Boxes

CLASS_LISTS = ("classes.txt", "data.yaml", "obj.names", "classes.names")


def find_classes(folder: Path) -> dict[int, str]:
    """The nearest class list in or above a folder of labels."""
    for parent in [folder.resolve(), *folder.resolve().parents][:4]:
        other_yaml = (path for path in sorted(parent.glob("*.y*ml")) if re.search(b"(?m)^names:", path.read_bytes()))
        for path in itertools.chain(filter(Path.is_file, map(parent.joinpath, CLASS_LISTS)), other_yaml):
            return read_classes(path)
    raise UserError(f"{folder}: YOLO labels need a classes.txt or data.yaml, beside them or in a folder above")


def read_classes(path: Path) -> dict[int, str]:
    text = files.read_text(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        lines = [line.strip() for line in text.rstrip().splitlines()]
        if "" in lines:
            raise UserError(f"{path}, line {lines.index('') + 1}: is empty, so the later classes' numbers are unclear")
        return dict(enumerate(lines))
    try:
        names = yaml.load(text, yaml.BaseLoader)["names"]  # Every value stays text, so a class may be called "no".
        if isinstance(names, str):
            raise TypeError
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(index): name.strip() for index, name in pairs}
    except yaml.YAMLError as error:
        raise UserError(f"{path}: broken YAML: {' '.join(str(error).split())}") from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise UserError(f"{path}: needs `names`, as a list of classes or a map from index to class") from None


def read(path: Path, classes: dict[int, str]) -> Labels:
    corners, names = [], []
    for line, text in enumerate(files.read_text(path, MAX_BYTES).splitlines(), 1):
        if not (words := text.split()):
            continue
        where = f"{path}, line {line}"
        index, *values = (number(word, f"{where}: a value") for word in words)
        if index not in classes:
            raise UserError(f"{where}: class {index:g} is not among the {len(classes)} in the class list")
        if len(values) in (4, 5):  # A fifth value is a detector's score.
            x, y, width, height = values[:4]
            corners.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        elif len(values) >= 6 and len(values) % 2 == 0:  # An outline: take the box round it.
            corners.append([min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])])
        else:
            raise UserError(f"{where}: expected a class and 4 numbers, found {len(words)} values")
        if max(values[:4]) > 2:
            raise UserError(f"{where}: values must be shares of the photo, from 0 to 1, not pixels")
        names.append(classes[int(index)])
    return Labels(path, Boxes.of(corners, names), relative=True)


def dumps(size: tuple[int, int], boxes: Boxes, classes: Sequence[str]) -> str:
    low, high = np.split(boxes.resized(size, (1, 1)).xyxy, 2, axis=1)
    rows = zip(boxes.names, np.concatenate([(low + high) / 2, high - low], 1).tolist(), strict=True)
    return "".join(f"{classes.index(name)} {' '.join(f'{value:.8f}' for value in row)}\n" for name, row in rows)
