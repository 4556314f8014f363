"""The files that `riceleaf detect` writes: where each goes, and what it holds."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.inference.result import BOX_COLUMNS, DIAGNOSIS_COLUMNS, PICTURE_SIDE, Result
from riceleaf_tools.util import files, folders, ownership, tables
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import drawing, images, video

NOT_FOR_RESULTS = images.SUFFIXES | video.SUFFIXES | {".xml", ".safetensors", ".onnx", ".tflite"}
MAP_SIDE = 640
QUALITY = 88
LONGEST_NAME = 255 - len(".boxes.jpg")  # In bytes.


@dataclass(frozen=True)
class Outputs:
    folder: Path
    boxes: Path
    diagnoses: Path
    json: Path | None = None
    pictures: bool = True
    voc: bool = False
    maps: bool = False

    @property
    def tables(self) -> list[Path]:
        return [path for path in (self.boxes, self.diagnoses, self.json) if path]

    @property
    def has_file_for_each(self) -> bool:
        return self.pictures or self.voc

    @property
    def uses_folder(self) -> bool:
        return self.has_file_for_each or any(path.parent == self.folder for path in self.tables)

    def check(self, given: Sequence[Path], sources: Mapping[str, Path]) -> None:
        """Refuse, before any work, to write where it would do harm."""
        if self.maps and not self.pictures:
            raise UserError("--activation-maps draws pictures, so it cannot go with --no-pictures")
        for flag, path in (("csv", self.boxes), ("diagnoses", self.diagnoses), ("json", self.json)):
            if path:
                _check_table(flag, path)
        if len({path.resolve() for path in self.tables}) < len(self.tables):
            raise UserError("--csv, --diagnoses and --json each need a file of their own")
        if not self.has_file_for_each:
            return
        folders.check_output(self.folder, [path for path in given if path.is_dir()])
        pairs = {(os.path.dirname(name), path.parent) for name, path in sources.items() if images.is_photo(path)}  # noqa: PTH120
        for inside, beside in pairs:
            if (self.folder / _relative(inside)).resolve() == beside.resolve():
                raise UserError(f"{self.folder}: is among the photos in {beside}. Choose a new folder for --out")

    @contextlib.contextmanager
    def held(self) -> Iterator[ownership.Output]:
        hold = ownership.writing if self.uses_folder else ownership.guarding
        with hold(self.folder, "detect", elsewhere=self.tables) as output:
            yield output

    def make_room(self, output: ownership.Output) -> None:
        """Move the last run's results to `earlier/`. An empty file, such as `mktemp` makes, is nobody's work."""
        empty = [path for path in self.tables if path.is_file() and not path.stat().st_size]
        output.adopt(*empty)
        output.remove(*empty)
        if self.uses_folder:
            output.keep_earlier_results()
        else:
            written = set(output.written())
            output.check(*(path for path in self.tables if path not in written))
            output.set_aside(*self.tables)

    def places(self, names: Sequence[str]) -> dict[str, Path]:
        return {name: self.folder / place for name, place in relative_places(names).items()}

    def write_tables(self, results: Sequence[Result]) -> None:
        frame = ["frame"] if any(result.frame is not None for result in results) else []
        columns = ["file", *BOX_COLUMNS, *frame]
        rows = (
            row for result in results for row in result.box_rows() or [{"file": result.file, "frame": result.frame}]
        )
        tables.write_csv(self.boxes, columns, ([row.get(column) for column in columns] for row in rows))
        columns = [*DIAGNOSIS_COLUMNS, *frame]
        rows = (result.row() for result in results)
        tables.write_csv(self.diagnoses, columns, ([row.get(column) for column in columns] for row in rows))
        if self.json:
            files.write_json(self.json, [result.as_json() for result in results])


def relative_places(names: Sequence[str]) -> dict[str, Path]:
    """For each source, the path that its outputs start with. No two are alike, and none is too long."""
    places = {name: _relative(name) for name in names}
    uses = Counter(str(place).casefold() for place in places.values())
    for name, place in places.items():
        if uses[str(place).casefold()] > 1 or len(os.fsencode(place.name)) > LONGEST_NAME:
            start = os.fsencode(place.stem)[: LONGEST_NAME - 20].decode(errors="ignore")
            places[name] = place.with_name(f"{start}~{files.digest(name)[:8]}{place.suffix}")
    return places


def write_picture(place: Path, result: Result, pixels: np.ndarray) -> None:
    drawn = result.drawn_on(images.limit(pixels, PICTURE_SIDE))
    files.write(Path(f"{place}.boxes.jpg"), images.jpeg(drawn, QUALITY))


def write_maps(place: Path, detector: Predictor, pixels: np.ndarray) -> None:
    small = images.limit(pixels, MAP_SIDE)
    drawn = drawing.activations(small, detector.activation_maps(small), detector.header.classes)
    files.write(Path(f"{place}.maps.jpg"), images.jpeg(drawn, QUALITY))


def _check_table(flag: str, path: Path) -> None:
    kind, other = ("JSON", ".csv") if flag == "json" else ("CSV", ".json")
    if (path.exists() and not path.is_file()) or path.suffix.lower() in {other, *NOT_FOR_RESULTS}:
        raise UserError(f"{path}: --{flag} needs the name of a {kind} file")
    folders.check_writable(path)


def _relative(name: str) -> Path:
    """A path that stays inside the folder that it is joined to."""
    path = Path(name)
    return Path(*(part for part in path.parts if part not in ("..", path.anchor)))
