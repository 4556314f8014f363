"""A GAN's training run: starting, resuming, and the loop that every process runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from gan_torch import checkpoint, devices, photos
from gan_torch.checkpoint import Header, Stored
from gan_torch.settings import Engine, Settings
from gan_torch.training import ranks, warm_start
from gan_torch.training.monitor import SHEET, Monitor
from gan_torch.training.trainer import Trainer
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files, ownership
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import Budget, fraction_bar, say

SUMMARY = "training.json"
COMPILING_KIMG = 20  # A shorter run would not win back the minute or two that compiling takes.
COMPILING_MINUTES = 3


@dataclass(frozen=True)
class Length:
    """Training ends at whichever comes first, counting earlier training in the same folder."""

    kimg: float | None = None
    minutes: float | None = None

    def steps(self, settings: Settings) -> int | None:
        if self.minutes and not self.kimg:
            return None
        return math.ceil((self.kimg or settings.kimg) * 1000 / settings.batch)

    @property
    def is_worth_compiling(self) -> bool:
        return (self.kimg or math.inf) >= COMPILING_KIMG and (self.minutes or math.inf) >= COMPILING_MINUTES


class GanJob:
    """A training in `folder`, which the caller holds. Earlier training there that cannot go on is an error."""

    def __init__(self, candidates: Sequence[Photo], folder: Path, settings: Settings, seed: int = 0) -> None:
        self.candidates = candidates
        self.folder = folder
        self.settings = settings
        self.seed = seed
        self.identity = photos.identity(candidates, settings)
        self.stored = self._earlier_training()

    def _earlier_training(self) -> Stored | None:
        if not (self.folder / checkpoint.STATE).exists():
            return None
        stored = checkpoint.load(self.folder)
        header = stored.header
        advice = "Repeat its options, or choose a new --out"
        if replace(header.settings, kimg=0) != replace(self.settings, kimg=0):
            size = header.settings.size
            raise UserError(f"{self.folder}: was trained with another preset or size ({size} px). {advice}")
        if header.seed != self.seed:
            raise UserError(f"{self.folder}: was begun with --seed {header.seed}, not {self.seed}. {advice}")
        if header.data != self.identity:
            raise UserError(
                f"{self.folder}: was trained on other photos or labels than the present ones. Choose a new --out"
            )
        return stored

    def run(
        self, length: Length, engine: Engine = Engine(), start_from: Path | None = None, spent: float = 0.0
    ) -> Header:
        """`spent` is the seconds that went on preparation. They count once, when the training begins."""
        with ownership.guarding(self.folder, checkpoint.COMMAND) as output:
            self._claim(output)
            budget = Budget(length.steps(self.settings), length.minutes)
            real = self._real_photos(start_from)
            header = self.stored.header if self.stored else self._new_header(real, start_from)
            if not self.stored:
                header.seconds = min(spent + budget.seconds, 30 * (length.minutes or 0))
            if engine.compiled is None and not length.is_worth_compiling:
                engine = replace(engine, compiled=False)
            trainer = self._trainer(real, engine, start_from)
            checkpoint.save_photos(self.folder, real)
            if ranks.count() > 1:
                engine = replace(engine, precision=devices.name_of(trainer.precision))
                ranks.from_first((header, real, engine, checkpoint.on_cpu(trainer.state())))
            self._loop(trainer, real, header, Budget(budget.steps, length.minutes, header.seconds))
            self._write_summary(header, real)
        return header

    def _claim(self, output: ownership.Output) -> None:
        """Refuse before the long work. Files that load as a GAN's are ours, wherever they were copied from."""
        stored = [self.folder / name for name in (checkpoint.STATE, checkpoint.PHOTOS)]
        shown = [self.folder / name for name in (SHEET, SUMMARY)]
        if self.stored:
            checkpoint.load_photos(self.folder)
            output.adopt(*stored)
        output.check(*stored, *shown)

    def _real_photos(self, start_from: Path | None) -> photos.RealPhotos:
        real = photos.load(self.candidates, self.settings)
        source = self.folder if self.stored else start_from
        if not source:
            return real
        return replace(real, digests=sorted({*real.digests, *warm_start.inherited(source, self.candidates)}))

    def _new_header(self, real: photos.RealPhotos, start_from: Path | None) -> Header:
        is_gradual = self.settings.gradual_classes and not start_from and len(real.classes) > 1
        return Header(self.settings, real.classes, self.identity, self.seed, conditioning=0.0 if is_gradual else 1.0)

    def _trainer(self, real: photos.RealPhotos, engine: Engine, start_from: Path | None) -> Trainer:
        trainer = Trainer(self.settings, len(real.classes), self.seed, engine)
        processes = f", in {ranks.count()} processes" if ranks.count() > 1 else ""
        where = f"{devices.describe(trainer.device)} in {devices.name_of(trainer.precision)}{processes}"
        say(f"The GAN trains on {where}. {devices.why_no_gpu() or ''}".strip())
        if self.stored:
            say(f"Resuming {self.folder} at {self.stored.header.kimg:.1f} kimg")
            trainer.restore(self.stored.weights, self.stored.optimizers)
        elif start_from:
            warm_start.load(trainer.gan, real.classes, start_from)
        return trainer

    def _loop(self, trainer: Trainer, real: photos.RealPhotos, header: Header, budget: Budget) -> None:
        monitor = Monitor(self.folder, trainer, real, header, budget, self.stored.best if self.stored else None)
        steps = _steps(trainer, real, header)
        with fraction_bar(f"Training the GAN at {self.settings.size} px", monitor.progress) as bar:
            while ranks.from_first(monitor.progress < 1):  # This process's clock decides for all.
                monitor.after_step(next(steps))
                bar.update(monitor.progress - bar.n)
                bar.set_postfix_str(f"{header.kimg:.1f} kimg", refresh=False)

    def _write_summary(self, header: Header, real: photos.RealPhotos) -> None:
        summary = {
            "size": self.settings.size,
            "lesions": self.settings.lesions,
            "kimg": header.kimg,
            "seconds": header.seconds,
            "curve": header.curve,
            "best": header.best,
            "trained_on": real.digests,
        }
        files.write_json(self.folder / SUMMARY, summary)
        best = f", and was best at {header.best['kimg']:.1f}" if header.best else ""
        done = f"{header.kimg:.1f} kimg in {header.seconds / 60:.1f} min{best}"
        say(f"{self.folder} has trained for {done}. See {self.folder / SHEET}")


def train(
    candidates: Sequence[Photo],
    run: Path,
    settings: Settings,
    kimg: float | None = None,
    minutes: float | None = None,
    seed: int = 0,
    engine: Engine = Engine(),
    start_from: Path | None = None,
) -> Header:
    return GanJob(candidates, run, settings, seed).run(Length(kimg, minutes), engine, start_from)


def assist() -> None:
    """The work of every process but the first, which sends them all they need. They touch no file of the run."""
    header, real, engine, state = ranks.from_first()
    trainer = Trainer(header.settings, len(header.classes), header.seed, engine)
    trainer.restore(*state)
    steps = _steps(trainer, real, header)
    while ranks.from_first():
        next(steps)


def _steps(trainer: Trainer, real: photos.RealPhotos, header: Header) -> Iterator[torch.Tensor]:
    """Takes a step whenever the next one's figures are asked for."""
    batches = photos.Batches(real, header.settings, header.seed)
    strength = None
    while True:
        header.conditioning = ranks.from_first(header.conditioning)
        if strength != header.conditioning:
            strength = header.conditioning
            trainer.condition(strength)
        figures = trainer.step(header.step, *batches[header.step])
        header.step += 1
        yield figures
