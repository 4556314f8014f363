"""From the options of `riceleaf study` to its plan, checked against the photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from riceleaf.pipeline import scheduler, workflow
from riceleaf.pipeline.plan import CLEAN, EXPLORE, FIRST_PAPER, GAN, MEASURED, SECOND_PAPER, Gan, Plan, Training
from riceleaf.pipeline.presets import ARM_KINDS, LESION_GAN, Recipe
from riceleaf.study import arms, folds
from riceleaf_tools.data import splits
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo
from riceleaf_tools.synthesis import lesions
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import cores, say

MOST_TRAININGS = 5000
CLUSTER_JOBS = 20


@dataclass(frozen=True)
class Request:
    """The options of `riceleaf study`. What is empty or None has its default."""

    recipe: Recipe
    folds: int | None
    seeds: int
    arms: Sequence[str]
    protocols: Sequence[str]
    photos: int | None  # Training photos a class.
    backbones: Sequence[str]
    jobs: int | None
    profile: str | None


@dataclass(frozen=True)
class Design:
    plan: Plan
    configs: dict[str, str]  # By detector.
    photos: dict[str, list[Photo]]  # By fold, with their splits there.
    data: Dataset  # As it was read.
    profile: Path | None


def make(out: Path, source: DataOptions, request: Request) -> Design:
    recipe = request.recipe
    profile = scheduler.profile(request.profile) if request.profile else None
    choices = [arms.Choice.parse(text) for text in request.arms or ARM_KINDS]
    machine = workflow.surroundings(recipe, on_cluster=bool(profile))
    configs = workflow.detectors(recipe.config or machine.preset.detectors, recipe.width, request.backbones)

    data = splits.load(out, source)
    protocols, photos = _divided(data, request, source.seed)
    if any(choice.needs_lesions for choice in choices) and not all(map(lesions.are_enough, photos.values())):
        choices = _without_lesions(choices, request, data)
    compared, sources = arms.build(choices, machine.preset, recipe.count)
    trainings = _trainings(list(configs), list(compared), range(source.seed, source.seed + request.seeds))
    if (total := len(photos) * len(trainings)) > MOST_TRAININGS:
        raise UserError(f"{total} trainings are past the limit of {MOST_TRAININGS}. Ask for fewer folds, seeds or arms")

    presets = {GAN: recipe.gan or machine.preset.gan, arms.GAN_OF_LESIONS: LESION_GAN}
    plan = Plan(
        data=[root.resolve().name for root in data.roots],
        folds=protocols,
        steps=dict.fromkeys(configs, recipe.steps),
        gans={made.gan: Gan(presets[made.gan], recipe.size, recipe.kimg) for made in sources.values() if made.gan},
        sources=sources,
        arms=compared,
        trainings=trainings,
        features=machine.preset.features,
        measured=None if machine.gpus or profile else MEASURED,
        seed=source.seed,
        gan_python=machine.gan_python,
        photos=request.photos,
        jobs=request.jobs or (CLUSTER_JOBS if profile else _jobs_here(machine.gpus)),
        gpus=[] if profile else machine.gpus,
        cluster=bool(profile),
    )
    return Design(plan, configs, photos, data, profile)


def _divided(data: Dataset, request: Request, seed: int) -> tuple[dict[str, str], dict[str, list[Photo]]]:
    """Each fold's protocol, and its photos."""
    if synthetic := len(data.photos) - len(data.real):
        say(f"Note: {synthetic} synthetic images in DATA are left out, since each fold must make its own")
    real = [photo for photo in data.real if photo.split]
    protocols: dict[str, str] = {}
    photos: dict[str, list[Photo]] = {}
    for protocol in _protocols(request.protocols):
        divided = folds.divide(real, protocol, request.folds, request.photos, seed)
        protocols |= dict.fromkeys(divided, protocol)
        photos |= divided
    return protocols, photos


def _without_lesions(choices: list[arms.Choice], request: Request, data: Dataset) -> list[arms.Choice]:
    if request.arms:
        raise UserError(f"{data.roots[0]}: in some fold, {lesions.TOO_FEW}. Leave out the arms with lesions")
    say(f"Note: in some fold, {lesions.TOO_FEW}, so the arms with lesions are left out")
    return [choice for choice in choices if not choice.needs_lesions]


def _trainings(detectors: list[str], compared: list[str], seeds: range) -> dict[str, Training]:
    return {
        f"{detector}_{arm}_seed{seed}": Training(detector, arm, seed)
        for detector in detectors
        for arm in compared
        for seed in seeds
    }


def _jobs_here(gpus: list[str]) -> int:
    """One a GPU. On a CPU, small networks gain more from a second job than from a second thread."""
    return len(gpus) or max(min(cores(), 2), cores() // 8)


def _protocols(names: Sequence[str]) -> list[str]:
    wanted = {name.replace("-", "_") for name in names or [CLEAN]}
    if "paper" in wanted:
        wanted |= {FIRST_PAPER, SECOND_PAPER}
    return [name for name in (CLEAN, EXPLORE, FIRST_PAPER, SECOND_PAPER) if name in wanted]
