"""A GAN's training run: starting, resuming, and the loop that every process runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from gan_torch import checkpoint, photos
from gan_torch.checkpoint import Header, Stored
from gan_torch.settings import Engine, Settings
from gan_torch.training import ranks, warm_start
from gan_torch.training.keeper import Keeper
from gan_torch.training.trainer import Trainer
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import Budget, say, share_bar

COMPILING_KIMG, COMPILING_MINUTES = 20, 3  # A shorter run would not win back the minute or two that compiling takes.


def train(
    candidates: Sequence[Photo],
    run: Path,
    settings: Settings,
    kimg: float | None = None,
    minutes: float | None = None,
    seed: int = 0,
    spent: float = 0.0,
    engine: Engine = Engine(),
    start_from: Path | None = None,
) -> Header:
    """Train in `run`, which the caller holds, until `kimg` or `minutes`, counting earlier training there.

    `spent` is the seconds that went on preparation. They count once, when the run begins.
    """
    steps = None if minutes and not kimg else math.ceil((kimg or settings.kimg) * 1000 / settings.batch)
    budget, real = Budget(steps, minutes), photos.load(candidates, settings)
    header = Header(settings, real.classes, photos.identity(candidates, settings), seed, conditioning=0.0)
    header.seconds = min(spent + budget.seconds, 30 * (minutes or 0))
    stored = resumable(run, candidates, settings, seed)
    if source := run if stored else start_from:
        real = replace(real, digests=sorted({*real.digests, *warm_start.inherited(source, candidates)}))
    if engine.compiled is None and ((kimg or math.inf) < COMPILING_KIMG or (minutes or math.inf) < COMPILING_MINUTES):
        engine = replace(engine, compiled=False)
    trainer = Trainer(settings, len(real.classes), seed, engine)
    if stored:
        header = stored.header
        say(f"Resuming {run} at {header.kimg:.1f} kimg")
        trainer.restore(stored.weights, stored.optimizers)
    elif start_from:
        warm_start.load(trainer.gan, real.classes, start_from)
    if not stored and (start_from or not settings.gradual_classes or len(real.classes) == 1):
        header.conditioning = 1.0
    checkpoint.save_photos(run, real)

    if ranks.count() > 1:
        engine = replace(engine, precision=str(trainer.precision).removeprefix("torch."))
        ranks.from_first((header, real, engine, checkpoint.on_cpu(trainer.state())))
    keeper = Keeper(run, trainer, real, header, Budget(steps, minutes, header.seconds), stored.best if stored else None)
    where = f"{trainer.device.type}{f' of {ranks.count()} processes' * (ranks.count() > 1)}"
    with share_bar(f"Training the GAN at {settings.size} px on the {where}", keeper.share) as bar:

        def after_step(figures: torch.Tensor) -> float:
            bar.update(keeper.after_step(figures) - bar.n)
            bar.set_postfix_str(f"{header.kimg:.1f} kimg", refresh=False)
            return keeper.share

        _steps(trainer, real, header, keeper.share, after_step)
    summary = {name: getattr(header, name) for name in ("kimg", "seconds", "curve", "best")} | {
        "trained_on": real.digests
    }
    files.write_json(run / "training.json", {"size": settings.size, "lesions": settings.lesions, **summary})
    chosen = f", and was best at {header.best['kimg']:.1f}" if header.best else ""
    done = f"{header.kimg:.1f} kimg in {header.seconds / 60:.1f} min{chosen}"
    say(f"{run} has trained for {done}. See {run / 'samples.png'}")
    return header


def assist() -> None:
    """The work of every process but the first, which sends them all they need. They touch no file of the run."""
    header, real, engine, state = ranks.from_first()
    trainer = Trainer(header.settings, len(header.classes), header.seed, engine)
    trainer.restore(*state)
    _steps(trainer, real, header, 0.0, lambda _: 0.0)


def _steps(
    trainer: Trainer, real: photos.RealPhotos, header: Header, share: float, after: Callable[[torch.Tensor], float]
) -> None:
    """The first process's clock decides for all how far the run is."""
    batches, strength = photos.Batches(real, header.settings, header.seed), None
    while True:
        share, header.conditioning = ranks.from_first((share, header.conditioning))
        if share >= 1:
            return
        if strength != header.conditioning:
            trainer.condition(strength := header.conditioning)
        figures = trainer.step(header.step, *batches[header.step])
        header.step += 1
        share = after(figures)


def resumable(run: Path, candidates: Sequence[Photo], settings: Settings, seed: int) -> Stored | None:
    """The earlier training in `run`, if it has one. One that cannot go on with these arguments is an error."""
    if not (run / checkpoint.STATE).exists():
        return None
    header, advice = (stored := checkpoint.load(run)).header, "Repeat its options, or choose a new --out"
    if replace(header.settings, kimg=0) != replace(settings, kimg=0):
        raise UserError(f"{run}: was trained with another preset or size ({header.settings.size} px). {advice}")
    if header.seed != seed:
        raise UserError(f"{run}: was begun with --seed {header.seed}, not {seed}. {advice}")
    if header.data != photos.identity(candidates, settings):
        raise UserError(f"{run}: was trained on other photos or labels than the present ones. Choose a new --out")
    return stored
