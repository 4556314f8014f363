"""A trained detector, whatever runs its network: photos in, boxes out. It needs no framework."""

import copy
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riceleaf_tools.inference import tiles, views
from riceleaf_tools.inference.model_card import Card, Header
from riceleaf_tools.inference.settings import Frame, Selection
from riceleaf_tools.metrics import ap
from riceleaf_tools.metrics.diagnosis import FLOOR
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

NO_GRADIENTS = "activation maps need gradients, which exports lack. Give --model the folder of a training"
Outputs = tuple[np.ndarray, np.ndarray]  # Boxes [B, N, K or 1, 4] in input pixels, and scores [B, N, K].


class Predictor:
    has_gradients = False

    def __init__(
        self, header: Header, frame: Frame, rules: Selection, predict: Callable[[np.ndarray], Outputs], batch: int = 1
    ) -> None:
        """`predict` takes uint8 [`batch`, height, width, 3]."""
        self.header, self.frame, self.rules, self.predict, self.batch = header, frame, rules, predict, batch

    @property
    def card(self) -> Card:
        return Card(self.header, self.frame, self.rules)

    @property
    def side(self) -> int:
        """A photo need not be decoded any larger than this."""
        return math.ceil(max(tiles.ZOOM, self.header.zoom) * max(self.frame.size))

    def with_views(self, count: int) -> "Predictor":
        """The same detector, searching that many orientations of each picture."""
        changed = copy.copy(self)
        changed.rules = replace(self.rules, views=count)
        return changed

    def detect(
        self,
        pictures: Iterable[np.ndarray],
        sizes: Sequence[tuple[int, int]] = (),
        min_score: float = 0.0,
        tiled: bool = True,
        uncapped_from: float | None = None,
    ) -> Iterator[Boxes]:
        """Boxes for each RGB picture, best first. A large one is also searched in tiles, if `tiled`.

        They are in the picture's own pixels, or in those of `sizes`: the widths and heights before any shrinking.
        The config's limits on their number leave out no box from a score of `uncapped_from`, so that counts are true.
        By default that is the detector's threshold.
        """
        strong = max(self.header.min_score, FLOOR) if uncapped_from is None else uncapped_from
        waiting = deque[tuple[tuple[int, int], tuple[int, int], list[np.ndarray]]]()

        def parts() -> Iterator[np.ndarray]:
            for index, pixels in enumerate(pictures):
                own = images.size_of(pixels)
                size = sizes[index] if sizes else own
                rounds = [tiles.windows(own, zoom) for zoom in self._zooms(size)] if tiled else []
                waiting.append((own, size, rounds))
                yield pixels
                yield from (pixels[y0:y1, x0:x1] for windows in rounds for x0, y0, x1, y1 in windows)

        found = self._each(parts(), min_score, strong)
        for whole in found:
            own, size, rounds = waiting.popleft()
            boxes = whole.resized((1, 1), own)
            for windows in rounds:
                if self.header.zoom > 1:
                    boxes = tiles.too_large_for(windows, boxes)
                boxes = tiles.merged(boxes, itertools.islice(found, len(windows)), windows, self.rules, strong)
            yield boxes.resized(own, size)

    def _zooms(self, size: tuple[int, int]) -> list[float]:
        """Of each round of tiles."""
        if self.header.zoom > 1:
            return tiles.zooms(self.header.zoom, size, self.frame)
        return [tiles.ZOOM] if tiles.is_large(size, self.frame) else []

    def activation_maps(self, pixels: np.ndarray) -> np.ndarray:
        raise UserError(NO_GRADIENTS)

    def _each(
        self, pictures: Iterable[np.ndarray], min_score: float, uncapped_from: float = math.inf
    ) -> Iterator[Boxes]:
        """In normalized coordinates."""
        sizes = deque[np.ndarray]()

        def inputs() -> Iterator[np.ndarray]:
            for pixels in pictures:
                sizes.append(np.array(images.size_of(pixels), np.float32))
                yield from views.inputs(pixels, sizes[-1], self.frame, self.rules.views)

        outputs = self._predicted(inputs())
        while seen := list(itertools.islice(outputs, self.rules.views)):
            xyxy, scores = map(np.stack, zip(*seen, strict=True))
            yield self._selected((xyxy, scores), sizes.popleft(), min_score, max(min_score, uncapped_from))

    def _selected(self, outputs: Outputs, size: np.ndarray, min_score: float, uncapped_from: float) -> Boxes:
        def under(rules: Selection, min_score: float) -> Boxes:
            corners, columns, scores = views.detections(*outputs, size, self.frame, rules, min_score)
            return Boxes.of(corners, np.array(self.header.classes, object)[columns], scores)

        found = under(self.rules, min_score)
        is_strong = found.scores >= uncapped_from
        limit = min(self.rules.max_per_class, self.rules.max_total)
        candidates = int((outputs[1] >= uncapped_from).sum())
        if is_strong.sum() < limit and candidates <= views.NMS_CANDIDATES * self.rules.max_total * self.rules.views:
            return found
        voters = max(self.rules.min_score, uncapped_from / 2)
        unlimited = replace(self.rules, min_score=voters, max_per_class=candidates, max_total=candidates)
        return Boxes.join([under(unlimited, uncapped_from), found[~is_strong]])

    def _predicted(self, inputs: Iterator[np.ndarray]) -> Iterator[Outputs]:
        while chunk := list(itertools.islice(inputs, self.batch)):
            batch = np.zeros((self.batch, *chunk[0].shape), np.uint8)
            batch[: len(chunk)] = chunk
            yield from itertools.islice(zip(*self.predict(batch), strict=True), len(chunk))

    def score(
        self, readers: Sequence[Callable[[int], np.ndarray]], truth: Sequence[Boxes], mapper: Callable[..., Any] = map
    ) -> tuple[list[Boxes], dict[str, ap.Matches]]:
        """Normalized detections, and their matches with `truth`. Readers take a side.

        Only a detector that trained on crops searches in tiles here.
        """
        if self.header.zoom > 1:
            pictures = mapper(lambda read: read(self.side), readers)
            found = [next(self.detect([pixels])).resized(images.size_of(pixels), (1, 1)) for pixels in pictures]
        else:
            found = list(self._each(mapper(lambda read: read(2 * max(self.frame.size)), readers), 0.0))
        return found, ap.match(truth, found, self.header.classes)
