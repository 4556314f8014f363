"""The training job: steps, validation, checkpoints and resuming."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tensorboard.summary import Writer

from detect_tf import checkpoint, config, detector, inputs, settings
from detect_tf.checkpoint import BEST, LAST, Header
from detect_tf.network import TOTAL
from tools import ap, files
from tools.errors import UserError
from tools.progress import SAVE_SECONDS, Budget, crosses, say, share_bar
from tools.records import Example

VALIDATIONS = 10  # Spread evenly over the schedule.
TRAINING_PER_PAUSE = 4  # A validation is skipped rather than let it eat a short schedule.
CURVE_POINTS = 200


def validate(model: detector.Detector, examples: Sequence[Example]) -> tuple[dict[str, float], float]:
    """mAP at several IoUs, and the score threshold with the best F1."""
    side = 2 * max(model.network.spec.size)
    found = model.detect((example.read_pixels(side) for example in examples), [(1, 1)] * len(examples))
    matches = ap.match([example.boxes for example in examples], list(found), model.header.classes)
    means = ap.mean_ap(matches).tolist()
    scores = {
        "mAP": float(np.mean(means)),
        "mAP50": means[ap.AT_50],
        "mAP70": means[ap.AT_70],
        "mAP75": means[ap.AT_75],
    }
    return scores, ap.best_threshold(matches)


def log(folder: Path, step: int, scalars: dict[str, float], writers: dict[Path, Writer]) -> None:
    if folder not in writers:
        writers[folder] = Writer(str(folder))
    for tag, value in scalars.items():
        writers[folder].add_scalar(tag, value, step)


def evaluation_tags(scores: dict[str, float]) -> dict[str, float]:
    suffixes = {"mAP": "", "mAP50": "@.50IOU", "mAP70": "@.70IOU", "mAP75": "@.75IOU"}
    return {f"DetectionBoxes_Precision/mAP{suffix}": scores[name] for name, suffix in suffixes.items()}


def read_validation(pipeline: settings.Pipeline, classes: Sequence[str]) -> list[Example]:
    sources = inputs.read_sources(pipeline.eval_inputs, classes) if pipeline.eval_inputs else []
    examples = [example for source in sources for example in source]
    if synthetic := next((example for example in examples if example.synthetic), None):
        raise UserError(
            f"{synthetic.record}: {synthetic.name} is synthetic, and synthetic images are for training only"
        )
    return examples


class Job:
    """Training of one config in one folder, picked up from the folder's last checkpoint if it has one."""

    def __init__(self, pipeline: settings.Pipeline, folder: Path, seed: int = 0) -> None:
        self.pipeline, self.folder = pipeline, folder
        classes = inputs.read_classes(pipeline)
        sources = inputs.read_sources(pipeline.train_inputs, classes)
        examples, self.validation = [e for source in sources for e in source], read_validation(pipeline, classes)
        trained_on = {example.digest for example in examples}
        if leaked := next((example for example in self.validation if example.digest in trained_on), None):
            raise UserError(f"{leaked.record}: {leaked.name} is in the training records too, so validation would lie")
        labels = [[e.digest, e.boxes.xyxy.tolist(), e.boxes.names.tolist()] for e in examples + self.validation]
        self.header = Header(pipeline.text, classes, sorted(trained_on), files.digest([classes, len(examples), labels]))

        keras.utils.set_random_seed(seed)
        self.network = detector.build(pipeline)
        self.feed = inputs.Feed(self.network, sources, pipeline.train_inputs.weights, pipeline.training, classes, seed)
        self.length = pipeline.training.length(len(examples))
        self.writers: dict[Path, Writer] = {}
        if (folder / LAST).exists():
            self._resume()
        else:
            self._start_stage(0)

    def _resume(self) -> None:
        stored, stages = checkpoint.read_header(path := self.folder / LAST), self.pipeline.training.stages
        if stored.data != self.header.data:
            raise UserError(
                f"{path}: was trained on other photos or labels than the present ones. Train into a new folder"
            )
        if config.parse(stored.config, str(path)).model != self.pipeline.model:
            raise UserError(f"{path}: its model differs from that of {self.pipeline.source}. Train into a new folder")
        self.header, stored.config = stored, self.pipeline.text
        self._start_stage(min(stored.stage, len(stages) - 1))
        detector.restore(self._state(), path)

    def _start_stage(self, index: int) -> None:
        stage, self.header.stage = self.pipeline.training.stages[index], index
        optimizer = getattr(keras.optimizers, stage.optimizer)(learning_rate=0.0, **stage.options)
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta", "scale"])
        optimizer.build(self.network.trainable_variables)
        self.network.compile(optimizer, jit_compile=self.network.jit_compile)

    def _state(self) -> dict[str, Any]:
        optimizer = self.network.optimizer
        slots = {f"optimizer/{type(optimizer).__name__}/{index}": v for index, v in enumerate(optimizer.variables)}
        return detector.named_weights(self.network) | slots

    def _save(self, name: str) -> None:
        variables = self._state() if name == LAST else detector.named_weights(self.network)
        arrays = {key: variable.numpy() for key, variable in variables.items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged("the weights")
        checkpoint.save(self.folder / name, self.header, arrays)

    def _diverged(self, what: str) -> UserError:
        kept = "The last good checkpoint is kept" if (self.folder / LAST).exists() else "No checkpoint was written yet"
        return UserError(
            f"{self.folder}: {what} stopped being finite at step {self.header.step}. {kept}. Lower the learning rate"
        )

    def _validate(self) -> None:
        header = self.header
        if self.validation:
            scores, header.min_score = validate(detector.Detector(self.network, header), self.validation)
            header.validations.append({"step": header.step, **scores})
            log(self.folder / "eval", header.step, evaluation_tags(scores), self.writers)
        if not self.validation or header.best is header.validations[-1]:
            self._save(BEST)

    def run(
        self,
        steps: int | None = None,
        minutes: float | None = None,
        stop_at: int | None = None,
        save_every: int = 1000,
        spent: float = 0.0,
    ) -> Header:
        """Stretch or squeeze the config's schedule into `steps` or `minutes`. `stop_at` only cuts it short.

        `spent` is the seconds of `minutes` that went on preparation.
        """
        if not self.header.step:
            self.header.preparation = spent
        if minutes:
            minutes = max(minutes - self.header.preparation / 60, minutes / 2)
        self.length = max(self.length, stop_at or 0)
        budget = Budget(steps or (None if minutes else self.length), minutes, self.header.seconds)
        try:
            self._loop(budget, stop_at or math.inf, save_every)
        finally:
            while self.writers:
                self.writers.popitem()[1].close()
        return self.header

    def _loop(self, budget: Budget, stop_at: float, save_every: int) -> None:
        header, stages = self.header, self.pipeline.training.stages
        share, recent, saved_at, validate_from = budget.share(header.step), [], budget.seconds, 0.0
        if share >= 1 or header.step >= stop_at:
            return say(f"{self.folder} has finished its {header.step} steps")
        if header.step:
            say(f"Resuming {self.folder} at step {header.step}")
        with share_bar(f"Training {self.folder.resolve().name}", share) as bar:
            for batch, names in self.feed.batches(header.step):
                started = time.monotonic()
                if (index := sum(stage.start <= share for stage in stages) - 1) != header.stage:
                    self._start_stage(index)
                rate = stages[index].learning_rate(share * self.length)
                self.network.optimizer.learning_rate.assign(rate)
                losses = self.network.step(batch)
                if not math.isfinite(losses[TOTAL]):
                    raise self._diverged(f"the loss on {', '.join(names)}")
                recent.append(losses | {"learning_rate": rate, "steps_per_sec": 1 / (time.monotonic() - started)})

                header.step += 1
                before, share = share, budget.share(header.step)
                done = share >= 1 or header.step >= stop_at
                if done or crosses(before, share, CURVE_POINTS):
                    means = {tag: float(np.mean([row[tag] for row in recent])) for tag in recent[0]}
                    header.curve.append({"step": header.step, **means})
                    log(self.folder / "train", header.step, means, self.writers)
                    best = f", best val mAP50 {header.best['mAP50']:.3f}" if header.best else ""
                    bar.set_postfix_str(f"step {header.step}, loss {means[TOTAL]:.3f}{best}", refresh=False)
                    recent.clear()
                due, paused_at = crosses(before, share, VALIDATIONS), budget.seconds
                if validated := done or (due and paused_at >= validate_from):
                    self._validate()
                if validated or header.step % save_every == 0 or budget.seconds > saved_at + SAVE_SECONDS:
                    header.seconds = saved_at = budget.seconds
                    self._save(LAST)
                if validated:
                    validate_from = budget.seconds + TRAINING_PER_PAUSE * (budget.seconds - paused_at)
                bar.update(share - before)
                if done:
                    return None


def train(pipeline: settings.Pipeline, folder: Path, seed: int = 0, **length: Any) -> Header:
    """Train in `folder`, which the caller holds. `length` is as for `Job.run`."""
    header = Job(pipeline, folder, seed).run(**length)
    if best := header.best:
        scores = f"mAP50 {best['mAP50']:.3f} (mAP70 {best['mAP70']:.3f})"
        say(f"Best validation {scores} at step {best['step']} of {header.step}")
    else:
        say("There are no validation photos, so the last checkpoint is taken as the best")
    return header
