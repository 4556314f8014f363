"""The detectors' training step on JAX, from random weights, on made-up photos. Set KERAS_BACKEND=jax first."""

import itertools
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import jax
import numpy as np

from benchmarks.gpu.harness import relative_error
from detect_tf.augment.steps import Sample
from detect_tf.modeling import detector
from detect_tf.modeling.targets import Batch
from detect_tf.pipeline_config import config, settings
from detect_tf.training import inputs
from detect_tf.training.learner import Learner
from riceleaf_tools.util import protos
from riceleaf_tools.vision.boxes import Boxes

CHECKED = ("ssd_light", "frcnn_light")
BOXES = Boxes.of([[0.1, 0.1, 0.2, 0.2], [0.3, 0.4, 0.5, 0.55], [0.5, 0.2, 0.9, 0.9]], ["0", "1", "2"])


def _pipeline(name: str, tiny: bool) -> settings.Pipeline:
    shipped = config.load(config.locate(name))
    message = deepcopy(shipped.message)
    _, model = protos.chosen(message.model)
    if tiny:
        model.image_resizer.fixed_shape_resizer.width = 64
        model.image_resizer.fixed_shape_resizer.height = 64
        model.feature_extractor.depth_multiplier = 0.125
        message.train_config.batch_size = 2
    pipeline = config.rewritten(shipped, message)
    return config.with_fitted_anchors(pipeline, BOXES.resized((1, 1), pipeline.model.size))


def _batch(learner: Learner) -> Batch:
    spec = learner.pipeline.model
    rng = np.random.default_rng(0)
    classes = [str(index) for index in range(spec.classes)]
    rows = []
    for _ in range(learner.training.batch_size):
        sample = Sample(rng.integers(0, 256, (*spec.size[::-1], 3), np.uint8), BOXES.resized((1, 1), spec.size))
        rows.append(inputs.row(sample, spec.frame, learner.network.targets, classes, len(BOXES), rng))
    return inputs.stacked(rows)


def _losses(learner: Learner) -> np.ndarray:
    losses = learner.step(_batch(learner), 0, 0.0, 1000)
    return np.array([losses[tag] for tag in learner.network.tags])


def check(tiny: bool) -> dict[str, float]:
    """The relative error of a step's losses on the default device, in its precision, against the CPU's in float32."""
    errors = {}
    for name in CHECKED:
        pipeline = _pipeline(name, tiny)
        learner = Learner(pipeline, 0)
        with jax.default_device(jax.devices("cpu")[0]):
            plain = Learner(replace(pipeline, training=replace(pipeline.training, mixed_precision=False)), 0)
            detector.restore(plain.variables, learner.weights(), name)
            expected = _losses(plain)
        errors[name] = relative_error(_losses(learner), expected)
    return errors


def prepare(name: str, tiny: bool) -> tuple[Callable[[int], None], int]:
    """A function that takes that many steps of a shipped config and waits for them, and its batch size."""
    learner = Learner(_pipeline(name, tiny), 0)
    batch = _batch(learner)
    done = itertools.count()

    def take(steps: int) -> None:
        for _ in range(steps):
            learner.step(batch, next(done), 0.0, 1000)

    take(10)  # Compiles the step, and the weights' average.
    return take, learner.training.batch_size
