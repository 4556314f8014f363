"""`riceleaf gan ...`. These commands move to the GAN's environment by themselves."""

import functools
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gan_torch import settings
from riceleaf.commands import options
from riceleaf.pipeline import environments
from riceleaf_tools.util.errors import UserError, listing

if TYPE_CHECKING:
    from riceleaf_tools.data.dataset import DataOptions

run_folder = click.argument("run", type=options.PATH)


def filter_options(inner: Any) -> Any:
    """These options reach the command as one `rules: settings.Filter`."""

    @functools.wraps(inner)
    def command(keep_copies: bool, threshold: float | None, truncations: tuple[float, ...], **others: Any) -> None:
        inner(rules=settings.Filter(threshold, keep_copies, truncations), **others)

    for option in (
        click.option("--keep-copies", is_flag=True, help="Keep near copies of training pictures."),
        click.option(
            "--threshold",
            type=options.Amount(0),
            help="Keep a Laplacian variance above this; the paper has 100. [default: limits per class from the photos]",
        ),
        click.option(
            "--truncation",
            "truncations",
            type=options.Amount(0, 2),
            multiple=True,
            help="ψ: below 1, tidier and less varied images. Several are taken in turn. [default: the preset's]",
        ),
    ):
        command = option(command)
    return command


@click.group()
def gan() -> None:
    """Train StyleGAN2-ADA, generate images, and measure them."""


@gan.command(epilog=options.DATA)
@options.split_data
@options.out("the generator and its sample sheets. Running again resumes")
@click.option(
    "--preset",
    type=click.Choice(list(settings.PRESETS)),
    help="The networks and their schedule. [default: that of --start-from, else gpu if there is one, else cpu]",
)
@options.size
@options.kimg
@options.minutes
@click.option(
    "--start-from",
    type=options.PATH,
    help="Another run, whose classes may differ, or `included`: a GAN of rice lesions. [default: none]",
)
@click.option(
    "--precision",
    type=click.Choice(["bfloat16", "float16", "float32"]),
    help="Of the convolutions. [default: the fastest that the hardware has]",
)
@click.option(
    "--micro-batch",
    "--part",
    type=click.IntRange(min=4),
    help="Images that go through at once. Fewer need less memory, and learn the same. [default: as many as fit]",
)
@click.option(
    "--compile/--no-compile",
    "compiled",
    default=None,
    help="Compile the step. [default: on a GPU, for all but short runs]",
)
@options.gan_python
def train(
    out: Path,
    preset: str | None,
    size: int | None,
    kimg: float,
    minutes: float,
    start_from: Path | None,
    precision: str | None,
    micro_batch: int | None,
    compiled: bool | None,
    gan_python: str | None,
    source: "DataOptions",
) -> None:
    """Train on DATA's training photos. Classes come from the boxes, else from the folders; there may be none.

    For several GPUs or machines: torchrun --nproc-per-node gpu -m riceleaf gan train ...
    """
    environments.move_to_gan_environment(gan_python)
    started = time.monotonic()
    engine = settings.Engine(precision, micro_batch, compiled)
    from gan_torch import checkpoint, devices
    from gan_torch.training import job, ranks, warm_start
    from riceleaf.loading import INCLUDED
    from riceleaf_tools.data import splits
    from riceleaf_tools.util import ownership

    with ranks.joined(), devices.explained():
        if ranks.rank():
            return job.assist()
        if start_from == Path(INCLUDED):
            start_from = warm_start.INCLUDED
        if start_from and not preset:
            chosen = settings.resized(warm_start.Start.read(start_from).settings, size)
        else:
            chosen = settings.choose(preset or ("gpu" if devices.best_device().type == "cuda" else "cpu"), size)
        data = splits.load(out, source)
        with ownership.writing(out, checkpoint.COMMAND):
            training = job.GanJob(data.photos, out, chosen, source.seed)  # It may refuse, so before the split changes.
            splits.keep(data, out, source)
            training.run(job.Length(kimg, minutes), engine, start_from, spent=time.monotonic() - started)


@gan.command(epilog=options.RUN)
@run_folder
@options.out("the images. Those of an earlier export go, unless a person has labelled them")
@click.option("--count", required=True, type=options.COUNT, help="Images in all, shared equally among the classes.")
@filter_options
@options.seed
@options.gan_python
def generate(run: Path, out: Path, count: int, seed: int, gan_python: str | None, rules: settings.Filter) -> None:
    """Write PNGs that pass the filter, in a folder per class.

    They are sharp, and are not copies of training pictures.
    """
    environments.move_to_gan_environment(gan_python)
    from tabulate import tabulate

    from gan_torch.sampling import export
    from riceleaf_tools.util import folders

    with folders.held(out):
        yields = export.generate(run, out, count, rules, seed)
    rows = [[got.name, got.kept, got.tried, got.copies] for got in yields]
    click.echo(tabulate(rows, ["class", "kept", "tried", "near copies"]))
    click.echo(f"See {out / export.SHEET} and {out / export.NEAREST}")
    if short := [got.shortfall() for got in yields if got.kept < got.wanted]:
        raise UserError(
            listing(f"{run} makes too few sharp, new images. Train it longer, or give a lower --threshold", short)
        )


@gan.command(epilog=options.RUN)
@run_folder
@click.option(
    "--features",
    type=click.Choice(["dinov2", "inception", "inception-2015", "random"]),
    default="inception",
    help="All but random are downloads of about 90 MB. Only inception-2015 compares with published FID.",
)
@click.option("--weights", type=options.PATH, help="The file of inception-2015. [default: download it]")
@filter_options
@options.gan_python
def metrics(run: Path, features: str, weights: Path | None, gan_python: str | None, rules: settings.Filter) -> None:
    """Measure FID, KID, precision and recall.

    Samples are set against the training pictures. Recall is also given before and after the filter.
    """
    if weights and features != "inception-2015":
        raise UserError(f"{weights}: --weights goes with --features inception-2015")
    environments.move_to_gan_environment(gan_python)
    from tabulate import tabulate

    from gan_torch import checkpoint
    from gan_torch.metrics import quality
    from gan_torch.metrics.features import KINDS, standard
    from riceleaf_tools.util import folders, ownership

    folders.check_writable(run)
    checkpoint.load_photos(run)  # A wrong path should fail before the download.
    ownership.Output(run, checkpoint.COMMAND).check(run / quality.FILE)
    result = quality.measure(run, standard(weights) if weights else KINDS[features](), rules)
    headers = {"fid": "FID", "kid": "KID", "photos": "distinct\npictures"}
    headers |= {"recall_before_filter": "recall before\nthe filter", "recall_after_filter": "recall\nafter it"}
    click.echo(tabulate(result["rows"], headers, floatfmt=".3f", missingval="too few"))
    click.echo(f"On {result['features']}. FID runs high on few photos; KID does not. Saved in {run / quality.FILE}")
