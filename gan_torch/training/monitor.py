"""What happens between a run's steps: the clock, the classes' strength, the curve, snapshots and checkpoints."""

from pathlib import Path

import numpy as np
import torch

from gan_torch import checkpoint, photos
from gan_torch.checkpoint import Header, Stored
from gan_torch.training import snapshots
from gan_torch.training.phases import FIGURES
from gan_torch.training.trainer import Trainer
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import SAVE_SECONDS, Budget, crosses
from riceleaf_tools.vision import drawing

SHEET = "samples.png"
SNAPSHOTS = 10  # Spread evenly over the run.
SCORING_KIMG = 2  # The least training that is worth scoring a snapshot for.
CURVE_POINTS = 100
CLASSES_FROM = 0.1  # Gradual classes come in between these two points of the run's progress.
CLASSES_BY = 0.3


class Monitor:
    def __init__(
        self,
        run: Path,
        trainer: Trainer,
        real: photos.RealPhotos,
        header: Header,
        budget: Budget,
        best: dict[str, torch.Tensor] | None,
    ) -> None:
        self.run = run
        self.trainer = trainer
        self.real = real
        self.header = header
        self.budget = budget
        self.best = best
        self.scorer = snapshots.Scorer(real, header.settings)
        self.progress = budget.progress(header.step)
        self.setup = 0.0  # The progress of a run by minutes when its first step had ended.
        self.recent: list[torch.Tensor] = []

    def after_step(self, figures: torch.Tensor) -> None:
        before = self.progress
        self.progress = self.budget.progress(self.header.step)
        self._raise_conditioning()
        self.recent.append(figures)
        if crosses(before, self.progress, CURVE_POINTS):
            self._extend_curve()
        is_snapshot = crosses(before, self.progress, SNAPSHOTS)
        if is_snapshot or self.budget.seconds > self.header.seconds + SAVE_SECONDS:
            self._save(is_snapshot)

    def _raise_conditioning(self) -> None:
        if self.header.step == 1 and self.budget.steps is None and self.progress < 1:
            self.setup = self.progress  # Compiling can take the whole time in which the classes should come in.
        trained = (self.progress - self.setup) / (1 - self.setup)
        rise = (trained - CLASSES_FROM) / (CLASSES_BY - CLASSES_FROM)
        self.header.conditioning = float(np.clip(rise, self.header.conditioning, 1))

    def _extend_curve(self) -> None:
        means = dict(zip(FIGURES, torch.stack(self.recent).nanmean(0).tolist(), strict=True))
        del means["path_length"]  # Zero on most steps.
        self.header.curve.append({"kimg": self.header.kimg, "p": self.trainer.gan.augment.p.item(), **means})
        self.recent.clear()

    def _save(self, is_snapshot: bool) -> None:
        header = self.header
        weights, optimizers = self.trainer.state()
        if not torch.stack([tensor.isfinite().all() for tensor in weights.values()]).all():
            raise UserError(
                f"{self.run}: the GAN diverged at {header.kimg:.1f} kimg. Its last good checkpoint, if any, is kept"
            )
        if is_snapshot:
            self._score()
            self._draw_sheet()
        header.seconds = self.budget.seconds
        checkpoint.save(self.run, Stored(header, weights, optimizers, self.best))

    def _score(self) -> None:
        header = self.header
        scored_at = max((row["kimg"] for row in header.curve if "kid" in row), default=0)
        is_due = header.kimg >= scored_at + SCORING_KIMG or (self.progress == 1 and header.best)
        if not is_due or header.conditioning < 1:
            return
        kid = self.scorer(self.trainer.gan.average)
        features = self.scorer.features.name
        header.curve[-1]["kid"] = kid
        if not header.best or header.best["features"] != features or kid < header.best["kid"]:
            header.best = {"kimg": header.kimg, "kid": kid, "features": features}
            self.best = checkpoint.on_cpu(self.trainer.gan.average.state_dict())

    def _draw_sheet(self) -> None:
        header = self.header
        sheet = snapshots.sheet(self.trainer.gan.average, self.real, header.kimg)
        drawing.save_sheet(self.run / "samples" / f"{header.kimg:08.2f}_kimg.png", sheet)
        if not header.best or header.best["kimg"] == header.kimg:
            drawing.save_sheet(self.run / SHEET, sheet)
