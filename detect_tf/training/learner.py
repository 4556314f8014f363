"""A network in training: its optimiser at each point of the schedule, and the running average of its weights."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from detect_tf import checkpoint, engines
from detect_tf.modeling import detector
from detect_tf.modeling.network import TOTAL, Network, layer_of
from detect_tf.modeling.targets import Batch
from detect_tf.pipeline_config import settings
from detect_tf.training import phases

AVERAGE_EVERY = 8  # Steps. Neighbouring steps differ too little to be worth a copy each.
# Beside these, a last checkpoint holds the weights to use under their plain names.
LIVE = "live/"
PROPOSER = "proposer/"


class Learner:
    def __init__(self, pipeline: settings.Pipeline, seed: int) -> None:
        self.pipeline = pipeline
        self.training = pipeline.training
        self.engine = engines.current()
        self.engine.connect()
        self._spare = detector.build(pipeline)
        self.precision = self.engine.mixed_policy(self._spare) if self.training.mixed_precision else "float32"
        with self.engine.scope():
            keras.utils.set_random_seed(seed)
            self.network = detector.build(pipeline, self.precision)
        self.variables = self.network.named_weights()
        self.phases = phases.Phases(self.network, self.training.alternating)
        self.stage = -1  # Counts the config's stages through all phases.
        self.planned_steps: int | None = self.training.steps  # None under a time limit.
        self.average: dict[str, Any] = {}  # On the device.
        self._step: engines.Step | None = None
        self._blend = self.engine.compiled(_blend)

    def step(self, batch: Batch, done: int, progress: float, length: int) -> dict[str, float]:
        """Train on one batch after `done` steps, at `progress` from 0 to 1 of a schedule written for `length` steps.

        Returns the losses and the learning rate by TensorBoard tag.
        """
        stages = self.training.stages
        phase, within = self.phases.at(progress)
        index = sum(stage.start <= within for stage in stages) - 1
        if (number := phase * len(stages) + index) != self.stage:
            self._start(number)
        rate = stages[index].learning_rate(within * length)
        self.optimizer.learning_rate.assign(rate)
        self._step = self._step or self.engine.make_step(self.network, self.optimizer, self.planned_steps)
        values = np.asarray(self._step(batch | self.phases.proposals(batch["pixels"]))).tolist()
        if self.training.average_decay and (done + 1) % AVERAGE_EVERY == 0:
            self._average(progress * length / max(done, 1), done + 1)
        return dict(zip(self.network.tags, values, strict=True)) | {TOTAL: sum(values), "learning_rate": rate}

    def _start(self, number: int) -> None:
        phase, index = divmod(number, len(self.training.stages))
        self.phases.enter(phase, lambda: self._filled(detector.build(self.pipeline), self._live()))
        stage = self.training.stages[index]
        self.stage = number
        kind = getattr(keras.optimizers, stage.optimizer)
        if self.training.backbone_rate != 1:
            layers = self.network.builder.sources
            slowed = [v for name, v in self.variables.items() if layer_of(name) in layers]
            kind = _with_slower(kind, slowed, self.training.backbone_rate)
        with self.engine.scope():
            self.optimizer = kind(learning_rate=0.0, **stage.options)
            self.optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta", "scale"])
            if self.precision == "mixed_float16":
                self.optimizer = keras.optimizers.LossScaleOptimizer(self.optimizer)
            self.optimizer.build(self.network.trainable_variables)
        self._step = None

    def _average(self, stretch: float, done: int) -> None:
        """The decay is per step of the config's schedule, so the average spans the same part of any length."""
        decay = min(self.training.average_decay**stretch, (1 + done) / (10 + done)) ** AVERAGE_EVERY
        live = {name: ops.convert_to_tensor(variable.value) for name, variable in self.variables.items()}
        self.average = self._blend(self.average or live, live, np.array(decay, np.float32))

    def _live(self) -> dict[str, np.ndarray]:
        return _arrays(self.variables)

    def weights(self) -> dict[str, np.ndarray]:
        """The weights to use."""
        return {name: np.array(tensor) for name, tensor in self.average.items()} or self._live()

    def for_use(self) -> Network:
        """A network as `Detector.load` would give it now: in float32, and on this worker alone."""
        return self._filled(self._spare, self.weights())

    def _filled(self, network: Network, arrays: dict[str, np.ndarray]) -> Network:
        detector.restore(network.named_weights(), arrays, self.pipeline.source)
        return network

    def _extras(self) -> dict[str, Any]:
        kind = self.training.stages[self.stage % len(self.training.stages)].optimizer
        inner = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        slots = {f"optimizer/{kind}/{index}": variable for index, variable in enumerate(inner.variables)}
        proposer = self.phases.proposer.named_weights() if self.phases.proposer else {}
        return slots | {PROPOSER + name: variable for name, variable in proposer.items()}

    def state(self) -> dict[str, np.ndarray]:
        """All that resuming needs."""
        live = {LIVE + name: array for name, array in self._live().items()} if self.average else {}
        return self.weights() | live | _arrays(self._extras())

    def resume(self, stage: int, path: Path) -> None:
        self._start(min(stage, self.phases.count * len(self.training.stages) - 1))
        stored = checkpoint.read_arrays(path)
        prefix = LIVE if any(name.startswith(LIVE) for name in stored) else ""
        detector.restore({prefix + name: v for name, v in self.variables.items()} | self._extras(), stored, path)
        if prefix and self.training.average_decay:
            self.average = {name: stored[name] for name in self.variables}


def _blend(average: dict[str, Any], live: dict[str, Any], decay: Any) -> dict[str, Any]:
    return {name: weight + decay * (average[name] - weight) for name, weight in live.items()}


def _arrays(variables: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.array(variable.numpy()) for name, variable in variables.items()}


def _with_slower(kind: Any, variables: list[Any], factor: float) -> Any:
    """An optimiser class that updates `variables` at `factor` times the learning rate."""

    class Slower(kind):
        def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
            is_slow = self._var_key(variable) in map(self._var_key, variables)
            super().update_step(gradient, variable, learning_rate * factor if is_slow else learning_rate)

    return Slower
