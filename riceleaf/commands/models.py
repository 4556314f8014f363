"""The command that trains a detector."""

import shlex
from pathlib import Path
from typing import Any

import click

from riceleaf.commands import options
from riceleaf.pipeline.presets import DEFAULT_DETECTOR
from riceleaf_tools.util.errors import require


@click.command(epilog=options.DATA)
@options.split_data
@options.out("the model, its records and its logs. Running again resumes")
@click.option("--config", "name", default=DEFAULT_DETECTOR, help="A shipped config's name, or a pipeline.config file.")
@options.minutes
@options.steps
def train(out: Path, **given: Any) -> None:
    """Write records from DATA and train one detector on them."""
    require("keras", "det")
    from riceleaf.tasks import training

    training.train(out, **given)
    typed = shlex.quote(str(out))
    click.echo(f"Next: riceleaf evaluate {typed}, or riceleaf detect PHOTOS --model {typed}")
