"""What a model says of one photo, as an object, a picture, JSON and rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from riceleaf_tools.inference.diagnosis import Diagnosis
from riceleaf_tools.vision import drawing, images
from riceleaf_tools.vision.boxes import Boxes

PICTURE_SIDE = 1600
BOX_COLUMNS = ("class", "score", "xmin", "ymin", "xmax", "ymax")
DIAGNOSIS_COLUMNS = ("file", "answer", "class", "confidence", "likeliest", "boxes", "reason")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    diagnosis: Diagnosis
    boxes: Boxes  # In the upright photo's pixels, best first.
    candidates: Boxes  # Those, and weaker ones down to `FLOOR`.
    size: tuple[int, int]  # The upright photo's width and height.
    classes: Sequence[str]  # The model's, whose order gives their colours.
    file: str | None = None
    frame: int | None = None  # Of a video, from 0.
    read_pixels: Callable[[], np.ndarray] | None = None  # For `plot`. They may be fewer than `size`.

    @property
    def answer(self) -> str:
        """`diagnosed`, `unsure` or `unfamiliar`."""
        return self.diagnosis.answer

    @property
    def name(self) -> str | None:
        """The likeliest class, also when unsure."""
        return self.diagnosis.name

    @property
    def confidence(self) -> float | None:
        return self.diagnosis.confidence

    @property
    def likeliest(self) -> dict[str, float]:
        return self.diagnosis.likeliest

    @property
    def advice(self) -> str | None:
        """What to do about a photo that was not diagnosed."""
        return self.diagnosis.advice

    @property
    def counts(self) -> dict[str, int]:
        """Boxes by class, the commonest first."""
        return dict(Counter(self.boxes.names).most_common())

    def drawn_on(self, pixels: np.ndarray) -> np.ndarray:
        """The photo's pixels, at any scale, with the boxes and the diagnosis."""
        boxes = self.boxes.resized(self.size, images.size_of(pixels))
        return drawing.draw(pixels, boxes, self.classes, caption=str(self.diagnosis))

    def plot(self) -> Image.Image:
        """The photo with its boxes and diagnosis, at most 1,600 pixels long. It has `save` and `show`."""
        if self.read_pixels is None:
            raise ValueError("this result has not kept its photo: use drawn_on(pixels)")
        return Image.fromarray(self.drawn_on(images.limit(self.read_pixels(), PICTURE_SIDE)))

    def row(self) -> dict[str, Any]:
        """The photo's row in the table of diagnoses."""
        cells = (
            self.file,
            self.answer,
            self.name,
            _rounded(self.confidence),
            "; ".join(f"{name} {chance:.2f}" for name, chance in self.likeliest.items()),
            len(self.boxes),
            self.diagnosis.reason,
        )
        return dict(zip(DIAGNOSIS_COLUMNS, cells, strict=True)) | self._frame()

    def box_rows(self) -> list[dict[str, Any]]:
        """A row for each box."""
        return [{"file": self.file} | box | self._frame() for box in self._boxes()]

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            **self._frame(),
            "width": self.size[0],
            "height": self.size[1],
            "answer": self.answer,
            "diagnosis": None if self.diagnosis.reason else self.name,
            "class": self.name,
            "confidence": _rounded(self.confidence),
            "likeliest": [{"class": name, "probability": _rounded(p)} for name, p in self.likeliest.items()],
            "reason": self.diagnosis.reason,
            "advice": self.advice,
            "counts": self.counts,
            "boxes": self._boxes(),
        }

    def _frame(self) -> dict[str, int]:
        return {} if self.frame is None else {"frame": self.frame}

    def _boxes(self) -> list[dict[str, Any]]:
        scores = self.boxes.scores.round(5).tolist()
        corners = self.boxes.xyxy.round(2).tolist()
        cells = zip(self.boxes.names, scores, corners, strict=True)
        return [dict(zip(BOX_COLUMNS, (name, score, *xyxy), strict=True)) for name, score, xyxy in cells]

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in self.counts.items())
        return f"{self.diagnosis}; boxes: {counts}" if counts else str(self.diagnosis)

    def __repr__(self) -> str:
        return f"<Result {self.file}: {self}>" if self.file else f"<Result {self}>"

    def _repr_jpeg_(self) -> bytes | None:
        """How a notebook shows it."""
        return images.jpeg(np.asarray(self.plot()), 88) if self.read_pixels else None


def _rounded(probability: float | None) -> float | None:
    return None if probability is None else round(probability, 3)
