"""Reading what users saved, and storing things so that a crash loses nothing."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from riceleaf_tools.util.errors import UserError

MAX_TEXT_BYTES = 256 << 20
PARTIAL = ".partial-"  # Starts the name of what is still being written.


class Guard(Protocol):
    """Decides whether a file may be replaced. See `ownership`."""

    def covers(self, path: Path) -> bool: ...

    def admit(self, scratch: Path, path: Path) -> None: ...


guards: list[Guard] = []  # Shared by all threads, the innermost last.


def check_link(path: Path) -> None:
    if not path.exists() and path.is_symlink():
        raise UserError(f"{path}: is a link to {path.readlink()}, which is not there")


def read_bytes(path: Path, limit: int) -> bytes:
    check_link(path)
    if (size := path.stat().st_size) > limit:
        raise UserError(f"{path}: {size >> 20} MB is past the limit of {limit >> 20} MB")
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Unicode only: a short file does not show which legacy encoding it has, and a guess would garble names."""
    data = read_bytes(path, limit)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not Unicode text. Save it as UTF-8 (in Excel, as CSV UTF-8)") from None


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is whole. If `durable`, it survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        if guard := next((guard for guard in guards[::-1] if guard.covers(path)), None):
            guard.admit(scratch, path)
        scratch.replace(path)
    except BaseException as error:
        if isinstance(error, OSError) and (error.filename2 or error.filename) in (None, str(scratch), scratch):
            error.filename = str(path)
        with suppress(OSError):
            scratch.unlink()
        raise


def holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def write(path: Path, content: str | bytes, durable: bool = False) -> None:
    """Write atomically. An unchanged file keeps its time, so the workflow sees nothing stale."""
    if not holds(path, data := content.encode() if isinstance(content, str) else content):
        with atomic(path, durable) as scratch:
            scratch.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    """A long list goes on one line, since indenting needs the slow encoder."""
    write(path, json.dumps(value, indent=None if isinstance(value, list) and len(value) > 100 else 1))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: broken JSON: {error}") from None


def digest(value: Any) -> str:
    """SHA-256 of bytes, or of anything that JSON can hold."""
    return hashlib.sha256(value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise UserError(f"{path}: format {found} comes from a newer riceleaf; this one reads up to {known}")
