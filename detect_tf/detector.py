"""A trained model as users meet it: photos in, boxes out."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import keras
import numpy as np

from detect_tf import checkpoint, config, engines, settings
from detect_tf.augment import Sample
from detect_tf.faster_rcnn import FasterRcnn
from detect_tf.network import Network
from detect_tf.ssd import Ssd
from tools import ap, photos
from tools.boxes import FLIP, MIRROR, TRANSPOSE, Boxes, area, iou, orient, oriented
from tools.errors import UserError

BATCH = 8
VIEWS = (0, MIRROR | FLIP, MIRROR, FLIP, TRANSPOSE, TRANSPOSE | MIRROR | FLIP, TRANSPOSE | MIRROR, TRANSPOSE | FLIP)
SCORE_FLOOR = 0.001
NMS_CANDIDATES = 5  # For each detection that a photo may have.


def build(pipeline: settings.Pipeline, precision: str = "float32") -> Network:
    """`precision` is a Keras dtype policy. Weights and outputs are float32 under all of them."""
    spec = pipeline.model
    keras.config.set_dtype_policy(precision)
    try:
        network = Ssd(spec) if isinstance(spec, settings.Ssd) else FasterRcnn(spec)  # type: ignore[arg-type]
    except UserError as error:
        raise UserError(f"{pipeline.source}: {error}") from None
    finally:
        keras.config.set_dtype_policy("float32")
    network.jit_compile = engines.current().COMPILES_PREDICTION
    return network


def restore(variables: dict[str, Any], path: Path) -> None:
    arrays = checkpoint.read_arrays(path)
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"{path}: made for another network, as it has no {name} of shape {tuple(variable.shape)}")
        variable.assign(arrays[name])


def select(xyxy: np.ndarray, scores: np.ndarray, classes: Sequence[str], rules: settings.Selection) -> Boxes:
    """NMS within each class, on one photo's boxes [N, K or 1, 4] and scores [N, K]. Best first."""
    parts, flat = [], scores.ravel()
    best = np.argpartition(-flat, min(count := NMS_CANDIDATES * rules.max_total * rules.views, len(flat) - 1))[:count]
    rows, columns = np.divmod(best[flat[best] > max(rules.min_score, SCORE_FLOOR)], len(classes))
    for k, name in enumerate(classes):
        own = xyxy[:, min(k, xyxy.shape[1] - 1)]
        above = np.sort(rows[(columns == k) & (area(own[rows]) > 0)])
        xywh = np.concatenate([own[above, :2], own[above, 2:] - own[above, :2]], 1)
        order = cv2.dnn.NMSBoxes(xywh.tolist(), scores[above, k].tolist(), 0, rules.nms_iou)
        kept = above[np.array(order, np.int64)[: rules.max_per_class]]
        corners = own[kept]
        if rules.vote_iou:
            votes = (iou(corners, own[above]) >= rules.vote_iou - 1e-6) * scores[above, k] ** 2
            corners = votes @ own[above] / votes.sum(1, keepdims=True)
        parts.append(Boxes.of(corners, [name] * len(kept), scores[kept, k]))
    found = Boxes.join(parts)
    return found[np.argsort(-found.scores, kind="stable")[: rules.max_total]]


def upright(xyxy: np.ndarray, view: int, frame: settings.Frame, size: tuple[int, int]) -> np.ndarray:
    """Boxes found in a turned view of a photo of that size, as they lie in its framed upright view."""
    filled = np.array(frame.fit(size) * 2, np.float32)
    if view & TRANSPOSE:
        xyxy = xyxy[..., [1, 0, 3, 2]] * (filled / np.array(frame.fit(size[::-1])[::-1] * 2, np.float32))
    return oriented(xyxy.clip(0, filled), view & ~TRANSPOSE, *filled[:2])


class Detector:
    def __init__(self, network: Network, header: checkpoint.Header) -> None:
        self.network, self.header = network, header

    @staticmethod
    def load(model: Path | str) -> "Detector":
        """`model` is a checkpoint, or the output folder of `riceleaf run`, `riceleaf train` or `model_main`."""
        path = checkpoint.locate(Path(model))
        header = checkpoint.read_header(path)
        network = build(config.parse(header.config, str(path)))
        restore(network.named_weights(), path)
        return Detector(network, header)

    def detect(self, pictures: Iterable[np.ndarray], sizes: Sequence[tuple[int, int]] = ()) -> Iterator[Boxes]:
        """Boxes for each RGB picture, best first, down to very low scores.

        They are in the picture's own pixels, or in those of `sizes`: the widths and heights before any shrinking.
        """
        spec = self.network.spec
        views, wholes = VIEWS[: spec.selection.views], deque[tuple[int, int]]()

        def inputs() -> Iterator[np.ndarray]:
            for pixels in pictures:
                wholes.append(photos.size_of(pixels))
                small = photos.resize(pixels, *spec.frame.fit(wholes[-1]))
                yield from (self.framed(np.ascontiguousarray(orient(small, view)))[0] for view in views)

        outputs = self._predict(inputs())
        for index in itertools.count():
            if not (seen := list(itertools.islice(outputs, len(views)))):
                return
            size = wholes.popleft()
            xyxy = [upright(boxes, view, spec.frame, size) for view, (boxes, _) in zip(views, seen, strict=True)]
            scores = np.concatenate([scores for _, scores in seen])
            found = select(np.concatenate(xyxy), scores, self.header.classes, spec.selection)
            yield found.resized(spec.frame.fit(size), sizes[index] if sizes else size)

    def _predict(self, inputs: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        while chunk := list(itertools.islice(inputs, BATCH)):
            batch = np.zeros((BATCH, *chunk[0].shape), np.uint8)
            batch[: len(chunk)] = chunk
            yield from itertools.islice(zip(*self.network.predict_on_batch(batch), strict=True), len(chunk))

    def score(
        self, readers: Sequence[Callable[[int], np.ndarray]], truth: Sequence[Boxes], mapper: Callable[..., Any] = map
    ) -> tuple[list[Boxes], dict[str, ap.Matches]]:
        """Detections, and their matches with `truth`, in shares of each photo. Readers take the side needed."""
        side = 2 * max(self.network.spec.size)
        found = list(self.detect(mapper(lambda read: read(side), readers), [(1, 1)] * len(truth)))
        return found, ap.match(truth, found, self.header.classes)

    def framed(self, pixels: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """The network's input for a picture, and the width and height that the picture fills."""
        frame = self.network.spec.frame
        filled = frame.fit(photos.size_of(pixels))
        return Sample(pixels, Boxes.of()).resized(filled).padded(frame.size).pixels, filled
