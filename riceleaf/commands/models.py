"""Commands that train a detector or score it."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from riceleaf.commands import options
from riceleaf.pipeline.presets import DEFAULT_DETECTOR
from riceleaf_tools.util.errors import require

if TYPE_CHECKING:
    from riceleaf_tools.data.dataset import DataOptions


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


@click.command(epilog=f"{options.MODEL} {options.DATA}")
@click.argument("model", type=options.PATH)
@click.argument("data", nargs=-1, type=options.PATH)
@click.option(
    "--split",
    type=options.PATH,
    multiple=True,
    help="With DATA: a CSV with the columns file,split per folder. [default: score all of DATA]",
)
@click.option("--on", type=click.Choice(["train", "val", "test"]), default="test", help="The split to score.")
@options.out("the scores and pictures. [default: MODEL/evaluation]", required=False)
@options.aliases
@options.skip_bad
@options.as_source
def evaluate(model: Path, source: "DataOptions", on: str, out: Path | None) -> None:
    """Score MODEL on its own test photos, or on DATA.

    It gives AP and diagnoses per class, with pictures.
    """
    from detect_tf import models
    from riceleaf.tasks import evaluation
    from riceleaf_tools.util import folders

    folder = model if model.is_dir() else model.parent
    folders.check_output(out := out or folder / "evaluation", source.folders)
    detector = models.load(model)
    if source.folders:
        cases = evaluation.from_folders(source, on, detector.header)
    else:
        cases = evaluation.from_records(folder / "tfrecords", on)
    result = evaluation.evaluate(detector, evaluation.unseen(cases, detector.header) if on != "train" else cases)
    with folders.held(out):
        result.save(out)
    click.echo(f"{result.table()}\nCurves, confusion matrices and examples are in {out}")
