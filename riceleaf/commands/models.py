"""The command that trains a detector."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from detect_tf import DEFAULT_DETECTOR
from riceleaf.commands import options
from riceleaf_tools.util import shell

if TYPE_CHECKING:
    from riceleaf_tools.data.dataset import DataOptions


@click.command(epilog=options.DATA)
@options.split_data
@options.out("the model, its records and its logs. Running again resumes")
@click.option(
    "--config",
    help=f"A shipped config's name, or a pipeline.config file. [default: that of --start-from, or {DEFAULT_DETECTOR}]",
)
@click.option(
    "--start-from",
    metavar="MODEL",
    help="Begin with what an earlier training has learnt, even of other classes: its --out folder, or `included` for "
    "the detector that comes with riceleaf. [default: the config's ImageNet weights]",
)
@options.minutes
@options.steps
def train(
    source: "DataOptions",
    out: Path,
    config: str | None,
    start_from: str | None,
    minutes: float | None,
    steps: int | None,
) -> None:
    """Write records from DATA and train one detector on them."""
    from riceleaf.tasks import training

    result = training.train(source, out, config, minutes, steps, start_from)
    typed = shell.quote(out)
    evaluate = f"riceleaf evaluate {typed}, or " if result.test_photos else ""
    click.echo(f"Next: {evaluate}riceleaf detect PHOTOS --model {typed}")
