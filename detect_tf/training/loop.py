"""The training loop: steps against a budget, with pauses to validate and save."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from detect_tf import engines
from detect_tf.checkpoint import Header
from detect_tf.modeling.network import TOTAL
from detect_tf.modeling.targets import Batch
from detect_tf.training.inputs import Feed
from riceleaf_tools.util.progress import SAVE_SECONDS, Budget, crosses, fraction_bar

TRAINING_PER_PAUSE = 4  # A validation is skipped rather than let it eat a short schedule.
CURVE_POINTS = 200


class Trainee(Protocol):
    """What the loop asks of a `Job`."""

    header: Header
    feed: Feed
    writes: bool

    def step(self, batch: Batch, names: list[str], progress: float) -> dict[str, float]: ...

    def validate(self, is_last: bool) -> None: ...

    def save_last(self) -> None: ...

    def log(self, means: dict[str, float]) -> None: ...


@dataclass(frozen=True)
class Limits:
    steps: int | None  # The schedule is fitted into these, or into `minutes`, whichever run out first.
    minutes: float | None
    stop_at: float  # A step at which the schedule is cut short.
    save_every: int
    validations: int
    may_skip_validations: bool
    first_input_only_from: float


class Loop:
    def __init__(self, job: Trainee, limits: Limits) -> None:
        self.job = job
        self.header = job.header
        self.limits = limits
        self.agree = engines.current().agree
        self.budget = Budget(limits.steps, None, job.header.seconds)
        self._count_as_preparation(0.0)
        self.progress = self._progress()
        self.validate_from = 0.0  # Seconds of the budget.

    @property
    def is_done(self) -> bool:
        return self.progress >= 1 or self.header.step >= self.limits.stop_at

    def run(self, title: str) -> None:
        recent = []
        batches = self._batches()
        with fraction_bar(title, self.progress) as bar:
            while not self.is_done:
                before = self.progress
                recent.append(self._step(batches))
                if self.is_done or crosses(before, self.progress, CURVE_POINTS):
                    bar.set_postfix_str(self._note(recent), refresh=False)
                    recent.clear()
                if self.job.writes:
                    self._pause(crosses(before, self.progress, self.limits.validations))
                bar.update(self.progress - before)
        self.agree(0.0)  # No worker leaves before the last checkpoint is written.

    def _progress(self) -> float:
        return float(self.agree(self.budget.progress(self.header.step)))

    def _count_as_preparation(self, seconds: float) -> None:
        """Preparation comes off a time limit, but never more than half of it."""
        self.header.preparation += seconds
        if minutes := self.limits.minutes:
            self.budget.minutes = max(minutes - self.header.preparation / 60, minutes / 2)

    def _batches(self) -> Iterator[tuple[Batch, list[str]]]:
        batches = self.job.feed.batches(self.header.step)
        while self.progress < self.limits.first_input_only_from:
            yield next(batches)
        yield from self.job.feed.first_source().batches(self.header.step)

    def _step(self, batches: Iterator[tuple[Batch, list[str]]]) -> dict[str, float]:
        started = time.monotonic()
        batch, names = next(batches)
        waited = time.monotonic() - started
        losses = self.job.step(batch, names, self.progress)
        took = max(time.monotonic() - started, 1e-6)
        if self.header.step == 0:  # It compiled the network, which must not use up the learning rate's warm-up.
            self.budget.started += took
            self._count_as_preparation(took)
        self.header.step += 1
        self.progress = self._progress()
        return losses | {"steps_per_sec": 1 / took, "input_wait_share": waited / took}

    def _pause(self, is_due: bool) -> None:
        """Validate and save when it is time."""
        header = self.header
        paused_at = self.budget.seconds
        validates = self.is_done or (is_due and paused_at >= self.validate_from)
        if validates:
            self.job.validate(self.is_done)
            if len(header.validations) == 1:  # Leave as much time for the last one.
                self._count_as_preparation(self.budget.seconds - paused_at)
        is_save_step = header.step == 1 or header.step % self.limits.save_every == 0  # No best without a last.
        if validates or is_save_step or paused_at > header.seconds + SAVE_SECONDS:
            header.seconds = self.budget.seconds
            self.job.save_last()
        if validates and self.limits.may_skip_validations:
            self.validate_from = self.budget.seconds + TRAINING_PER_PAUSE * (self.budget.seconds - paused_at)

    def _note(self, recent: list[dict[str, float]]) -> str:
        """Log the means of recent steps, and return a line for the progress bar."""
        header = self.header
        means = {tag: float(np.mean([row[tag] for row in recent])) for tag in recent[0]}
        header.curve.append({"step": header.step, **means})
        self.job.log(means)
        best = f", best val mAP50 {header.best['mAP50']:.3f}" if header.best else ""
        return f"step {header.step}, loss {means[TOTAL]:.3f}{best}"
