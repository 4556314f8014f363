"""The Object Detection API's `label_map.pbtxt`. Ids start at 1, and 0 is the background."""

from collections.abc import Sequence
from pathlib import Path

from google.protobuf import text_format

from riceleaf_tools.util import files, protos
from riceleaf_tools.util.errors import UserError

LabelMap = protos.message_class("LabelMap", {"item": [{"name": "", "id": 0, "display_name": ""}]})


def write(path: Path, classes: Sequence[str]) -> None:
    items = [{"name": name, "id": index} for index, name in enumerate(classes, 1)]
    files.write(path, text_format.MessageToString(LabelMap(item=items), as_utf8=True))


def read(path: Path) -> list[str]:
    items = protos.parse(files.read_text(path), LabelMap(), path).item
    items = sorted((item for item in items if item.id or item.name != "background"), key=lambda item: item.id)
    ids = [item.id for item in items]
    names = [item.name for item in items]
    if not ids or ids != list(range(1, len(ids) + 1)):
        raise UserError(f"{path}: ids must count up from 1 without gaps, but they are {ids}")
    if not all(names) or len(set(names)) < len(names):
        raise UserError(f"{path}: each item needs a name of its own, but they are {names}")
    return names
