"""YOLO labels: a class index, then a box, an outline or a pose, from 0 to 1 across the photo."""

import itertools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from riceleaf_tools.formats import shapes
from riceleaf_tools.formats.labels import MAX_BYTES, Draft, Labels, frame_of, number
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import Boxes

STUDIO_NOTES = "notes.json"  # Label Studio's class ids. Its classes.txt is in the order of its form instead.
TEXT_LISTS = ("classes.txt", "_classes.txt", "_darknet.labels")
SPARE_LIST = "labels.txt"  # makesense's. The name is too common to count beside another list.
YAML = (".yaml", ".yml")
LEVELS = 4  # The labels' folder and those above it.


@dataclass(frozen=True)
class ClassList:
    names: dict[int, str]
    is_pose: bool = False  # Whether points follow each box.
    lists_all: bool = False  # Label Studio and CVAT write an empty file for a photo that nobody has opened.

    def name(self, index: float, where: str) -> str:
        if index not in self.names:
            raise UserError(f"{where}: class {index:g} is not among the {len(self.names)} in the class list")
        return self.names[int(index)]


def is_class_list(path: Path) -> bool:
    """Or another file that describes a YOLO set as a whole."""
    return path.name.lower() in (*TEXT_LISTS, STUDIO_NOTES) or path.suffix.lower() in (*YAML, ".names", ".data")


def find_classes(folder: Path) -> ClassList:
    """From the nearest lists in or above a folder of labels."""
    places = [folder.resolve(), *folder.resolve().parents][:LEVELS]
    spare = ([place / SPARE_LIST] for place in places if (place / SPARE_LIST).is_file())
    nearest = next(filter(None, itertools.chain(map(_lists_in, places), spare)), None)
    if not nearest:
        raise UserError(
            f"{folder}: YOLO labels need a classes.txt or data.yaml, beside them or in a folder above. "
            "If your tool wrote none, type its classes into classes.txt, one on each line, in the tool's order"
        )
    names = _agreed(nearest)
    poses = (path for place in places for path in _yamls_with("kpt_shape", place))
    return ClassList(
        names,
        is_pose=any(path in nearest or read_classes(path) == names for path in poses),
        lists_all=any(path.name in (STUDIO_NOTES, "obj.names") for path in nearest),
    )


def _lists_in(folder: Path) -> list[Path]:
    texts = [path for path in map(folder.joinpath, TEXT_LISTS) if path.is_file()] + sorted(folder.glob("*.names"))
    notes = folder / STUDIO_NOTES
    if notes.is_file() and b'"categories"' in files.read_bytes(notes, MAX_BYTES):
        texts = [notes]
    yamls = _yamls_with("names", folder)
    usual = folder / "data.yaml"
    if usual in yamls or (usual.is_file() and not texts):
        yamls = [usual]
    return texts + yamls


def _yamls_with(key: str, folder: Path) -> list[Path]:
    pattern = re.compile(rf"(?m)^(\xef\xbb\xbf)?{key} *:".encode())
    readable = [path for path in sorted(folder.glob("*.y*ml")) if path.is_file() and os.access(path, os.R_OK)]
    return [path for path in readable if pattern.search(path.read_bytes())]


def _agreed(lists: Sequence[Path]) -> dict[int, str]:
    def letters(name: str) -> str:
        return re.sub(r"[\s_-]", "", name.casefold())

    stated: dict[int, tuple[str, Path]] = {}
    for path in lists:
        for index, name in read_classes(path).items():
            first, first_path = stated.setdefault(index, (name, path))
            if letters(first) != letters(name):
                raise UserError(
                    f"{first_path} calls class {index} {first}, but {path} calls it {name}. "
                    "Move away the list that the labels were not made with"
                )
    return {index: name for index, (name, _) in stated.items()}


def read_classes(path: Path) -> dict[int, str]:
    if path.name == STUDIO_NOTES:
        try:
            return {int(item["id"]): item["name"].strip() for item in files.read_json(path)["categories"]}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise UserError(f"{path}: each of its categories needs a whole number as its id, and a name") from None
    text = files.read_text(path)
    if path.suffix.lower() not in YAML:
        lines = [line.strip() for line in text.rstrip().splitlines()]
        if "" in lines:
            raise UserError(f"{path}, line {lines.index('') + 1}: is empty, so the later classes' numbers are unclear")
        return dict(enumerate(lines))
    try:
        return _numbered(yaml.load(text, yaml.BaseLoader)["names"])  # All stays text, so a class may be called "no".
    except yaml.YAMLError as error:
        raise UserError(f"{path}: broken YAML: {' '.join(str(error).split())}") from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise UserError(f"{path}: needs `names`, as a list of classes or a map from index to class") from None


def _numbered(names: Any) -> dict[int, str]:
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    return {int(index): name.strip() for index, name in pairs}


def read(path: Path, classes: ClassList) -> Labels:
    draft = Draft(path)
    for line, text in enumerate(files.read_text(path, MAX_BYTES).splitlines(), 1):
        if text.strip():
            _add(draft, text.split(), classes, f"{path}, line {line}")
    return draft.finish(relative=True, lists_all=classes.lists_all)


def _add(draft: Draft, row: Sequence[object], classes: ClassList, where: str) -> None:
    index, *values = (number(word, f"{where}: a value") for word in row)
    name = classes.name(index, where)
    if len(values) < 4:
        raise UserError(f"{where}: expected a class and 4 numbers, found {len(row)} values")
    if max(values[:4]) > 2:
        raise UserError(f"{where}: values must go from 0 to 1 across the photo, not pixels")
    if classes.is_pose or _has_visibility_flags(values[4:]):
        draft.add(name, shapes.from_centre(*values[:4]))
        return
    score = values.pop() if len(values) % 2 else 1  # A model adds it at the end.
    if len(values) == 4:
        draft.add(name, shapes.from_centre(*values), score)
    else:
        draft.add(name, shapes.within(shapes.around(values), (1, 1)), score, polygon=values)


def _has_visibility_flags(points: Sequence[float]) -> bool:
    """Label Studio's poses come without a data.yaml. No outline has a 2 in every third place."""
    flags = set(points[2::3])
    return len(points) % 3 == 0 and 2 in flags and flags <= {0, 1, 2}


def read_dota(path: Path) -> Labels:
    """Roboflow's "YOLOv5 Oriented Bounding Boxes": four corners in pixels, the class's name, and a difficult flag."""
    draft = Draft(path)
    for line, text in enumerate(files.read_text(path, MAX_BYTES).splitlines(), 1):
        if not (words := text.split()):
            continue
        if len(words) < 10:
            raise UserError(f"{path}, line {line}: expected 8 numbers, a class and a flag, found {len(words)} values")
        corners = shapes.around([number(word, f"{path}, line {line}: a value") for word in words[:8]])
        draft.add(" ".join(words[8:-1]), corners, difficult=words[-1] == "1")
    return draft.finish()


def read_ndjson(path: Path) -> list[Labels]:
    """The Ultralytics platform's export: a line for the set, then a line for each photo."""
    header, *entries = (json.loads(line) for line in files.read_text(path).split("\n") if line.strip())
    classes = ClassList(_numbered(header["class_names"]), is_pose=header.get("task") == "pose")
    found = []
    for entry in entries:
        where = f"{path}: {entry['file']}"
        draft = Draft(path, entry["file"], frame_of(entry.get("width"), entry.get("height"), where))
        annotations = entry.get("annotations") or {}
        draft.tags += [classes.name(index, where) for index in annotations.get("classification", [])]
        # One object may be listed both as a box and as an outline.
        for row in next(filter(None, map(annotations.get, ("boxes", "bboxes", "segments", "obb", "pose"))), []):
            _add(draft, row, classes, where)
        found.append(draft.finish(relative=True, subset=entry.get("split") or "", lists_all=True))
    return found


def dumps(size: tuple[int, int], boxes: Boxes, classes: Sequence[str]) -> str:
    low, high = np.split(boxes.resized(size, (1, 1)).xyxy, 2, axis=1)
    rows = zip(boxes.names, np.concatenate([(low + high) / 2, high - low], 1).tolist(), strict=True)
    return "".join(f"{classes.index(name)} {' '.join(f'{value:.8f}' for value in row)}\n" for name, row in rows)
