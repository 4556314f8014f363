"""`riceleaf detect`: boxes and a diagnosis for many photos, videos and cameras."""

import contextlib
import itertools
import signal
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from riceleaf_tools.data import provenance
from riceleaf_tools.formats import voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.metrics import diagnosis
from riceleaf_tools.metrics.diagnosis import NOTHING, Diagnosis
from riceleaf_tools.util import files, folders, tables
from riceleaf_tools.util.errors import UserError, explain, listing
from riceleaf_tools.util.progress import bar, in_threads
from riceleaf_tools.vision import drawing, images, video
from riceleaf_tools.vision.boxes import Boxes

NOT_FOR_RESULTS = images.SUFFIXES | video.SUFFIXES | {".xml", ".safetensors", ".onnx", ".tflite"}
PICTURE_SIDE = 1600
MAP_SIDE = 640
CHUNK = 8
NAMED_PHOTOS = 20  # With more, only totals are printed.


def gather(paths: Sequence[Path]) -> dict[str, Path]:
    """Sources by their name in the CSV: relative to the folder given, or the path as given where names would clash."""
    pairs = []
    for path in paths:
        if not path.exists() and video.camera_number(path) is None:
            raise UserError(f"{path}: no such file or folder")
        if not path.is_dir():
            pairs.append((path.name, path))
        elif inside := [file for file in folders.walk(path) if images.is_photo(file) or video.is_video(file)]:
            pairs += [(file.relative_to(path).as_posix(), file) for file in inside]
        else:
            raise UserError(f"{path}: no photos or videos found")
    uses = Counter(name for name, _ in set(pairs))
    return {name if uses[name] == 1 else path.as_posix(): path for name, path in pairs}


class Result(NamedTuple):
    file: str
    frame: int | None
    size: tuple[int, int]
    verdict: Diagnosis

    def as_json(self) -> dict[str, Any]:
        frame = {} if self.frame is None else {"frame": self.frame}
        return {"file": self.file, **frame, **self.verdict.as_json(self.size)}


@dataclass
class Job:
    model: Predictor
    out: Path
    table: Path
    min_score: float
    json: Path | None = None
    pictures: bool = True
    voc: bool = False
    maps: bool = False
    tiled: bool = True
    most_frames: int | None = None
    results: list[Result] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def run(self, named: dict[str, Path]) -> None:
        """Files that cannot be read are reported at the end, after the others' results are safe."""
        moving = {name: path for name, path in named.items() if video.is_video(path) or not path.exists()}
        with folders.held(self.out) if self.pictures or self.voc else contextlib.nullcontext():
            self._photos({name: path for name, path in named.items() if name not in moving})
            for name, path in moving.items():
                try:
                    self._video(name, video.Source(path))
                except UserError as error:
                    self.problems.append(str(error))
            if self.results:
                self._save(with_frames=bool(moving))
        if stills := [result for result in self.results if result.frame is None]:
            print(f"Photos by their best box, from a score of {self.min_score:g}: {_tally(stills)}")
        if self.results:
            print(f"Boxes are in {self.table}" + f", pictures in {self.out}" * self.pictures)
        if self.problems:
            raise UserError(listing(f"{len(self.problems)} file(s) failed", sorted(self.problems)))

    def _search(self, pictures: Any, sizes: Sequence[tuple[int, int]] = ()) -> Iterator[Diagnosis]:
        found = self.model.detect(pictures, sizes, min(self.min_score, diagnosis.FLOOR), self.tiled)
        return (self.model.diagnose(boxes, self.min_score) for boxes in found)

    def _place(self, name: str, ending: str) -> Path:
        inside = [part for part in Path(name).parts if part not in ("..", Path(name).anchor)]
        return self.out / f"{Path(*inside)}{ending}"

    def _photos(self, named: dict[str, Path]) -> None:
        def read(name: str) -> tuple[str, images.Picture] | None:
            try:
                return name, images.read(named[name], max(self.model.side, PICTURE_SIDE // 2))
            except (UserError, OSError) as error:
                self.problems.append(explain(error))
                return None

        readable = filter(None, in_threads("Detecting", read, list(named)))
        uses = Counter(self._place(name, "").with_suffix(".xml") for name in named)
        teacher = provenance.record(self.out, self.model.header.trained_on) if self.voc else ""
        while chunk := dict(itertools.islice(readable, CHUNK)):
            verdicts = self._search((p.pixels for p in chunk.values()), [p.size for p in chunk.values()])
            for (name, picture), verdict in zip(chunk.items(), verdicts, strict=True):
                self.results.append(Result(name, None, picture.size, verdict))
                if len(named) <= NAMED_PHOTOS:
                    tqdm.write(f"{name}: {verdict}")
                if self.pictures:
                    self._draw(name, picture, verdict.boxes)
                if self.voc:
                    self._label(named[name], self.results[-1], uses, teacher)

    def _label(self, photo: Path, result: Result, uses: Counter[Path], teacher: str) -> None:
        xml, boxes = self._place(result.file, "").with_suffix(".xml"), result.verdict.boxes
        if uses[xml] > 1 or voc.is_persons(xml):
            self.problems.append(f"{xml}: is a person's, or would serve two photos, so it was not written")
        elif len(boxes):
            files.write(xml, voc.dumps(photo, result.size, boxes, Proposal(1 - boxes.scores.max(), True, teacher)))
        else:
            xml.unlink(missing_ok=True)  # XML without boxes would declare the leaf healthy.

    def _draw(self, name: str, picture: images.Picture, boxes: Boxes) -> None:
        small, classes = images.limit(picture.pixels, PICTURE_SIDE), self.model.header.classes
        drawn = drawing.draw(small, boxes.resized(picture.size, images.size_of(small)), classes)
        files.write(self._place(name, ".boxes.jpg"), images.jpeg(drawn, 88))
        if self.maps:
            small = images.limit(small, MAP_SIDE)
            drawn = drawing.activations(small, self.model.activation_maps(small), classes)
            files.write(self._place(name, ".maps.jpg"), images.jpeg(drawn, 88))

    def _video(self, name: str, source: video.Source) -> None:
        """A camera runs until Ctrl-C, which ends it in good order."""
        first, started, stops = len(self.results), time.monotonic(), list[int]()
        waiting = deque[np.ndarray]()

        def frames() -> Iterator[np.ndarray]:
            for pixels in itertools.takewhile(lambda _: not stops, itertools.islice(source.frames(), self.most_frames)):
                waiting.append(pixels)
                yield pixels

        def drawn() -> Iterator[np.ndarray]:
            with bar(name, total=self.most_frames or source.count or None, unit=" frames") as shown:
                for number, verdict in enumerate(self._search(frames())):
                    pixels = waiting.popleft()
                    self.results.append(Result(name, number, images.size_of(pixels), verdict))
                    shown.set_postfix_str(str(verdict), refresh=False)
                    shown.update()
                    if self.pictures:
                        yield drawing.draw(pixels, verdict.boxes, self.model.header.classes)

        usual = signal.getsignal(signal.SIGINT)
        if source.camera is not None:
            tqdm.write(f"Watching {name}. Ctrl-C ends it")
            signal.signal(signal.SIGINT, lambda number, _: stops.append(number))
        try:
            video.record(self._place(name.replace(":", ""), ".boxes.mp4"), source.rate, drawn())
        finally:
            signal.signal(signal.SIGINT, usual)
        if mine := self.results[first:]:
            rate = len(mine) / (time.monotonic() - started)
            tqdm.write(f"{name}: {len(mine)} frames at {rate:.0f} a second: {_tally(mine)}")
        if len(mine) != self.most_frames and not stops:
            source.check_whole()

    def _save(self, with_frames: bool) -> None:
        columns = ["file", "class", "score", *voc.CORNERS] + ["frame"] * with_frames
        cells = (result | box for result in map(Result.as_json, self.results) for box in result["boxes"] or [{}])
        tables.write_csv(self.table, columns, ([row.get(column, "") for column in columns] for row in cells))
        if self.json:
            files.write_json(self.json, [result.as_json() for result in self.results])


def _tally(results: Sequence[Result]) -> str:
    counts = Counter(result.verdict.name or NOTHING for result in results)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
