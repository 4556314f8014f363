"""The command that scores a model."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from riceleaf.commands import options

if TYPE_CHECKING:
    from riceleaf_tools.data.dataset import DataOptions


@click.command(epilog=f"{options.MODEL} `included` is the rice model that is included. {options.DATA}")
@click.argument("model", type=options.PATH)
@click.argument("data", nargs=-1, type=options.PATH)
@click.option(
    "--split",
    type=options.PATH,
    multiple=True,
    help="With DATA: a CSV with the columns file,split per folder. [default: DATA's own split folders, or all of it]",
)
@click.option("--on", type=click.Choice(["train", "val", "test"]), help="The split to score. [default: test]")
@options.out("the scores and pictures. [default: MODEL/evaluation]", required=False)
@options.aliases
@options.skip_bad
@options.as_source
def evaluate(model: Path, source: "DataOptions", on: str | None, out: Path | None) -> None:
    """Score MODEL on its own test photos, or on DATA.

    DATA has boxes, or a folder for each class. Photos that the model has seen are left out.
    """
    from riceleaf import loading
    from riceleaf.tasks import evaluation

    report = evaluation.evaluate(loading.path_of(model), source, on, out)
    click.echo(f"{report.table()}\nThe scores, each photo's answer and the pictures are in {report.folder}")
