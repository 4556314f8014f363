"""A command replaces or deletes only what it wrote itself, and nobody has changed since.

Inside `writing` or `guarding`, every file that goes through `files.atomic` is checked and recorded. Each folder has a
ledger of what was written in it. A line is added before its file takes its place, so a kill leaves no file unrecorded.
"""

import json
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError, listing

LEDGER = ".riceleaf-written"


def _digest(path: Path) -> str:
    return files.digest_file(path)[:20]


class Ledger:
    """Lines of [file name, command, digest]. An empty digest says that the file was taken away."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / LEDGER
        self._versions: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._bytes_read = 0

    def versions(self) -> dict[str, set[tuple[str, str]]]:
        """Each (command, digest) that was written under a name, by this process or any other."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._bytes_read)
            whole_lines = file.read().rpartition(b"\n")[0]
            self._bytes_read += len(whole_lines)
            for line in whole_lines.splitlines():
                with suppress(ValueError, TypeError):  # A full disk may have cut it short.
                    name, command, digest = json.loads(line)
                    if digest:
                        self._versions[name].add((command, digest))
                    else:
                        self._versions.pop(name, None)
        return self._versions

    def add(self, name: str, command: str, digest: str) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(f"\n{json.dumps([name, command, digest])}\n".encode())
        except OSError as error:
            error.filename = str(self.path.with_name(name))
            raise


class Output:
    """The folder that `command` writes in, and any files of its own that lie elsewhere."""

    def __init__(self, folder: Path, command: str, elsewhere: Iterable[Path] = ()) -> None:
        self.folder = folder
        self.command = command
        self.elsewhere = list(elsewhere)
        self.earlier: Path | None = None  # Where files were set aside, once any were.
        self._root = folder.resolve()
        self._ledgers: dict[Path, Ledger] = {}
        self._lock = threading.RLock()

    def is_ours(self, path: Path) -> bool:
        """Whether this command wrote `path`, and nobody has changed it."""
        digests = {digest for command, digest in self._versions(path) if command == self.command}
        return bool(digests) and path.is_file() and _digest(path) in digests

    def is_changed(self, path: Path) -> bool:
        """Whether somebody has changed `path` since any command wrote it."""
        digests = {digest for _, digest in self._versions(path)}
        return bool(digests) and path.is_file() and _digest(path) not in digests

    def is_recorded(self, path: Path) -> bool:
        """Whether any command wrote `path`, whatever has become of it."""
        return bool(self._versions(path))

    def may_be_from_first_release(self, path: Path) -> bool:
        """It kept no ledger, so nobody knows whether its files were changed: they are set aside, never replaced."""
        if not path.is_file() or self._inside(path) is None or self.is_recorded(path):
            return False
        marks = (folder / folders.OUTPUT_MARK for folder in path.resolve().parents)
        nearest = next(filter(Path.exists, marks), None)
        return nearest is not None and files.holds(nearest, b"")

    def written(self, nested_too: bool = False) -> list[Path]:
        """The files that this command wrote here, changed or not. `nested_too` looks in other output folders inside."""
        found = list(self.elsewhere)
        for place, subfolders, names in os.walk(self.folder):
            here = Path(place)
            if (
                here != self.folder
                and folders.OUTPUT_MARK in names
                and (here.name == folders.EARLIER or not nested_too)
            ):
                subfolders.clear()
            elif LEDGER in names:
                found += [here / name for name in names]
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        distinct = {path.resolve(): path for path in found if path.is_file() and self._wrote(path)}
        return sorted(distinct.values())

    def check(self, *paths: Path) -> None:
        """Refuse now, before the long work, if any of `paths` could not be replaced afterwards."""
        in_the_way = [path for path in paths if path.exists() and not self.is_ours(path)]
        self._refuse([path for path in in_the_way if not self.may_be_from_first_release(path)])

    def adopt(self, *paths: Path) -> None:
        """Take over files whose content proves them ours, such as the checkpoint that is being resumed."""
        for path in paths:
            if path.is_file() and not self.is_ours(path):
                self._record(path, _digest(path))

    def remove(self, *paths: Path) -> None:
        """Delete those of `paths` that are ours, and leave the others."""
        for path in filter(self.is_ours, paths):
            path.unlink()
            self._record(path, "")

    def set_aside(self, *paths: Path) -> None:
        """Move files, whoever changed them, to a new numbered folder in `earlier/`."""
        for path in filter(Path.is_file, paths):
            inside = self._inside(path) or Path(path.name)
            with self._lock:
                if self.earlier is None or (self.earlier / inside).exists():
                    self.earlier = folders.next_earlier(self.folder)
                (self.earlier / inside).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, self.earlier / inside)
            self._record(path, "")

    def keep_earlier_results(self) -> None:
        """Set aside all that this command wrote before. Labels that a person has corrected stay where they are."""
        self._refuse([path for path in self.elsewhere if self._is_foreign(path)])
        self.set_aside(*(path for path in self.written() if path.suffix != ".xml" or self.is_ours(path)))

    def covers(self, path: Path) -> bool:
        return self._inside(path) is not None or path.resolve() in map(Path.resolve, self.elsewhere)

    def admit(self, scratch: Path, path: Path) -> None:
        """Called by `files.atomic` just before `scratch` takes the place of `path`."""
        if any(part.startswith(".") for part in (self._inside(path) or Path()).parts):
            return  # Hidden files are our own bookkeeping.
        digest = _digest(scratch)
        if path.exists() and not self.is_ours(path):
            if path.is_file() and _digest(path) == digest:
                return
            self.check(path)
            self.set_aside(path)
        self._record(path, digest)

    def _inside(self, path: Path) -> Path | None:
        """`path` relative to the folder, whether links lead to that folder or out of it."""
        if path.is_relative_to(self.folder) and ".." not in (inside := path.relative_to(self.folder)).parts:
            return inside
        real = path.resolve()
        return real.relative_to(self._root) if real.is_relative_to(self._root) else None

    def _ledger(self, path: Path) -> Ledger:
        if path.parent not in self._ledgers:
            self._ledgers[path.parent] = Ledger(path.parent)
        return self._ledgers[path.parent]

    def _versions(self, path: Path) -> set[tuple[str, str]]:
        with self._lock:
            return set(self._ledger(path).versions().get(path.name, ()))

    def _record(self, path: Path, digest: str) -> None:
        with self._lock:
            self._ledger(path).add(path.name, self.command, digest)

    def _wrote(self, path: Path) -> bool:
        return any(command == self.command for command, _ in self._versions(path))

    def _is_foreign(self, path: Path) -> bool:
        return path.exists() and not self._wrote(path) and not self.may_be_from_first_release(path)

    def _refuse(self, paths: list[Path]) -> None:
        reasons = {True: "has changed since it was written", False: "is not this command's own"}
        lines = [f"{path}: {reasons[self._wrote(path)]}" for path in paths]
        advice = "Move or rename what you want to keep, or write somewhere else"
        if len(lines) == 1:
            raise UserError(f"{lines[0]}, and would be overwritten. {advice}")
        if lines:
            raise UserError(listing(f"{len(lines)} files would be overwritten. {advice}", lines))


@contextmanager
def guarding(folder: Path, command: str, elsewhere: Iterable[Path] = ()) -> Iterator[Output]:
    """Guard what is written in `folder`, which another process may hold. Of nested guards, the innermost counts."""
    output = Output(folder, command, elsewhere)
    files.guards.append(output)
    try:
        yield output
    finally:
        files.guards.remove(output)


@contextmanager
def writing(folder: Path, command: str, elsewhere: Iterable[Path] = (), is_data: bool = False) -> Iterator[Output]:
    """Hold `folder` for one job, and guard what is written in it."""
    with folders.held(folder, is_data), guarding(folder, command, elsewhere) as output:
        yield output
