"""`run`, `study` and `demo`: every stage from one command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gan_torch import settings as gan_settings
from riceleaf.commands import options
from riceleaf.pipeline.presets import ARM_KINDS, PRESETS, Recipe
from riceleaf_tools.util import shell

if TYPE_CHECKING:
    from riceleaf_tools.data.dataset import DataOptions

WHOLE_PHOTO_GANS = [name for name, settings in gan_settings.PRESETS.items() if not settings.lesions]


def _recipe(command: Any) -> Any:
    """The fields of `Recipe`, but for `gan`, whose choices differ by command."""
    for option in (
        options.gan_python,
        click.option("--count", type=options.COUNT, help="Synthetic images to make. [default: the preset's]"),
        options.kimg,
        options.size,
        options.steps,
        click.option(
            "--width",
            type=options.Amount(0.01, 4),
            help="Scale the width of a detector without pretraining. [default: 1]",
        ),
        click.option(
            "--config",
            multiple=True,
            help="A detector config's name or file. May be repeated. [default: the preset's]",
        ),
        options.minutes,
        click.option(
            "--preset",
            type=click.Choice(list(PRESETS)),
            help="The detectors, the GAN and the filter. [default: gpu if PyTorch finds one, else cpu]",
        ),
    ):
        command = option(command)
    return command


@click.command(epilog=options.DATA)
@options.split_data
@options.out("the report, the model and all that led to them. Running again resumes")
@_recipe
@click.option(
    "--gan", type=click.Choice(list(gan_settings.PRESETS)), help="A preset of `gan train`. [default: the preset's]"
)
def run(out: Path, source: "DataOptions", **recipe: Any) -> None:
    """Train with and without GAN images, and keep the better.

    The verdict, the scores and the pictures are in report.html.
    """
    _run(out, source, Recipe(**recipe))


def _run(out: Path, source: "DataOptions", recipe: Recipe, drawn: bool = False) -> None:
    from riceleaf.pipeline import run as work

    results = work.run(out, source, recipe, drawn)
    for comparison in results["comparisons"]:
        click.echo(comparison["verdict"])
    kept = results["arms"][results["kept"]]["test"]["mean"]
    leaves = " on drawn leaves" if drawn else ""
    click.echo(f"Kept {results['kept']}: test mAP50 {kept['AP50']:.3f}, mAP70 {kept['AP70']:.3f}{leaves}")
    click.echo(f"Open {out / 'report.html'}, or try: riceleaf detect PHOTOS --model {shell.quote(out)}")


@click.command(epilog=options.DATA)
@options.split_data
@options.out("the report, its tables and figures, and every training. Running again resumes")
@click.option(
    "--folds",
    type=click.IntRange(2, 50),
    help="Groups of photos that are held out in turn. [default: those in the fold column of --split, or 5]",
)
@click.option("--seeds", type=click.IntRange(1, 100), default=2, help="Trainings of each arm in each fold.")
@click.option(
    "--arm",
    multiple=True,
    help=f"One of {', '.join(ARM_KINDS)}, perhaps with options, as in gan_lesions:share=0.25,finish=0.2. "
    "May be repeated. The standard arm always runs. [default: all six]",
)
@click.option(
    "--protocol",
    multiple=True,
    type=click.Choice(["clean", "explore", "paper", "first-paper", "second-paper"]),
    help="clean: folds by scene. explore: the training and validation splits only. paper: both papers' orders, "
    "which leak. May be repeated. [default: clean]",
)
@click.option("--photos", type=options.COUNT, help="Train on only this many photos a class. [default: all]")
@_recipe
@click.option("--gan", type=click.Choice(WHOLE_PHOTO_GANS), help="The GAN for whole photos. [default: the preset's]")
@click.option(
    "--backbone",
    multiple=True,
    help="Put each detector on this one, such as resnet50. May be repeated. [default: its own]",
)
@click.option("--jobs", type=click.IntRange(1, 1000), help="Jobs at once. [default: one a GPU; on a CPU, 2 or more]")
@click.option(
    "--profile",
    help="Send the jobs to a cluster: slurm, slurm-cpu, or a folder with a Snakemake profile. [default: run them here]",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Only time a few steps, and print the jobs, their time, and the smallest gain that they can find.",
)
def study(
    out: Path,
    source: "DataOptions",
    folds: int | None,
    seeds: int,
    arm: tuple[str, ...],
    protocol: tuple[str, ...],
    photos: int | None,
    backbone: tuple[str, ...],
    jobs: int | None,
    profile: str | None,
    dry_run: bool,
    **recipe: Any,
) -> None:
    """Test over folds and seeds whether a GAN helps.

    It writes the tables and figures for a paper.
    """
    from riceleaf.study import design, start

    request = design.Request(Recipe(**recipe), folds, seeds, arm, protocol, photos, backbone, jobs, profile)
    if dry_run:
        click.echo(start.forecast(out, source, request))
        return
    for section in start.study(out, source, request).values():
        click.echo(f"{section['verdict']} {section['warning']}".strip())
    click.echo(f"Open {out / 'report.html'}")


@click.command()
@options.out("the drawn leaves, the report and the model")
@click.option("--minutes", type=options.POSITIVE, default=6, help="Fit the whole schedule into this time.")
@options.gan_python
def demo(out: Path, minutes: float, gan_python: str | None) -> None:
    """Try `run` on cartoon leaves. It needs no photos and downloads nothing."""
    from riceleaf_tools.data import dataset, demo_leaves
    from riceleaf_tools.util import ownership

    click.echo("These leaves are drawn by code. The scores show that the pipeline works, and say nothing of real rice.")
    with ownership.writing(out, "demo"):
        demo_leaves.write(leaves := out / "drawn_leaves", per_class=80)
    _run(out, dataset.DataOptions([leaves]), Recipe("demo", minutes, gan_python=gan_python), drawn=True)
