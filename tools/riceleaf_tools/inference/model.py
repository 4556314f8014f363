"""A model as users meet it: photos in, results out. Detecting and then diagnosing is written here alone."""

import functools
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from riceleaf_tools.inference import inputs
from riceleaf_tools.inference.diagnosis import DIAGNOSED, NOT_RICE, Diagnosis
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.inference.result import PICTURE_SIDE, Result
from riceleaf_tools.metrics.diagnosis import FLOOR
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import ahead, in_threads
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes


class Classifier(Protocol):
    """Diagnoses a photo as a whole. Several threads may call it at once."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def trained_on(self) -> Sequence[str]: ...

    def diagnose(self, pixels: np.ndarray) -> Diagnosis: ...


class _Impression(NamedTuple):
    """What a photo says as a whole, which is slow to work out."""

    diagnosis: Diagnosis | None  # A classifier's.
    is_familiar: bool


_Viewed = tuple[images.Picture, _Impression]


@dataclass(frozen=True, repr=False)
class Model:
    """A detector, a classifier, or both. Without a classifier the boxes give the diagnosis."""

    detector: Predictor | None
    classifier: Classifier | None = None
    is_familiar: Callable[[np.ndarray], bool] | None = None  # For a detector alone.
    path: Path | None = None  # Where a user's model is stored.

    @functools.cached_property
    def classes(self) -> list[str]:
        """What a diagnosis or a box may name."""
        if self.classifier:
            return list(self.classifier.classes)
        return self.detector.header.classes if self.detector else []

    @property
    def min_score(self) -> float:
        """The detector's own threshold, which gave the best F1 on validation."""
        return self.detector.header.min_score if self.detector else 0.0

    @property
    def trained_on(self) -> list[str]:
        """The identities of the photos that either part learnt from."""
        by_detector = self.detector.header.trained_on if self.detector else []
        by_classifier = self.classifier.trained_on if self.classifier else []
        return sorted({*by_detector, *by_classifier})

    @property
    def validated_on(self) -> list[str]:
        return self.detector.header.validated_on if self.detector else []

    @property
    def side(self) -> int:
        """A photo need not be decoded any larger than this."""
        return self.detector.side if self.detector else PICTURE_SIDE // 2

    def __call__(
        self, photos: inputs.Photo | Iterable[inputs.Photo], min_score: float | None = None, tiled: bool = True
    ) -> Any:
        """A `Result` for a path, bytes, a PIL image or an RGB array. A list of those, or a folder, gives a list.

        `min_score` leaves out weaker boxes. If `tiled`, a large photo is also searched in tiles.
        """
        if min_score is not None and not 0 <= min_score <= 1:
            raise UserError(f"min_score must be from 0 to 1, not {min_score}")
        if isinstance(photos, io.IOBase):
            photos = photos.read()
        if isinstance(photos, inputs.Photo) and not _is_folder(photos):
            picture = inputs.picture(photos, self.side)
            [result] = self.stream([picture], min_score, tiled)
            return self._with_photo(result, _name(photos), photos)
        named = _listed(photos)
        pictures = in_threads("Detecting", lambda pair: inputs.picture(pair[1], self.side), named)
        results = self.stream(pictures, min_score, tiled)
        return [self._with_photo(result, *pair) for result, pair in zip(results, named, strict=True)]

    def _with_photo(self, result: Result, name: str | None, photo: inputs.Photo) -> Result:
        """A file is read again to be plotted, so that thousands of results fit in memory."""
        if isinstance(photo, str | os.PathLike):
            photo = Path(photo).absolute()
        return replace(result, file=name, read_pixels=functools.partial(_pixels, photo))

    def stream(
        self,
        pictures: Iterable[images.Picture],
        min_score: float | None = None,
        tiled: bool = True,
        times: Sequence[float] | None = None,
    ) -> Iterator[Result]:
        """A result for each picture, as it comes.

        For a video, `times` holds each frame's time in seconds, by when that frame comes. Every frame is searched for
        boxes, but only the first of each second is judged as a whole.
        """
        threshold = self.min_score if min_score is None else min_score
        viewed = self._photos(pictures) if times is None else self._frames(pictures, times)
        detector = self.detector
        if detector and self.classifier and times is not None:
            detector = detector.with_views(1)  # To keep up with a camera. The diagnosis does not rest on the boxes.
        for (picture, impression), found in self._searched(detector, viewed, threshold, tiled):
            diagnosis = self._judged(impression, found, threshold)
            candidates = Boxes.of() if diagnosis.reason == NOT_RICE else found
            boxes = self.shown(candidates, diagnosis, min_score)
            yield Result(diagnosis, boxes, candidates, picture.size, self.classes)

    def diagnose(self, pixels: np.ndarray) -> Diagnosis:
        """The answer without its boxes, which a classifier gives sooner."""
        if self.classifier:
            return self.classifier.diagnose(pixels)
        [result] = self.stream([inputs.picture(pixels, self.side)])
        return result.diagnosis

    def judge(self, pixels: np.ndarray, found: Boxes) -> Diagnosis:
        """The answer for a photo that has been searched already."""
        return self._judged(self._impression(pixels), found, self.min_score)

    def shown(self, found: Boxes, diagnosis: Diagnosis, min_score: float | None) -> Boxes:
        """The boxes that go with a diagnosis.

        On unfamiliar ground a classifier is right far more often than a detector. So unless the user sets `min_score`,
        a box that contradicts it must be halfway from the threshold to certainty, as a second disease would be.
        """
        if min_score is not None:
            return found[found.scores >= min_score]
        if self.classifier and diagnosis.answer == DIAGNOSED:
            needed = np.where(found.names == diagnosis.name, self.min_score, (1 + self.min_score) / 2)
            return found[found.scores >= needed]
        return found[found.scores >= self.min_score]

    def _searched(
        self, detector: Predictor | None, viewed: Iterator[_Viewed], min_score: float, tiled: bool
    ) -> Iterator[tuple[_Viewed, Boxes]]:
        if detector is None:
            yield from ((one, Boxes.of()) for one in viewed)
            return
        strangers = set(detector.header.classes) - set(self.classes)
        weakest = min(min_score, FLOOR)
        uncapped_from = max(min(min_score, self.min_score), FLOOR)
        while batch := list(itertools.islice(viewed, detector.batch)):
            pixels = [picture.pixels for picture, _ in batch]
            sizes = [picture.size for picture, _ in batch]
            found = detector.detect(pixels, sizes, weakest, tiled, uncapped_from)
            for one, boxes in zip(batch, found, strict=True):
                yield one, boxes[~np.isin(boxes.names, list(strangers))] if strangers else boxes

    def _impression(self, pixels: np.ndarray) -> _Impression:
        if self.classifier:
            return _Impression(self.classifier.diagnose(pixels), True)
        return _Impression(None, self.is_familiar is None or self.is_familiar(pixels))

    def _photos(self, pictures: Iterable[images.Picture]) -> Iterator[_Viewed]:
        """Two at a time, which keeps the cores busy while the last photo is searched and drawn."""
        return ahead(lambda picture: (picture, self._impression(picture.pixels)), pictures, workers=2, waiting=2)

    def _frames(self, pictures: Iterable[images.Picture], times: Sequence[float]) -> Iterator[_Viewed]:
        judged_at = None
        for index, picture in enumerate(pictures):
            second = int(times[index] - times[0])
            if second != judged_at:
                impression = self._impression(picture.pixels)
                judged_at = second
            yield picture, impression

    def _judged(self, impression: _Impression, found: Boxes, min_score: float) -> Diagnosis:
        if impression.diagnosis:
            return impression.diagnosis
        diagnosis = Diagnosis.from_boxes(found, min_score, self.detector.header.calibration if self.detector else None)
        return diagnosis if impression.is_familiar else diagnosis.unlike_training()

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.classes)}>"


def _is_folder(photo: Any) -> bool:
    return isinstance(photo, str | os.PathLike) and Path(photo).is_dir()


def _name(photo: inputs.Photo) -> str | None:
    return Path(photo).name if isinstance(photo, str | os.PathLike) else None


def _pixels(photo: inputs.Photo) -> np.ndarray:
    return inputs.picture(photo, PICTURE_SIDE // 2).pixels


def _listed(photos: Any) -> list[tuple[str | None, inputs.Photo]]:
    """Each photo with its name, in the order given. A folder stands for the photos in it."""
    if _is_folder(photos):
        return list(inputs.named_files([Path(photos)], images.is_photo, "photos").items())
    if not isinstance(photos, Iterable):
        return [(None, photos)]  # `inputs.picture` says what is wrong with it.
    listed: list[tuple[str | None, inputs.Photo]] = []
    for photo in photos:
        if _is_folder(photo):
            listed += [(path.as_posix(), path) for _, path in _listed(photo) if isinstance(path, Path)]
        elif isinstance(photo, str | os.PathLike):
            listed.append((Path(photo).as_posix(), photo))
        else:
            listed.append((None, photo.read() if isinstance(photo, io.IOBase) else photo))
    return listed
