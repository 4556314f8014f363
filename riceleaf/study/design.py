"""From the options of `riceleaf study` to its plan, checked against the photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from riceleaf.pipeline import workflow
from riceleaf.pipeline.plan import (
    CLEAN,
    EXPLORE,
    FIRST_PAPER,
    GAN,
    MEASURED,
    SECOND_PAPER,
    Gan,
    Plan,
    Training,
)
from riceleaf.pipeline.presets import ARM_KINDS, LESION_GAN
from riceleaf.study import arms, parts
from riceleaf_tools.data import splits
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo
from riceleaf_tools.synthesis import lesions
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import cores, say

MOST_TRAININGS = 5000
CLUSTER_JOBS = 20


def make(
    out: Path,
    cluster: bool,
    *,
    folds: int | None,
    seeds: int,
    arm: tuple[str, ...],
    protocol: tuple[str, ...],
    photos: int | None,
    backbone: tuple[str, ...],
    jobs: int | None,
    source: DataOptions,
    **given: Any,
) -> tuple[Plan, dict[str, str], dict[str, list[Photo]], Dataset]:
    """The plan, each detector's config, each part's photos, and the data as it was read."""
    choices, seed = [arms.Choice.parse(text) for text in arm or ARM_KINDS], source.seed
    python, gpus, chosen = workflow.surroundings(recipe := workflow.Recipe.taken_from(given))
    detectors = workflow.detectors(recipe.config or chosen.detectors, recipe.width, backbone)

    data = splits.load(out, source)
    if synthetic := len(data.photos) - len(data.real):
        say(f"Note: {synthetic} synthetic images in DATA are left out, since each fold must make its own")
    real = [photo for photo in data.real if photo.split]
    by_protocol = {name: parts.divide(real, name, folds, photos, seed) for name in _protocols(protocol)}
    divided = {part: some for own in by_protocol.values() for part, some in own.items()}
    if any(choice.needs_lesions for choice in choices) and not all(map(lesions.are_enough, divided.values())):
        if arm:
            raise UserError(f"{real[0].root}: in some fold, {lesions.TOO_FEW}. Leave out the arms with lesions")
        say(f"Note: in some fold, {lesions.TOO_FEW}, so the arms with lesions are left out")
        choices = [choice for choice in choices if not choice.needs_lesions]

    compared, sources = arms.build(choices, chosen, recipe.count)
    if (total := len(divided) * seeds * len(detectors) * len(compared)) > MOST_TRAININGS:
        raise UserError(f"{total} trainings are past the limit of {MOST_TRAININGS}. Ask for fewer folds, seeds or arms")
    presets = {GAN: recipe.gan or chosen.gan, arms.GAN_OF_LESIONS: LESION_GAN}
    plan = Plan(
        data=[root.resolve().name for root in data.roots],
        parts={part: name for name, own in by_protocol.items() for part in own},
        steps=dict.fromkeys(detectors, recipe.steps),
        gans={made.gan: Gan(presets[made.gan], recipe.size, recipe.kimg) for made in sources.values() if made.gan},
        sources=sources,
        arms=compared,
        trainings={
            f"{detector}_{name}_seed{own}": Training(detector, name, own)
            for detector in detectors
            for name in compared
            for own in range(seed, seed + seeds)
        },
        features=chosen.features,
        measured=None if gpus or cluster else MEASURED,
        seed=seed,
        gan_python=python,
        photos=photos,
        jobs=jobs or (CLUSTER_JOBS if cluster else len(gpus) or max(min(cores(), 2), cores() // 8)),
        gpus=[] if cluster else gpus,
        cluster=cluster,
    )
    return plan, detectors, divided, data


def _protocols(names: Sequence[str]) -> list[str]:
    wanted = {name.replace("-", "_") for name in names or [CLEAN]}
    wanted |= {FIRST_PAPER, SECOND_PAPER} if "paper" in wanted else set()
    return [name for name in (CLEAN, EXPLORE, FIRST_PAPER, SECOND_PAPER) if name in wanted]
