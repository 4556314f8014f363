"""`riceleaf gan ...`. These commands move to the GAN's environment by themselves."""

import time
from pathlib import Path
from typing import Any

import click

from gan_torch import settings
from riceleaf import environments
from riceleaf.commands import options
from tools.errors import UserError, listing

run_folder = click.argument("run", type=options.PATH)


@click.group()
def gan() -> None:
    """Train StyleGAN2-ADA, generate images, and measure them."""


@gan.command()
@options.split_data
@options.out("the generator and its sample sheets. Running again resumes")
@click.option("--preset", type=click.Choice(list(settings.PRESETS)), help="[default: gpu if there is one, else cpu]")
@options.size
@options.kimg
@options.minutes
@options.gan_python
def train(
    out: Path, preset: str | None, size: int | None, kimg: float, minutes: float, gan_python: str | None, **reading: Any
) -> None:
    """Train on DATA's training photos. Classes come from the boxes, else from the folders; there may be none."""
    environments.move_to_gan_environment(gan_python)
    started = time.monotonic()
    from gan_torch import trainer, training
    from tools import files

    chosen = settings.choose(preset or ("gpu" if trainer.best_device().type == "cuda" else "cpu"), size)
    data = options.read_split(out, **reading)
    with files.output_folder(out):
        options.keep_split(data, out, reading["split"], reading["seed"])
        training.train(data.photos, out, chosen, kimg, minutes, reading["seed"], time.monotonic() - started)


@gan.command()
@run_folder
@options.out("the images. Those of an earlier export go, unless a person has labelled them")
@click.option("--count", required=True, type=options.COUNT, help="Images in all, shared equally among the classes.")
@click.option(
    "--threshold",
    type=options.Amount(0),
    help="Keep a Laplacian variance above this; the paper has 100. [default: limits per class from the real photos]",
)
@options.seed
@options.gan_python
def generate(run: Path, out: Path, count: int, threshold: float | None, seed: int, gan_python: str | None) -> None:
    """Write PNGs that pass the sharpness filter, in a folder per class."""
    environments.move_to_gan_environment(gan_python)
    from tabulate import tabulate

    from gan_torch import export
    from tools import files

    with files.output_folder(out):
        yields = export.generate(run, out, count, threshold, seed)
    click.echo(tabulate([[got.name, got.kept, got.tried] for got in yields], ["class", "kept", "tried"]))
    click.echo(f"See {out / export.SHEET}")
    if short := [got.shortfall() for got in yields if got.kept < got.wanted]:
        raise UserError(
            listing(f"{run} makes too few sharp images. Train it longer, or give a lower --threshold", short)
        )


@gan.command()
@run_folder
@click.option(
    "--features",
    type=click.Choice(["inception", "random"]),
    default="inception",
    help="Inception-v3 is a 96 MB download; random convolutions need none.",
)
@options.gan_python
def metrics(run: Path, features: str, gan_python: str | None) -> None:
    """FID, KID, precision and recall against the training photos, per class."""
    environments.move_to_gan_environment(gan_python)
    from tabulate import tabulate

    from gan_torch import checkpoint, metrics
    from gan_torch.features import KINDS

    checkpoint.load_photos(run)  # A wrong path should fail before the download.
    result = metrics.measure(run, KINDS[features]())
    headers = {"fid": "FID", "kid": "KID", "photos": "distinct photos"}
    click.echo(tabulate(result["rows"], headers, floatfmt=".3f", missingval="too few"))
    click.echo(f"On {result['features']}. FID runs high on few photos; KID does not. Saved in {run / 'metrics.json'}")
