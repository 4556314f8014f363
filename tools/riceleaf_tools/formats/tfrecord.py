"""TFRecord framing and `tf.train.Example`, without TensorFlow."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from riceleaf_tools.util import files, protos
from riceleaf_tools.util.errors import UserError

_LISTS = protos.OneOf(bytes_list={"value": [b""]}, float_list={"value": [np.float32(0)]}, int64_list={"value": [0]})
_Example = protos.message_class("Example", {"features": {"feature": [{"key": "", "value": _LISTS}]}})
Features = Mapping[str, tuple[str, Sequence[Any]]]  # Key to ("bytes", "float" or "int64", values).


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(data: bytes) -> list[bytes]:
    return [length := struct.pack("<Q", len(data)), _checksum(length), data, _checksum(data)]


def write(path: Path, examples: Iterable[Features]) -> None:
    with files.atomic(path, durable=True) as scratch, scratch.open("wb") as out:
        for features in examples:
            entries = [{"key": key, "value": {f"{kind}_list": {"value": v}}} for key, (kind, v) in features.items()]
            out.writelines(framed(_Example(features={"feature": entries}).SerializeToString()))


def read(path: Path, offset: int = 0) -> Iterator[tuple[int, dict[str, list[Any]]]]:
    """Each example from `offset` on, with the offset at which to find it again."""
    with path.open("rb") as file:
        file.seek(offset)
        while header := file.read(12):
            broken = UserError(f"{path}: damaged, cut short or not a TFRecord file, at byte {offset}")
            if header[8:] != _checksum(header[:8]):
                raise broken
            data = file.read(struct.unpack("<Q", header[:8])[0])
            if file.read(4) != _checksum(data):
                raise broken
            try:
                entries = _Example.FromString(data).features.feature
            except DecodeError:
                raise broken from None
            lists = {entry.key: protos.chosen(entry.value)[1] for entry in entries}
            yield offset, {key: list(values.value) for key, values in lists.items() if values is not None}
            offset = file.tell()
