"""The slow part of a survey: each photo is diagnosed and measured once, and a journal remembers it."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from riceleaf.tasks import detection_outputs
from riceleaf_tools.data import fingerprints
from riceleaf_tools.inference.model import Model
from riceleaf_tools.severity import measuring, overlay, segmenter
from riceleaf_tools.severity.measuring import LESION_COLUMNS, Leaf, Measurement
from riceleaf_tools.severity.summaries import Observation
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError, explain
from riceleaf_tools.util.ownership import Output
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images

FORMAT = 1
JOURNAL = ".survey-journal"
QUALITY = 85


class Journal:
    """A first line that names the models, then a line for each photo. A line that a kill cut short is passed over."""

    def __init__(self, folder: Path, models: str) -> None:
        self.path = folder / JOURNAL
        self.header = json.dumps({"format": FORMAT, "models": models})

    def is_for_these_models(self) -> bool:
        if not self.path.exists():
            return False
        with self.path.open(encoding="ascii", errors="replace") as lines:
            return lines.readline().strip() == self.header

    def start(self) -> None:
        files.write(self.path, self.header)

    def read(self) -> dict[str, Observation]:
        known = {}
        with self.path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, TypeError, KeyError):
                    entry = json.loads(line)
                    for leaf in entry["leaves"]:
                        leaf["lesions"] = np.reshape(leaf["lesions"], (-1, len(LESION_COLUMNS)))
                    entry["leaves"] = [Leaf(**leaf) for leaf in entry["leaves"]]
                    known[entry["file"]] = Observation(**entry)
        return known

    def add(self, found: Observation) -> None:
        try:
            with self.path.open("a", encoding="ascii") as lines:
                lines.write("\n" + json.dumps(asdict(found), default=np.ndarray.tolist))
        except OSError as error:
            error.filename = str(self.path)
            raise


@dataclass(frozen=True)
class Pictures:
    """Where a photo's mask and overlay go."""

    mask: Path
    overlay: Path

    @staticmethod
    def for_each(names: list[str], out: Path) -> dict[str, "Pictures"]:
        return {
            name: Pictures(out / "masks" / f"{place}.png", out / "overlays" / f"{place}.jpg")
            for name, place in detection_outputs.relative_places(names).items()
        }


@dataclass(frozen=True)
class _Measured:
    digest: str
    picture: images.Picture
    found: Measurement
    mask: bytes
    overlay: bytes


class Observer:
    def __init__(self, model: Model, models: str, output: Output, pictures: Mapping[str, Pictures]) -> None:
        """`models` changes whenever the results might. Those of other models move to `earlier/`."""
        self.model = model
        self.output = output
        self.pictures = pictures
        self.segmenter = segmenter.Segmenter.load()
        self.journal = Journal(output.folder, models)
        if not self.journal.is_for_these_models():
            output.keep_earlier_results()
            self.journal.start()
        self.known = self.journal.read()
        self.problems: list[str] = []
        self.reused = 0

    def observe(self, paths: Mapping[str, Path]) -> Iterator[Observation]:
        """A photo that cannot be read is named in `problems`."""
        outcomes = in_threads("Surveying", lambda name: self._measured(name, paths[name]), list(paths))
        for name, outcome in zip(paths, outcomes, strict=True):
            if isinstance(outcome, str):
                self.problems.append(outcome)
            elif isinstance(outcome, Observation):
                self.reused += 1
                yield outcome
            else:
                yield self._kept(name, outcome)

    def _measured(self, name: str, path: Path) -> _Measured | Observation | str:
        try:
            data = files.read_bytes(path, images.MAX_BYTES)
            digest = files.digest(data)
            known = self.known.get(name)
            if known and known.digest == digest and all(map(Path.exists, vars(self.pictures[name]).values())):
                return known
            picture = images.decode(data, path, segmenter.SIDE)
        except (UserError, OSError) as error:
            return explain(error)
        found = measuring.measure(self.segmenter, picture.pixels, picture.size)
        drawn = images.jpeg(overlay.draw(picture.pixels, found), QUALITY)
        return _Measured(digest, picture, found, overlay.mask_png(found, picture.size), drawn)

    def _kept(self, name: str, measured: _Measured) -> Observation:
        """On the main thread, since not every kind of model may be shared."""
        diagnosis = self.model.diagnose(measured.picture.pixels)
        pictures = self.pictures[name]
        if name in self.known and self.known[name].digest != measured.digest:
            self.output.set_aside(*filter(self.output.is_recorded, (pictures.mask, pictures.overlay)))
        files.write(pictures.mask, measured.mask)
        files.write(pictures.overlay, measured.overlay)
        observation = Observation(
            file=name,
            digest=measured.digest,
            fingerprint=fingerprints.of_thumbnail(fingerprints.thumbnail(measured.picture)),
            answer=diagnosis.answer,
            name=diagnosis.name,
            confidence=diagnosis.confidence,
            leaves=measured.found.leaves,
            certainty=measured.found.certainty,
            reason=measured.found.reason,
        )
        self.journal.add(observation)
        return observation
