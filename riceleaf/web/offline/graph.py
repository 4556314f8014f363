"""A whole model as one ONNX graph, from a photo to its answer. It does what `Model` does, but searches no tiles.

The input is `photo`, uint8 RGBA [height, width, 4] of any size, as a canvas gives it. The outputs are those of
`Verdict.outputs`, and for each candidate: `boxes` (xyxy, from 0 to 1), `box_classes`, `box_scores` and `shown`.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from riceleaf.web.offline import array_ops, verdicts
from riceleaf.web.offline.tracing import Graph, Tensor
from riceleaf.web.offline.verdicts import Verdict
from riceleaf_tools.inference import familiarity, views
from riceleaf_tools.inference.adapted import Adapted
from riceleaf_tools.inference.diagnoser import Diagnoser, input_size
from riceleaf_tools.inference.familiarity import Familiarity
from riceleaf_tools.inference.included import RiceClassifier
from riceleaf_tools.inference.model import Model
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.metrics.diagnosis import FLOOR

MAX_BOXES = 1000  # In place of the config's limits, which would cut a count short. It bounds the memory for voting.


def build(model: Model, detector_file: Path) -> onnx.ModelProto:
    """`detector_file` is the model's detector as ONNX, if it has one."""
    xp = Graph()
    pixels = xp.input("photo", np.uint8, ["height", "width", 4])[..., :3]
    if model.detector:
        corners, classes, scores = _candidates(model.detector, detector_file, model.classes, pixels)
    else:
        corners, classes, scores = map(xp.array, (np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0)))
    verdict = _verdict(model, pixels, classes, scores)
    kept = (classes != verdicts.NO_CLASS) & (verdict.outcome != verdicts.NOT_RICE)
    boxes = {
        "boxes": corners,
        "box_classes": xp.take(model.classes, classes),
        "box_scores": scores,
        "shown": scores >= _needed_scores(model, verdict, classes),
    }
    return xp.model(verdict.outputs(model.classes) | {name: values[kept] for name, values in boxes.items()})


def _candidates(detector: Predictor, file: Path, classes: list[str], pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Corners, positions in `classes`, and scores."""
    xp = pixels.graph
    ops = array_ops.on(xp)
    size = array_ops.size_of(pixels)
    network = xp.network(file)
    inputs = views.inputs(pixels, size, detector.frame, detector.rules.views, ops)
    outputs = [xp.call(network, view[None]) for view in inputs]
    # An export may not state the lengths of its outputs, which `views` needs.
    examples = detector.predict(np.zeros((1, *detector.frame.size[::-1], 3), np.uint8))
    xyxy, scores = (
        xp.concatenate([xp.reshape(output[name], example.shape) for output in outputs])
        for name, example in zip(("boxes", "scores"), examples, strict=True)
    )
    floor = min(detector.header.min_score, FLOOR)
    rules = replace(detector.rules, max_per_class=MAX_BOXES, max_total=MAX_BOXES)
    corners, columns, scores = views.detections(xyxy, scores, size, detector.frame, rules, floor, ops)
    positions = [classes.index(name) if name in classes else verdicts.NO_CLASS for name in detector.header.classes]
    return corners, xp.take(positions, columns), scores


def _reading(diagnoser: Diagnoser, size: int, pixels: Tensor) -> dict[str, Tensor]:
    xp = pixels.graph
    framed = array_ops.resize(pixels, input_size(array_ops.size_of(pixels), size, xp))
    return {name: batch[0] for name, batch in xp.call(xp.network(diagnoser.path), framed[None]).items()}


def _by_boxes(model: Model, pixels: Tensor, classes: Tensor, scores: Tensor) -> Verdict:
    assert model.detector
    header = model.detector.header
    verdict = verdicts.from_boxes(classes, scores, len(header.classes), header.min_score, header.calibration)
    if not (model.is_familiar and header.familiarity):
        return verdict
    embedding = _reading(Diagnoser.load(), familiarity.SIZE, pixels)["embedding"]
    is_known = Familiarity.from_json(header.familiarity).knows(embedding, pixels.graph)
    return verdict.unless(~is_known, verdicts.UNLIKE_TRAINING)


def _by_diagnoser(diagnoser: Diagnoser, pixels: Tensor) -> Verdict:
    reading = _reading(diagnoser, diagnoser.size, pixels)
    verdict = verdicts.from_probabilities(reading["probabilities"], len(diagnoser.classes), diagnoser.min_confidence)
    return verdict.unless(reading["not_rice"] > diagnoser.max_not_rice, verdicts.NOT_RICE)


def _by_adapted(adapted: Adapted, pixels: Tensor) -> Verdict:
    xp = pixels.graph
    reading = _reading(adapted.diagnoser, adapted.size, pixels)
    probabilities = adapted.head.probabilities(reading["features"], reading["probabilities"], xp)
    verdict = verdicts.from_probabilities(probabilities, len(adapted.classes), adapted.min_confidence)
    is_unlike = ~adapted.familiarity.knows(reading["embedding"], xp)
    is_not_rice = is_unlike & (reading["not_rice"] > adapted.max_not_rice)
    return verdict.unless(is_unlike, verdicts.UNLIKE_TRAINING).unless(is_not_rice, verdicts.NOT_RICE)


def _verdict(model: Model, pixels: Tensor, classes: Tensor, scores: Tensor) -> Verdict:
    match model.classifier:
        case None:
            return _by_boxes(model, pixels, classes, scores)
        case RiceClassifier(diagnoser):
            return _by_diagnoser(diagnoser, pixels)
        case Adapted() as adapted:
            return _by_adapted(adapted, pixels)
    raise TypeError(f"{type(model.classifier).__name__} has no form as a graph")


def _needed_scores(model: Model, verdict: Verdict, classes: Tensor) -> Tensor | float:
    """As `Model.shown`."""
    if model.classifier is None:
        return model.min_score
    contradicts = (verdict.outcome == verdicts.DIAGNOSED) & (classes != verdict.best)
    return classes.graph.where(contradicts, (1 + model.min_score) / 2, model.min_score)
