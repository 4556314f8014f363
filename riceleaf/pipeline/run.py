"""`riceleaf run`: check everything that can be checked at once, then let Snakemake run what is stale."""

import time
from pathlib import Path
from typing import Any

from gan_torch import settings as gan_settings
from riceleaf.pipeline import scheduler, workflow
from riceleaf.pipeline.plan import (
    GAN,
    MEASURED,
    RESULTS,
    RUN,
    STANDARD,
    SYNTHETIC,
    Arm,
    Gan,
    Plan,
    Source,
    Training,
    save_photos,
)
from riceleaf.pipeline.presets import LESION_GAN, Preset, Recipe
from riceleaf_tools.data import dataset, splits
from riceleaf_tools.synthesis import lesions
from riceleaf_tools.util import files, hub
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say


def run(out: Path, source: dataset.DataOptions, recipe: Recipe, drawn: bool = False) -> dict[str, Any]:
    """Returns the content of results.json. `drawn` says that the leaves are the demo's."""
    started = time.monotonic()
    machine = workflow.surroundings(recipe)
    preset = machine.preset
    detectors = workflow.detectors(recipe.config or preset.detectors, recipe.width)
    data = splits.load(out, source)
    photos = [photo for photo in data.real if photo.split]
    _check_splits(photos, data)
    gan = _fitting_gan(photos, preset, recipe.gan)
    of_lesions = gan_settings.PRESETS[gan].lesions
    synthetic = Source(
        GAN, of_lesions, recipe.count or preset.count, preset.threshold, preset.top_up, preset.keep_copies
    )

    if gan_settings.PRESETS[gan].projected:  # Now, and not after the standard arm.
        hub.weights(gan_settings.RESNET, "With `--config ssd_light --gan plain`, no download is needed")
    with workflow.held(out, is_study=False):
        splits.keep(data, out, source)
        save_photos(out, photos)
        workflow.save_detectors(out, detectors)
        plan = Plan(
            data=[root.resolve().name for root in data.roots],
            folds={".": RUN},
            steps=dict.fromkeys(detectors, recipe.steps),
            gans={GAN: Gan(gan, recipe.size, recipe.kimg)},
            sources={SYNTHETIC: synthetic},
            arms={STANDARD: Arm(), GAN: Arm(SYNTHETIC, True, preset.synthetic_fraction, preset.finish)},
            trainings={
                f"{name}_{arm}": Training(name, arm, source.seed) for name in detectors for arm in (STANDARD, GAN)
            },
            features=preset.features,
            measured=MEASURED if recipe.minutes else None,
            seed=source.seed,
            gan_python=machine.gan_python,
            corrections={".": workflow.corrections(out)},
            drawn=drawn,
            minutes=recipe.minutes,
            reading_seconds=time.monotonic() - started,
        )
        if scheduler.prepare(out, plan):
            scheduler.make(out, plan)
    return dict(files.read_json(out / RESULTS))


def _check_splits(photos: list[dataset.Photo], data: dataset.Dataset) -> None:
    for split in ("train", "val", "test"):
        if not any(photo.boxes for photo in photos if photo.split == split):
            raise UserError(
                f"{', '.join(map(str, data.roots))}: no photo with a box is in the {split} split. `run` needs all "
                "three splits, so label more distinct photos, or check --split"
            )
    if synthetic := len(data.photos) - len(data.real):
        say(f"Note: {synthetic} synthetic images in DATA are left out, since the standard arm must be real photos only")


def _fitting_gan(photos: list[dataset.Photo], preset: Preset, asked_for: str | None) -> str:
    """Some labels box whole leaves, and leave no lesions to learn."""
    name = asked_for or (LESION_GAN if preset.lesions else preset.gan)
    if not gan_settings.PRESETS[name].lesions or lesions.are_enough(photos):
        return name
    if asked_for:
        raise UserError(f"{photos[0].root}: {lesions.TOO_FEW}. Choose another --gan")
    say(f"Note: {lesions.TOO_FEW}, so the GAN draws whole photos")
    return preset.gan
