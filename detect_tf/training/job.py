"""The training job: its data, its starting weights, validation and checkpoints."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detect_tf import checkpoint, cluster, engines
from detect_tf.checkpoint import BEST, LAST, Header
from detect_tf.engines import devices
from detect_tf.modeling import detector
from detect_tf.modeling.network import TOTAL
from detect_tf.modeling.targets import Batch
from detect_tf.pipeline_config import config, settings, upgrading
from detect_tf.pipeline_config.settings import VALIDATIONS, comparable_validations
from detect_tf.training import board, inputs, notes, resuming, validation, warm_start
from detect_tf.training.learner import Learner
from detect_tf.training.loop import Limits, Loop
from riceleaf_tools.data import fingerprints, records
from riceleaf_tools.data.records import Example
from riceleaf_tools.inference import familiarity
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say
from riceleaf_tools.vision.boxes import Boxes


class Job:
    """Training of one config in a folder that the caller holds, from the folder's last checkpoint if it has one."""

    def __init__(self, pipeline: settings.Pipeline, folder: Path, seed: int = 0) -> None:
        started = time.monotonic()
        self.folder = folder
        self.writes = cluster.place().index == 0
        self.probe: validation.Probe | None = None
        classes = inputs.read_classes(pipeline)
        sources = inputs.read_sources(pipeline.train_inputs, classes)
        examples = [example for source in sources for example in source]
        self.validation = validation.read(pipeline, classes)
        validation.check_apart(self.validation, examples)
        data = records.checksum(classes, examples, self.validation)
        stored = resuming.earlier(folder, data, seed)
        if stored and stored.config_format < upgrading.FORMAT:  # It goes on under the defaults that it began with.
            pipeline = config.parse(upgrading.from_format_1(pipeline.text, pipeline.source), pipeline.source)

        # Real photos alone shape the anchors and the zoom, so that synthetic ones change the data and not the network.
        self.real = list({(e.name, e.digest): e for e in examples if not e.synthetic}.values()) or examples
        zoom = stored.zoom if stored else inputs.choose_zoom(self.real, pipeline)
        boxes = inputs.framed_boxes(self.real, pipeline.model.frame, zoom)
        self.pipeline = _with_anchors(pipeline, Boxes.join(boxes), stored, folder)
        self.header = stored or Header(self.pipeline.text, classes, [], data, zoom=zoom, config_format=upgrading.FORMAT)
        self.header.seed = seed
        self.length = pipeline.training.length(len(examples))
        self.has_new_settings = False
        with devices.out_of_memory_explained(pipeline.source, pipeline.training.batch_size):
            self.learner = Learner(self.pipeline, seed)
            self.network = self.learner.network
            processes = inputs.PROCESSES if engines.current().has_gpu() else 0
            self.feed = inputs.Feed(self.pipeline, self.network.targets, sources, self.header, processes)
            if stored:
                self._resume()
            else:
                self._warm_start()
                say(notes.on_anchors(self.network, boxes))
        self._note_photos(examples)
        self.setup_seconds = time.monotonic() - started

    def _note_photos(self, examples: Sequence[Example]) -> None:
        """Add them to what the weights have seen already, and validate on none of all those."""
        header = self.header
        header.trained_on = sorted({*header.trained_on, *fingerprints.identities(examples)})
        self.validation = validation.unseen(self.validation, header.trained_on)
        header.validated_on = sorted({*header.validated_on, *fingerprints.identities(self.validation)})

    def _warm_start(self) -> None:
        loaded: frozenset[str] = frozenset()
        if earlier := self.pipeline.training.fine_tune:
            start = checkpoint.read_header(checkpoint.locate(earlier))
            self.header.trained_on = start.trained_on
            self.header.validated_on = start.validated_on
            loaded, summary = warm_start.fine_tune(self.network, earlier, self.header.classes)
            say(summary)
        if self.pipeline.model.backbone.pretrained:
            fresh = {name: variable for name, variable in self.learner.variables.items() if name not in loaded}
            warm_start.load_pretrained(self.network.builder, fresh)

    def _resume(self) -> None:
        path = self.folder / LAST
        stored = config.parse(self.header.config, str(path))
        if stored.model != self.pipeline.model:
            raise UserError(f"{path}: its model differs from that of {self.pipeline.source}. Train into a new folder")
        self.has_new_settings = stored.message.train_config != self.pipeline.message.train_config
        self.header.config = self.pipeline.text
        self.learner.resume(self.header.stage, path)

    def learn_familiarity(self) -> None:
        """Before `run`, for a model that users will be given: it can then say which photos are unlike its own."""
        started = time.monotonic()
        self.header.familiarity = self.header.familiarity or familiarity.measure(self.real, self.validation)
        self.setup_seconds += time.monotonic() - started

    def run(
        self,
        steps: int | None = None,
        minutes: float | None = None,
        stop_at: int | None = None,
        save_every: int = 1000,
        spent: float = 0.0,
        comparable: bool = False,
    ) -> Header:
        """Stretch or squeeze the config's schedule into `steps` or `minutes`. `stop_at` only cuts it short.

        `spent` is the seconds of `minutes` that went on preparation. If `comparable`, validations fall on the same
        steps whatever the clock says, and add the losses on real photos.
        """
        if comparable:
            splits = {"train": self.real, "val": self.validation}
            self.probe = validation.Probe(self.learner.for_use(), self.header.classes, splits)
        if not self.header.step:
            self.header.preparation = spent + self.setup_seconds
        self.length = max(self.length, stop_at or 0)
        limits = Limits(
            steps=steps or (None if minutes else self.length),
            minutes=minutes,
            stop_at=stop_at or math.inf,
            save_every=save_every,
            validations=comparable_validations(steps or self.length) if comparable else VALIDATIONS,
            may_skip_validations=not comparable,
            first_input_only_from=self.pipeline.training.first_input_only_from,
        )
        self.learner.planned_steps = limits.steps
        loop = Loop(self, limits)
        if loop.agree(self.header.step) != self.header.step:
            raise UserError(f"{self.folder}: the workers see different checkpoints here. They need a shared folder")
        if not loop.is_done:
            self._announce()
            with devices.out_of_memory_explained(self.pipeline.source, self.feed.batch_size):
                loop.run(f"Training {self.folder.resolve().name}")
        elif self.has_new_settings:
            raise UserError(f"{self.folder}: has finished under another train_config. Train into a new folder")
        else:
            say(f"{self.folder} has finished its {self.header.step} steps")
        if self.writes:
            self._sum_up()
        return self.header

    def _announce(self) -> None:
        say(devices.describe(self.learner.precision))
        if self.header.zoom > 1:
            say(notes.on_zoom(self.header.zoom))
        if self.header.step:
            changed = ", with a changed train_config" if self.has_new_settings else ""
            say(f"Resuming {self.folder} at step {self.header.step}{changed}")

    def _sum_up(self) -> None:
        if best := self.header.best:
            scores = f"mAP50 {best['mAP50']:.3f} (mAP70 {best['mAP70']:.3f})"
            say(f"Best validation {scores} at step {best['step']} of {self.header.step}")
        else:
            say("There are no validation photos, so the last checkpoint is taken as the best")
        if self.header.too_short:
            say(notes.on_shortness(self.header, self.length))

    def step(self, batch: Batch, names: list[str], progress: float) -> dict[str, float]:
        losses = self.learner.step(batch, self.header.step, progress, self.length)
        if not math.isfinite(losses[TOTAL]):
            raise self._diverged(f"the loss on {', '.join(names)}")
        return losses

    def log(self, means: dict[str, float]) -> None:
        if self.writes:
            board.log(self.folder / "train", self.header.step, means)

    def validate(self, is_last: bool) -> None:
        """Score the weights, and keep them if they are the best so far."""
        header = self.header
        if self.validation:
            scores = validation.validate(detector.Detector(self.learner.for_use(), header), self.validation)
            header.validations.append({"step": header.step, **scores, **(self.probe() if self.probe else {})})
            board.log(self.folder / "eval", header.step, validation.tags(scores))
        steps_per_pass = len(self.real) / self.feed.batch_size
        header.too_short = is_last and notes.is_too_short(header, self.length, steps_per_pass)
        if not self.validation or header.best is header.validations[-1]:
            self._save(BEST, self.learner.weights())

    def save_last(self) -> None:
        self._save(LAST, self.learner.state())

    def _save(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        self.header.stage = self.learner.stage
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged("the weights")
        checkpoint.save(self.folder / name, self.header, arrays)

    def _diverged(self, what: str) -> UserError:
        kept = "The last good checkpoint is kept" if (self.folder / LAST).exists() else "No checkpoint was written yet"
        return UserError(
            f"{self.folder}: {what} stopped being finite at step {self.header.step}. {kept}. Lower the learning rate"
        )


def _with_anchors(pipeline: settings.Pipeline, boxes: Boxes, stored: Header | None, folder: Path) -> settings.Pipeline:
    """Anchors that are to be fitted stay those of the starting weights, whose boxes are measured from them."""
    if pipeline.training.fine_tune and not pipeline.model.anchors:
        path = folder / LAST if stored else checkpoint.locate(pipeline.training.fine_tune)
        pipeline = config.with_anchors_of(pipeline, config.parse(checkpoint.read_header(path).config, str(path)))
    return config.with_fitted_anchors(pipeline, boxes)
