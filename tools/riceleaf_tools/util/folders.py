"""Folders: which files in one are data, and holding one for a job's output."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock

from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say

OUTPUT_MARK = ".riceleaf-output"  # A file that is empty where the first release made the folder.
MANIFEST = "manifest.csv"  # These two are in each set of generated images.
PROVENANCE = ".provenance"
UNFINISHED = ".riceleaf-unfinished"
EARLIER = "earlier"


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar"))


def walk(root: Path, unfinished_too: bool = False) -> list[Path]:
    """Files under `root`, in a fixed order, without hidden files, system litter and our own output folders."""
    files.check_link(root)
    if root.is_file() and is_archive(root):
        raise UserError(f"{root}: is an archive. Unpack it, and give the folder")
    if not root.is_dir():
        raise UserError(f"{root}: not a folder" if root.exists() else f"{root}: no such folder")

    def fail(error: OSError) -> None:
        raise error

    found = []
    visited = set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        here = Path(folder)
        ours = OUTPUT_MARK in names and here != root
        if ours and EARLIER not in (here.name, here.parent.name):
            say(f"Note: {here} is riceleaf's own output, so it is passed over. To read it, give it by itself")
        if (real := here.resolve()) in visited or ours:
            folders.clear()
            continue
        if UNFINISHED in names and not unfinished_too:
            raise UserError(
                f"{here}: the command that writes it has not finished. "
                f"Repeat that command, or delete {UNFINISHED} there to use the folder as it is"
            )
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        found += [here / name for name in sorted(names) if not name.startswith(".")]
    return found


def check_writable(path: Path) -> None:
    """For a folder, or a file to be, before the long work that will go there."""
    nearest = next(place for place in [path, *path.absolute().parents] if place.exists())
    if not os.access(folder := nearest if nearest.is_dir() else nearest.parent, os.W_OK):
        raise UserError(f"{folder}: is read-only, or you have no permission to write there")


def check_output(out: Path, sources: Sequence[Path]) -> None:
    """Refuse to write among the user's photos. A folder of our own inside DATA is fine, since it is never read back."""
    if out.is_file():
        raise UserError(f"{out}: is a file, but --out needs a folder")
    check_writable(out)
    ours = (out / OUTPUT_MARK).exists() or not out.is_dir() or not any(out.iterdir())
    for source in sources:
        if out.resolve() == source.resolve() or (out.resolve().is_relative_to(source.resolve()) and not ours):
            raise UserError(f"{out}: is among the photos in {source}. Choose a new folder for --out")


def _mark(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / OUTPUT_MARK).write_text("riceleaf made this folder, and does not read it as part of a larger one.\n")
    except OSError as error:
        error.filename = str(folder)
        raise


def next_earlier(folder: Path) -> Path:
    """A new folder for older results: `earlier/1`, then `earlier/2`. They are never read back as data."""
    earlier = folder / EARLIER
    if not earlier.exists():
        _mark(earlier)
    last = max((int(path.name) for path in earlier.iterdir() if path.name.isdecimal()), default=0)
    numbered = earlier / str(last + 1)
    _mark(numbered)
    return numbered


@contextmanager
def held(folder: Path, is_data: bool = False) -> Iterator[None]:
    """Hold `folder` for one job. A folder that we make is marked, so that it is never read back as data.

    A killed job's half-written files are deleted: in subfolders too, if the folder is ours or `is_data`.
    """
    check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        _mark(folder)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        raise UserError(f"{folder}: another job is writing here. Wait for it, or choose another folder") from None
    try:
        below = "**/" * (is_data or (folder / OUTPUT_MARK).exists())
        for litter in filter(Path.is_file, folder.glob(f"{below}{files.PARTIAL}{'[0-9a-f]' * 8}*")):
            litter.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


@contextmanager
def unfinished(folder: Path) -> Iterator[None]:
    """While a set of images is being written, and after any interruption, `walk` refuses to take it for the whole."""
    files.write(folder / UNFINISHED, "")
    yield
    (folder / UNFINISHED).unlink()
