"""What is measured during training."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from detect_tf.modeling import detector
from detect_tf.modeling.network import Network
from detect_tf.modeling.targets import Batch
from detect_tf.pipeline_config import settings
from detect_tf.training import inputs
from riceleaf_tools.data import fingerprints
from riceleaf_tools.data.records import Example
from riceleaf_tools.metrics import ap, diagnosis
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say

PROBED = 48  # Photos of each split whose loss is followed.


def read(pipeline: settings.Pipeline, classes: Sequence[str]) -> list[Example]:
    sources = inputs.read_sources(pipeline.eval_inputs, classes) if pipeline.eval_inputs else []
    examples = [example for source in sources for example in source]
    if synthetic := next((example for example in examples if example.synthetic), None):
        raise UserError(
            f"{synthetic.record}: {synthetic.name} is synthetic, and synthetic images are for training only"
        )
    return examples


def check_apart(examples: Sequence[Example], training: Sequence[Example]) -> None:
    digests = {example.digest for example in training}
    if leaked := next((example for example in examples if example.digest in digests), None):
        raise UserError(f"{leaked.record}: {leaked.name} is in the training records too, so validation would lie")


def unseen(examples: list[Example], trained_on: Sequence[str]) -> list[Example]:
    """Without the photos that the starting weights saw, and without copies of training photos."""
    seen = fingerprints.seen(trained_on, examples)
    if not seen.any():
        return examples
    first = examples[seen.argmax()].name
    outcome = "There is no validation, and the last checkpoint is kept" if seen.all() else "They are left out"
    say(
        f"Note: the starting weights or the training records already hold {seen.sum()} of the {len(examples)} "
        f"validation photos, such as {first}. {outcome}"
    )
    return [example for example, is_seen in zip(examples, seen, strict=True) if not is_seen]


def validate(model: detector.Detector, examples: Sequence[Example]) -> dict[str, float]:
    """mAP at several IoUs. The model's header gets the threshold with the best F1, and its calibration."""
    header = model.header
    truth = [example.boxes for example in examples]
    found, matches = model.score([example.read_pixels for example in examples], truth)
    header.min_score = ap.best_threshold(matches)
    header.calibration = diagnosis.calibrate(truth, found)
    means = ap.mean_ap(matches).tolist()
    return {
        "mAP": float(np.mean(means)),
        "mAP50": means[ap.AT_50],
        "mAP70": means[ap.AT_70],
        "mAP75": means[ap.AT_75],
        "diagnosis": ap.diagnosis(ap.photo_confusion(truth, found, header.classes, header.min_score)),
    }


class _Loss(keras.Model):
    def __init__(self, network: Network) -> None:
        super().__init__(name="loss", dtype="float32")
        self.network = network
        self.built = True
        self.jit_compile = network.jit_compile

    def call(self, batch: Batch) -> Any:
        return keras.ops.sum(self.network.losses_on(batch, training=False)[:-1])[None]


class Probe:
    """The loss on fixed photos, without augmentation or weight decay, so that trainings on other images compare."""

    def __init__(self, network: Network, classes: Sequence[str], splits: dict[str, list[Example]]) -> None:
        self.loss = _Loss(network)
        self.batches = dict[str, list[Batch]]()
        max_boxes = max(1, *(len(example.boxes) for examples in splits.values() for example in examples))
        for name, examples in splits.items():
            count = detector.BATCH * math.ceil(min(len(examples), PROBED) / detector.BATCH)
            chosen = [examples[index * len(examples) // count] for index in range(count)]
            rng = np.random.default_rng(0)
            samples = [inputs.load(example, network.spec.size) for example in chosen]
            rows = [inputs.row(one, network.spec.frame, network.targets, classes, max_boxes, rng) for one in samples]
            self.batches[name] = [inputs.stacked(rows[i : i + detector.BATCH]) for i in range(0, count, detector.BATCH)]

    def __call__(self) -> dict[str, float]:
        """With the weights that the network has now."""
        means = {name: np.mean(list(map(self.loss.predict_on_batch, some))) for name, some in self.batches.items()}
        return {f"{name}_loss": float(mean) for name, mean in means.items()}


def tags(scores: dict[str, float]) -> dict[str, float]:
    suffixes = {"mAP": "", "mAP50": "@.50IOU", "mAP70": "@.70IOU", "mAP75": "@.75IOU"}
    return {f"DetectionBoxes_Precision/mAP{suffix}": scores[name] for name, suffix in suffixes.items()}
