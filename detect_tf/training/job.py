"""The training job: steps, validation, checkpoints and resuming."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from detect_tf import checkpoint, cluster, engines
from detect_tf.checkpoint import BEST, LAST, Header
from detect_tf.modeling import detector, matching
from detect_tf.modeling.network import TOTAL, Batch, Network
from detect_tf.pipeline_config import config, settings
from detect_tf.pipeline_config.settings import VALIDATIONS, comparable_validations
from detect_tf.training import board, inputs, resuming, validation, warm_start
from detect_tf.training.learner import Learner
from riceleaf_tools.data import fingerprints, records
from riceleaf_tools.data.records import Example
from riceleaf_tools.inference import familiarity
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import SAVE_SECONDS, Budget, crosses, say, share_bar
from riceleaf_tools.vision.boxes import Boxes

TRAINING_PER_PAUSE = 4  # A validation is skipped rather than let it eat a short schedule.
CURVE_POINTS = 200
REPORTED_PHOTOS = 300


def _anchor_report(network: Network, boxes: Sequence[Boxes]) -> str:
    matcher, sample = network.spec.matcher, boxes[:: math.ceil(len(boxes) / REPORTED_PHOTOS)]
    missed = sum(
        matching.unmatched(network.anchors, network.groups, b.xyxy.astype(np.float32), matcher) for b in sample
    )
    report = (
        f"{len(network.anchors):,} anchors; {missed / max(sum(map(len, sample)), 1):.1%} of training boxes match none"
    )
    if not (missed and isinstance(matcher, settings.IouMatcher)):
        return report
    fate = "each takes its best anchor instead" if matcher.best_anchor_is_positive else "those are never learnt"
    return f"{report} at IoU {matcher.positive:g}, and {fate}"


class Job:
    """Training of one config in a folder that the caller holds, from the folder's last checkpoint if it has one."""

    def __init__(self, pipeline: settings.Pipeline, folder: Path, seed: int = 0) -> None:
        self.folder, started = folder, time.monotonic()
        classes = inputs.read_classes(pipeline)
        sources = inputs.read_sources(pipeline.train_inputs, classes)
        examples, self.validation = [e for source in sources for e in source], validation.read(pipeline, classes)
        digests = {example.digest for example in examples}
        if leaked := next((example for example in self.validation if example.digest in digests), None):
            raise UserError(f"{leaked.record}: {leaked.name} is in the training records too, so validation would lie")
        data = records.checksum(classes, examples, self.validation)
        stored = resuming.earlier(folder, data, seed)
        self.header = Header(pipeline.text, classes, [], data, seed)
        self.writes = cluster.place().index == 0

        # Real photos alone shape the anchors, so that synthetic ones change the data and not the network.
        self.real = list({(e.name, e.digest): e for e in examples if not e.synthetic}.values()) or examples
        boxes = inputs.framed_boxes(self.real, pipeline.model.frame)
        self.pipeline = pipeline = config.with_fitted_anchors(pipeline, Boxes.join(boxes))
        self.header.config = pipeline.text
        self.learner = Learner(pipeline, seed)
        self.network = self.learner.network
        self.feed = inputs.Feed(self.network, sources, pipeline.train_inputs.weights, pipeline.training, classes, seed)
        self.length = pipeline.training.length(len(examples))
        self.has_new_settings = bool(stored and not config.same_training(stored.config, pipeline.text))
        if stored:
            self._resume(stored)
        else:
            self._warm_start()
            say(_anchor_report(self.network, boxes))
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
            start = checkpoint.read_header(path := checkpoint.locate(earlier))
            self.header.trained_on = start.trained_on
            self.header.validated_on = start.validated_on
            loaded, summary = warm_start.fine_tune(self.network, path, self.header.classes)
            say(summary)
        if self.pipeline.model.backbone.pretrained:
            fresh = {name: variable for name, variable in self.learner.variables.items() if name not in loaded}
            warm_start.load_pretrained(self.network.stack, fresh)

    def _resume(self, stored: Header) -> None:
        if config.parse(stored.config, str(path := self.folder / LAST)).model != self.pipeline.model:
            raise UserError(f"{path}: its model differs from that of {self.pipeline.source}. Train into a new folder")
        self.header, stored.config = stored, self.pipeline.text
        self.learner.resume(stored.stage, path)

    def _save(self, name: str) -> None:
        self.header.stage = self.learner.stage
        arrays = self.learner.state() if name == LAST else self.learner.weights()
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
            scores = validation.validate(detector.Detector(self.learner.for_use(), header), self.validation)
            header.validations.append({"step": header.step, **scores, **(self.probe() if self.probe else {})})
            board.log(self.folder / "eval", header.step, validation.tags(scores))
        if not self.validation or header.best is header.validations[-1]:
            self._save(BEST)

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
        self.probe, self.marks = None, VALIDATIONS
        if comparable:
            splits = {"train": self.real, "val": self.validation}
            self.probe = validation.Probe(self.learner.for_use(), self.header.classes, splits)
            self.marks = comparable_validations(steps or self.length)
        if not self.header.step:
            self.header.preparation = spent + self.setup_seconds
        self.minutes = minutes
        self.length = max(self.length, stop_at or 0)
        budget = Budget(steps or (None if minutes else self.length), self._minutes_for_steps(), self.header.seconds)
        self._loop(budget, stop_at or math.inf, save_every)
        if best := self.header.best:
            scores = f"mAP50 {best['mAP50']:.3f} (mAP70 {best['mAP70']:.3f})"
            say(f"Best validation {scores} at step {best['step']} of {self.header.step}")
        elif self.writes:
            say("There are no validation photos, so the last checkpoint is taken as the best")
        return self.header

    def _minutes_for_steps(self) -> float | None:
        return self.minutes and max(self.minutes - self.header.preparation / 60, self.minutes / 2)

    def _loop(self, budget: Budget, stop_at: float, save_every: int) -> None:
        header, agree = self.header, engines.current().agree
        share, recent, self.validate_from = agree(budget.share(header.step)), [], 0.0
        if agree(header.step) != header.step:
            raise UserError(f"{self.folder}: the workers see different checkpoints here. They need a shared folder")
        if share >= 1 or header.step >= stop_at:
            if self.has_new_settings:
                raise UserError(f"{self.folder}: has finished under another train_config. Train into a new folder")
            return say(f"{self.folder} has finished its {header.step} steps")
        if header.step:
            say(
                f"Resuming {self.folder} at step {header.step}"
                + ", with a changed train_config" * self.has_new_settings
            )
        with share_bar(f"Training {self.folder.resolve().name}", share) as bar:
            started = time.monotonic()
            for batch, names in self._batches(budget):
                fed = time.monotonic()
                losses = self.learner.step(batch, header.step, share, self.length)
                if not math.isfinite(losses[TOTAL]):
                    raise self._diverged(f"the loss on {', '.join(names)}")
                took = time.monotonic() - started
                recent.append(losses | {"steps_per_sec": 1 / took, "input_wait_share": (fed - started) / took})

                header.step += 1
                before, share = share, agree(budget.share(header.step))
                done = share >= 1 or header.step >= stop_at
                if done or crosses(before, share, CURVE_POINTS):
                    bar.set_postfix_str(self._note(recent), refresh=False)
                    recent.clear()
                if self.writes:
                    must_save = header.step == 1 or header.step % save_every == 0  # No best without a last.
                    self._pause(budget, crosses(before, share, self.marks), done, must_save)
                started = time.monotonic()
                bar.update(share - before)
                if done:
                    agree(0.0)  # No worker leaves before the last checkpoint is written.
                    return None

    def _batches(self, budget: Budget) -> Iterator[tuple[Batch, list[str]]]:
        last_part, batches = self.pipeline.training.first_input_only_from, self.feed.batches(self.header.step)
        while last_part == 1 or engines.current().agree(budget.share(self.header.step)) < last_part:
            yield next(batches)
        yield from self.feed.first_source().batches(self.header.step)

    def _pause(self, budget: Budget, may_validate: bool, is_last: bool, must_save: bool) -> None:
        """Validate and save when they are due."""
        header, paused_at = self.header, budget.seconds
        if validated := is_last or (may_validate and paused_at >= self.validate_from):
            self._validate()
            if len(header.validations) == 1:  # Leave as much time for the last one.
                header.preparation += budget.seconds - paused_at
                budget.minutes = self._minutes_for_steps()
        if validated or must_save or paused_at > header.seconds + SAVE_SECONDS:
            header.seconds = budget.seconds
            self._save(LAST)
        if validated and not self.probe:
            self.validate_from = budget.seconds + TRAINING_PER_PAUSE * (budget.seconds - paused_at)

    def _note(self, recent: list[dict[str, float]]) -> str:
        """Log the means of recent steps, and return a line for the progress bar."""
        header, means = self.header, {tag: float(np.mean([row[tag] for row in recent])) for tag in recent[0]}
        header.curve.append({"step": header.step, **means})
        if self.writes:
            board.log(self.folder / "train", header.step, means)
        best = f", best val mAP50 {header.best['mAP50']:.3f}" if header.best else ""
        return f"step {header.step}, loss {means[TOTAL]:.3f}{best}"
