"""`riceleaf detect`: boxes and a diagnosis for many photos, videos and cameras."""

import contextlib
import itertools
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from riceleaf.tasks import detection_outputs
from riceleaf.tasks.detection_outputs import Outputs
from riceleaf_tools.data import proposals
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.inference import inputs
from riceleaf_tools.inference.model import Model
from riceleaf_tools.inference.predictor import NO_GRADIENTS
from riceleaf_tools.inference.result import PICTURE_SIDE, Result
from riceleaf_tools.util.errors import UserError, explain
from riceleaf_tools.util.ownership import Output
from riceleaf_tools.util.progress import ahead, bar, in_threads, say
from riceleaf_tools.vision import images, video
from riceleaf_tools.vision.boxes import Boxes


def gather(paths: Sequence[Path]) -> dict[str, Path]:
    """Photos, videos and cameras by their name in the tables."""
    for path in paths:
        if not (path.exists() or path.is_symlink() or video.is_camera(path)):
            raise UserError(f"{path}: no such file or folder")
    return inputs.named_files(paths, lambda file: images.is_photo(file) or video.is_video(file), "photos or videos")


@dataclass(frozen=True)
class Clip:
    """A video or a camera that has been searched."""

    name: str
    results: list[Result]
    seconds: float


@dataclass
class Report:
    results: list[Result] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # One for each file that could not be read or written.
    earlier: Path | None = None  # Where the last run's results went.
    interrupted: bool = False


@dataclass
class Detection:
    """One run over many sources. Whatever ends it, the results so far are written."""

    model: Model
    outputs: Outputs
    min_score: float | None = None
    tiled: bool = True
    max_frames: int | None = None
    on_photo: Callable[[Result], None] | None = None  # Shows progress in place of a bar.

    def run(self, sources: dict[str, Path]) -> Report:
        if self.outputs.maps and not (self.model.detector and self.model.detector.has_gradients):
            raise UserError(NO_GRADIENTS)
        self._report = report = Report()
        self._places = self.outputs.places(list(sources))
        clips = {name: path for name, path in sources.items() if video.is_video(path) or video.is_camera(path)}
        with self.outputs.held() as self._output, _stop_requests() as self._stop:
            _refuse_own_results(self._output, sources)
            try:
                self._photos({name: path for name, path in sources.items() if name not in clips})
                for name, path in itertools.takewhile(self._goes_on, clips.items()):
                    self._clip(name, path)
            finally:
                if report.results:
                    self.outputs.write_tables(report.results)
            report.interrupted = self._stop.is_set()
            report.earlier = self._output.earlier
        return report

    def _goes_on(self, _: object) -> bool:
        return not self._stop.is_set()

    def _keep(self, result: Result) -> None:
        if not self._report.results:  # Not sooner, so that a run that finds nothing to read moves nothing.
            self.outputs.make_room(self._output)
        self._report.results.append(replace(result, candidates=Boxes.of()))

    def _photos(self, sources: dict[str, Path]) -> None:
        waiting = deque[tuple[str, images.Picture]]()

        def read(name: str) -> images.Picture | None:
            try:
                return images.read(sources[name], max(self.model.side, PICTURE_SIDE // 2))
            except (UserError, OSError) as error:
                self._report.problems.append(explain(error))
                return None

        def pictures() -> Iterator[images.Picture]:
            decoded = ahead(read, sources, 1, 2) if self.on_photo else in_threads("Detecting", read, list(sources))
            for name, picture in itertools.takewhile(self._goes_on, zip(sources, decoded, strict=True)):
                if picture:
                    waiting.append((name, picture))
                    yield picture

        xml_uses = Counter(self._places[name].with_suffix(".xml") for name in sources if self.outputs.voc)
        teacher = self._teacher() if xml_uses else ""
        for result in self.model.stream(pictures(), self.min_score, self.tiled):
            name, picture = waiting.popleft()
            result = replace(result, file=name)
            self._keep(result)
            if self.on_photo:
                self.on_photo(result)
            try:
                self._draw(self._places[name], result, picture.pixels)
                if self.outputs.voc:
                    self._propose(self._places[name].with_suffix(".xml"), sources[name], result, xml_uses, teacher)
            except UserError as error:
                self._report.problems.append(str(error))

    def _teacher(self) -> str:
        from riceleaf_tools.data import provenance  # Slow to import, and needed only for --voc.

        return provenance.record(self.outputs.folder, self.model.trained_on)

    def _draw(self, place: Path, result: Result, pixels: np.ndarray) -> None:
        if self.outputs.pictures:
            detection_outputs.write_picture(place, result, pixels)
        if self.outputs.maps and self.model.detector:
            detection_outputs.write_maps(place, self.model.detector, pixels)

    def _propose(self, xml: Path, photo: Path, result: Result, uses: Counter[Path], teacher: str) -> None:
        """Boxes on a photo that was not diagnosed are for a person to review, not for training."""
        if uses[xml] > 1:
            raise UserError(f"{xml}: would serve two photos, so it was not written")
        doubt = 1 - float(result.boxes.scores.max(initial=0))
        proposal = Proposal(doubt, result.diagnosis.reason is None, teacher)
        if not proposals.write(self._output, xml, photo, result.size, result.boxes, proposal):
            raise UserError(f"{xml}: is a person's, so it was not written")

    def _clip(self, name: str, path: Path) -> None:
        """A camera runs until Ctrl-C, which is its ordinary end."""
        try:
            source = video.source(path)
        except (UserError, OSError) as error:
            return self._report.problems.append(explain(error))
        if isinstance(source, video.Camera):
            say(f"Watching {name}. Ctrl-C ends it")
        first = len(self._report.results)
        started = time.monotonic()
        place = self.outputs.folder / source.name if isinstance(source, video.Camera) else self._places[name]
        try:
            video.record(Path(f"{place}.boxes.mp4"), source.rate, self._drawn_frames(name, source), source.times)
        except UserError as error:
            if not self._report.results:
                raise
            self._report.problems.append(str(error))
        if results := self._report.results[first:]:
            self._report.clips.append(Clip(name, results, time.monotonic() - started))
        if source.fault:
            self._report.problems.append(f"{path}: {source.fault}")
        if isinstance(source, video.Camera):
            self._stop.clear()
        return None

    def _drawn_frames(self, name: str, source: video.Source) -> Iterator[np.ndarray]:
        """Searches every frame, and yields none without pictures."""
        waiting = deque[np.ndarray]()

        def pictures() -> Iterator[images.Picture]:
            for pixels in itertools.takewhile(self._goes_on, itertools.islice(source.frames(), self.max_frames)):
                waiting.append(pixels)
                yield inputs.picture(pixels, self.model.side)

        results = self.model.stream(pictures(), self.min_score, self.tiled, source.times)
        with bar(name, total=self.max_frames or source.count or None, unit=" frames") as shown:
            for frame, result in enumerate(results):
                pixels = waiting.popleft()
                self._keep(replace(result, file=name, frame=frame))
                shown.set_postfix_str(str(result), refresh=False)
                shown.update()
                if self.outputs.pictures:
                    yield result.drawn_on(pixels)


def _refuse_own_results(output: Output, sources: dict[str, Path]) -> None:
    """They would be moved to `earlier/` while they are being read."""
    written = {path.absolute() for path in output.written()}
    if own := next((path for path in sources.values() if path.absolute() in written), None):
        raise UserError(f"{own}: is one of the results in {output.folder}. Choose a new folder for --out")


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that work ends between two photos. A second one ends it at once."""
    requested = threading.Event()

    def request(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    usual = signal.signal(signal.SIGINT, request)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGINT, usual)
