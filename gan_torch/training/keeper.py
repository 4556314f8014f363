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

SNAPSHOTS = 10  # Spread evenly over the run.
JUDGING_KIMG = 2  # The least training that is worth scoring a snapshot for.
CURVE_POINTS = 100
CLASSES_FROM, CLASSES_BY = 0.1, 0.3  # Shares of the run between which gradual classes come in.


class Keeper:
    def __init__(
        self,
        run: Path,
        trainer: Trainer,
        real: photos.RealPhotos,
        header: Header,
        budget: Budget,
        best: dict[str, torch.Tensor] | None,
    ) -> None:
        self.run, self.trainer, self.real = run, trainer, real
        self.header, self.budget, self.best = header, budget, best
        self.share, self.judge = budget.share(header.step), snapshots.Judge(real, header.settings)
        self.recent: list[torch.Tensor] = []
        self.setup = 0.0  # The part of a budget in minutes that went by before the first step had ended.

    def after_step(self, figures: torch.Tensor) -> float:
        """Returns the share of the run that is done."""
        header, before, self.share = self.header, self.share, self.budget.share(self.header.step)
        if header.step == 1 and self.budget.steps is None and self.share < 1:
            self.setup = self.share  # Compiling can take the whole time in which the classes should come in.
        trained = (self.share - self.setup) / (1 - self.setup)
        rise = (trained - CLASSES_FROM) / (CLASSES_BY - CLASSES_FROM)
        header.conditioning = float(np.clip(rise, header.conditioning, 1))
        self.recent.append(figures)
        if crosses(before, self.share, CURVE_POINTS):
            means = zip(FIGURES[:3], torch.stack(self.recent).nanmean(0).tolist(), strict=False)
            header.curve.append({"kimg": header.kimg, "p": self.trainer.gan.augment.p.item(), **dict(means)})
            self.recent.clear()
        if (is_due := crosses(before, self.share, SNAPSHOTS)) or self.budget.seconds > header.seconds + SAVE_SECONDS:
            weights, optimizers = self.trainer.state()
            if not torch.stack([tensor.isfinite().all() for tensor in weights.values()]).all():
                raise UserError(
                    f"{self.run}: the GAN diverged at {header.kimg:.1f} kimg. Its last good checkpoint, if any, is kept"
                )
            if is_due:
                self._snapshot()
            header.seconds = self.budget.seconds
            checkpoint.save(self.run, Stored(header, weights, optimizers, self.best))
        return self.share

    def _snapshot(self) -> None:
        header, average = self.header, self.trainer.gan.average
        judged_at = max((row["kimg"] for row in header.curve if "kid" in row), default=0)
        is_due = header.kimg >= judged_at + JUDGING_KIMG or (self.share == 1 and header.best)
        if is_due and header.conditioning == 1:
            header.curve[-1]["kid"] = kid = self.judge(average)
            if not header.best or header.best["features"] != self.judge.features.name or kid < header.best["kid"]:
                header.best = {"kimg": header.kimg, "kid": kid, "features": self.judge.features.name}
                self.best = checkpoint.on_cpu(average.state_dict())
        sheet = snapshots.sheet(average, self.real, header.kimg)
        drawing.save_sheet(self.run / "samples" / f"{header.kimg:08.2f}_kimg.png", sheet)
        if not header.best or header.best["kimg"] == header.kimg:
            drawing.save_sheet(self.run / "samples.png", sheet)
