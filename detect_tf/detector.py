"""A trained model as users meet it: photos in, boxes out."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import keras
import numpy as np

from detect_tf import checkpoint, config, settings
from detect_tf.faster_rcnn import FasterRcnn
from detect_tf.network import Network
from detect_tf.ssd import Ssd
from tools import photos
from tools.boxes import Boxes, area
from tools.errors import UserError

BATCH = 8
SCORE_FLOOR = 0.001
NMS_CANDIDATES = 5  # For each detection that a photo may have.


def build(pipeline: settings.Pipeline) -> Network:
    spec = pipeline.model
    try:
        network = Ssd(spec) if isinstance(spec, settings.Ssd) else FasterRcnn(spec)  # type: ignore[arg-type]
    except UserError as error:
        raise UserError(f"{pipeline.source}: {error}") from None
    network.jit_compile = keras.backend.backend() == "jax"  # XLA halves TensorFlow's speed on a CPU.
    return network


def named_weights(network: Network) -> dict[str, Any]:
    return {f"{layer.name}/{w.name}": w for part in network.layers for layer in part.layers for w in layer.weights}


def restore(variables: dict[str, Any], path: Path) -> None:
    arrays = checkpoint.read_arrays(path)
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"{path}: made for another network, as it has no {name} of shape {tuple(variable.shape)}")
        variable.assign(arrays[name])


def select(xyxy: np.ndarray, scores: np.ndarray, classes: Sequence[str], rules: settings.Selection) -> Boxes:
    """NMS within each class, on one photo's boxes [N, K or 1, 4] and scores [N, K]. Best first."""
    parts, flat = [], scores.ravel()
    best = np.argpartition(-flat, min(count := NMS_CANDIDATES * rules.max_total, len(flat) - 1))[:count]
    rows, columns = np.divmod(best[flat[best] > max(rules.min_score, SCORE_FLOOR)], len(classes))
    for k, name in enumerate(classes):
        own = xyxy[:, min(k, xyxy.shape[1] - 1)]
        above = np.sort(rows[(columns == k) & (area(own[rows]) > 0)])
        xywh = np.concatenate([own[above, :2], own[above, 2:] - own[above, :2]], 1)
        order = cv2.dnn.NMSBoxes(xywh.tolist(), scores[above, k].tolist(), 0, rules.nms_iou)
        kept = above[np.array(order, np.int64)[: rules.max_per_class]]
        parts.append(Boxes.of(own[kept], [name] * len(kept), scores[kept, k]))
    found = Boxes.join(parts)
    return found[np.argsort(-found.scores, kind="stable")[: rules.max_total]]


class Detector:
    def __init__(self, network: Network, header: checkpoint.Header) -> None:
        self.network, self.header = network, header

    @staticmethod
    def load(model: Path | str) -> "Detector":
        """`model` is a checkpoint, or the output folder of `riceleaf run`, `riceleaf train` or `model_main`."""
        path = checkpoint.locate(Path(model))
        header = checkpoint.read_header(path)
        network = build(config.parse(header.config, str(path)))
        restore(named_weights(network), path)
        return Detector(network, header)

    def detect(self, pictures: Iterable[np.ndarray], sizes: Sequence[tuple[int, int]] = ()) -> Iterator[Boxes]:
        """Boxes for each RGB picture, best first, down to very low scores.

        They are in the picture's own pixels, or in those of `sizes`: the widths and heights before any shrinking.
        """
        spec = self.network.spec
        inputs = (
            (photos.resize(pixels, *spec.size), sizes[index] if sizes else photos.size_of(pixels))
            for index, pixels in enumerate(pictures)
        )
        while chunk := list(itertools.islice(inputs, BATCH)):
            batch = np.zeros((BATCH, spec.size[1], spec.size[0], 3), np.uint8)
            batch[: len(chunk)] = [pixels for pixels, _ in chunk]
            for (_, size), xyxy, scores in zip(chunk, *self.network.predict_on_batch(batch), strict=False):
                found = select(xyxy.clip(0, spec.size * 2), scores, self.header.classes, spec.selection)
                yield found.resized(spec.size, size)
