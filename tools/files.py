"""Reading what users saved, and storing things so that a crash loses nothing."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from tools.errors import UserError
from tools.progress import say

MAX_TEXT_BYTES = 256 << 20
OUTPUT_MARK = ".riceleaf-output"


def read_bytes(path: Path, limit: int) -> bytes:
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


def walk(root: Path) -> list[Path]:
    """Files under `root`, in a fixed order, without hidden files, system litter and our own output folders."""
    if not root.is_dir():
        raise UserError(f"{root}: not a folder" if root.exists() else f"{root}: no such folder")

    def fail(error: OSError) -> None:
        raise error

    found, visited = [], set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        here = Path(folder)
        if ours := OUTPUT_MARK in names and here != root:
            say(f"Note: {here} is riceleaf's own output, so it is passed over. To read it, give it by itself")
        if (real := here.resolve()) in visited or ours:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        found += [here / name for name in sorted(names) if not name.startswith(".")]
    return found


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    """Write atomically. An unchanged file keeps its time, so the workflow sees nothing stale."""
    data = content.encode() if isinstance(content, str) else content
    if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
        with atomic(path) as scratch:
            scratch.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write(path, json.dumps(value, indent=1))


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


@contextmanager
def output_folder(folder: Path) -> Iterator[None]:
    """Hold `folder` for one job. A folder that we make is marked, so that it is never read back as data."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARK).touch()
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        raise UserError(f"{folder}: another job is writing here. Wait for it, or choose another folder") from None
    try:
        yield
    finally:
        lock.release()
