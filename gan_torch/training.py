"""A GAN's training run: batches, sample sheets, checkpoints and resuming."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gan_torch import checkpoint, photos, sampling
from gan_torch.checkpoint import Header
from gan_torch.settings import Settings
from gan_torch.trainer import Trainer, best_device, seed_torch
from tools import drawing, files
from tools.boxes import orient
from tools.dataset import Photo
from tools.errors import UserError
from tools.progress import SAVE_SECONDS, Budget, crosses, say, share_bar

SHEETS = 10  # Spread evenly over the run.
SHEET_CLASSES = 12
CURVE_POINTS = 100


def real_batch(real: photos.RealPhotos, settings: Settings, seed: int, step: int) -> tuple[torch.Tensor, torch.Tensor]:
    rng = np.random.default_rng([seed, step])
    chosen = rng.choice(len(real.labels), settings.batch, replace=len(real.labels) < settings.batch)
    pixels = np.stack([orient(real.pixels[index], int(rng.integers(settings.orientations))) for index in chosen])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(real.labels[chosen])


def train(
    candidates: Sequence[Photo],
    run: Path,
    settings: Settings,
    kimg: float | None = None,
    minutes: float | None = None,
    seed: int = 0,
    spent: float = 0.0,
) -> Header:
    """Train in `run`, which the caller holds, until `kimg` or `minutes`, counting earlier training there.

    `spent` is the seconds that went on preparation. They count once, when the run begins.
    """
    chosen, device = photos.choose(candidates), best_device()
    real = photos.load(chosen, settings.size)
    header = Header(settings, real.classes, photos.identity(chosen), seed, seconds=min(spent, 30 * (minutes or 0)))
    seed_torch(seed)
    trainer = Trainer(settings, len(real.classes), device)
    if (run / checkpoint.STATE).exists():
        header = _resume(run, trainer, header)
    checkpoint.save_photos(run, real)

    steps = None if minutes and not kimg else math.ceil((kimg or settings.kimg) * 1000 / settings.batch)
    budget = Budget(steps, minutes, header.seconds)
    share, saved_at, recent = budget.share(header.step), budget.seconds, []
    with share_bar(f"Training the GAN at {settings.size} px on the {device.type}", share) as bar:
        while share < 1:
            pixels, labels = real_batch(real, settings, header.seed, header.step)
            seed_torch(header.seed, 1, header.step)
            recent.append(trainer.step(header.step, pixels.to(device) / 127.5 - 1, labels.to(device)))
            header.step += 1
            before, share = share, budget.share(header.step)
            if crosses(before, share, CURVE_POINTS):
                means = {name: torch.stack([row[name] for row in recent]).mean().item() for name in recent[0]}
                header.curve.append({"kimg": header.kimg, "p": trainer.augment.p.item(), **means})
                bar.set_postfix_str(f"{header.kimg:.1f} kimg, p {header.curve[-1]['p']:.2f}", refresh=False)
                recent.clear()
            if crosses(before, share, SHEETS) or budget.seconds > saved_at + SAVE_SECONDS:
                header.seconds = saved_at = budget.seconds
                _save(run, trainer, header)
            if crosses(before, share, SHEETS):
                _draw_sheet(run, trainer, real, header.kimg)
            bar.update(share - before)
    files.write_json(
        run / "training.json",
        {"size": settings.size, "kimg": header.kimg, "seconds": header.seconds, "curve": header.curve},
    )
    say(f"{run} has trained for {header.kimg:.1f} kimg in {header.seconds / 60:.1f} min. See {run / 'samples.png'}")
    return header


def _resume(run: Path, trainer: Trainer, wanted: Header) -> Header:
    header, weights, optimizers = checkpoint.load(run)
    if header.data != wanted.data:
        raise UserError(f"{run}: was trained on other photos or classes than the present ones. Choose a new --out")
    if replace(header.settings, kimg=0) != replace(wanted.settings, kimg=0):
        raise UserError(
            f"{run}: was trained with another preset or size ({header.settings.size} px). "
            "Repeat its options, or choose a new --out"
        )
    trainer.load_state_dict(weights)
    for name, optimizer in trainer.optimizers.items():
        optimizer.load_state_dict(optimizers[name])
    say(f"Resuming {run} at {header.kimg:.1f} kimg")
    return header


def _save(run: Path, trainer: Trainer, header: Header) -> None:
    weights = trainer.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UserError(f"{run}: the GAN diverged at {header.kimg:.1f} kimg. Its last good checkpoint, if any, is kept")
    checkpoint.save(
        run, header, weights, {name: optimizer.state_dict() for name, optimizer in trainer.optimizers.items()}
    )


def _draw_sheet(run: Path, trainer: Trainer, real: photos.RealPhotos, kimg: float) -> None:
    rows = []
    for label, name in enumerate(real.classes[:SHEET_CLASSES]):
        rows.append((f"{name}: training photos", list(real.distinct(label)[:8])))
        rows.append((f"{name}: generated after {kimg:.1f} kimg", sampling.untruncated(trainer.average, label, 8)))
    sheet = drawing.sheet(rows)
    for path in (run / "samples" / f"{kimg:08.2f}_kimg.png", run / "samples.png"):
        drawing.save_sheet(path, sheet)
