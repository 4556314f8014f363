"""Which reader a file is for. A new label format is a module beside this one, and a row or a branch here."""

import csv
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from riceleaf_tools.formats import box_tables, coco, createml, cvat, label_studio, labelme, via, voc, yolo
from riceleaf_tools.formats.labels import Labels
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

JSON_FORMATS = {"COCO": coco, "LabelMe": labelme, "Label Studio": label_studio, "CreateML": createml, "VGG": via}
JSON_KEYS = (b'"images"', b'"shapes"', b'"annotations"', b'"annotation_id"', b'"regions"')  # One is in each of those.
START_BYTES = 4096  # Of a table, in which its header is looked for.


@dataclass(frozen=True)
class Sidecar:
    """A file that is named after the one photo that it labels. It may be bad, or no label file at all."""

    read: Callable[[], Labels]


@contextmanager
def _laid_out_as(name: str, path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{path}: an entry has no {error}") from None
    except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, RecursionError, csv.Error) as error:
        raise UserError(f"{path}: not laid out as {name} ({error})") from None


class Reader:
    """Reads the files of one set, and looks up each folder's YOLO classes once."""

    def __init__(self) -> None:
        self._classes = functools.cache(yolo.find_classes)

    def open(self, path: Path) -> Sidecar | list[Labels] | None:
        """A list where the file itself names its photos, and None where it holds no labels that we know."""
        match path.suffix.lower():
            case ".xml":
                return self._xml(path)
            case ".txt":
                return self._text(path)
            case ".json":
                return self._json(path)
            case ".csv" | ".tsv":
                return self._table(path)
            case ".ndjson" if "class_names" in _start(path):
                with _laid_out_as("Ultralytics NDJSON", path):
                    return yolo.read_ndjson(path)
        return None

    def _xml(self, path: Path) -> Sidecar | list[Labels]:
        root = voc.parse(path)
        if root.tag == cvat.ROOT:
            with _laid_out_as("CVAT XML", path):
                return cvat.read(root, path)
        labels = voc.from_tree(root, path)
        return Sidecar(lambda: labels)

    def _text(self, path: Path) -> Sidecar | list[Labels]:
        """Any text may be YOLO's, so it is read only once a photo of its name is found."""
        if path.name == "_annotations.txt":
            return box_tables.read_keras(path, self._classes)
        if "labeltxt" in (folder.name.lower() for folder in path.parents[:2]):
            return Sidecar(lambda: yolo.read_dota(path))
        return Sidecar(lambda: yolo.read(path, self._classes(path.parent)))

    def _json(self, path: Path) -> Sidecar | list[Labels] | None:
        content = files.read_bytes(path, files.MAX_TEXT_BYTES).replace(b"\0", b"")
        if not any(key in content for key in JSON_KEYS):
            return None
        document = files.read_json(path)
        for name, module in JSON_FORMATS.items():
            with _laid_out_as(name, path):
                if module.recognises(document):
                    found = module.read(document, path)
                    if not all(isinstance(labels.filename, str) for labels in found):
                        raise TypeError("a file name is not text")
                    return Sidecar(lambda: found[0]) if module is labelme else found  # noqa: B023
        return None

    def _table(self, path: Path) -> list[Labels] | None:
        start = _start(path)
        with _laid_out_as("a table of labels", path):
            if path.name == "_classes.csv":
                return box_tables.read_one_hot(path)
            if all(key in start for key in label_studio.FLAT_KEYS):
                return label_studio.read_csv(path)
            return box_tables.read(path, start)


def _start(path: Path) -> str:
    """The ASCII letters at the start of a file in any encoding, in lower case."""
    with path.open("rb") as file:
        return file.read(START_BYTES).replace(b"\0", b"").decode("ascii", "ignore").lower()
