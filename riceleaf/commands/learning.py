"""Commands for photos that are sorted into class folders, and have few boxes or none."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from riceleaf.commands import options
from riceleaf_tools.util import shell
from riceleaf_tools.util.errors import UserError

if TYPE_CHECKING:
    from riceleaf_tools.data.dataset import DataOptions

FIRST_TO_CORRECT = 5


@click.command(epilog="DATA has a folder of photos for each class. Ten photos a class are a good start.")
@options.data
@options.out("the model and its report")
@click.option("--model", "base", type=options.PATH, help="An adapted model to build on. [default: the included one]")
@click.option(
    "--split",
    type=options.PATH,
    multiple=True,
    help="A CSV with the columns file,split. Only its train photos are learnt from. [default: all are]",
)
@click.option("--resplit", is_flag=True, help="Learn from the photos in val and test folders too.")
@options.aliases
@options.skip_bad
@options.as_source
def adapt(source: "DataOptions", out: Path, base: Path | None) -> None:
    """Learn your own classes from folders of photos, in seconds.

    The classes may be new diseases, or those of another crop. It needs no boxes.
    """
    from riceleaf.tasks import adaptation

    click.echo(adaptation.adapt(source, out, base))
    click.echo(f"Pictures are in {out / adaptation.REPORT}")
    click.echo(f"Next: riceleaf detect PHOTOS --model {shell.quote(out)}")


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option(
    "--model",
    type=options.PATH,
    help="The --out folder of `run` or `train`, a checkpoint, or an export. [default: the rice model that is included]",
)
@options.min_score
@click.option("--any-class", is_flag=True, help="The subfolders are places or dates, not classes.")
@options.skip_bad
def label(folder: Path, model: Path | None, min_score: float | None, any_class: bool, skip_bad: bool) -> None:
    """Propose boxes as unverified VOC XML beside each image. A person's labels are never replaced.

    In class folders, the boxes get their folder's class.
    """
    from riceleaf import loading
    from riceleaf.tasks import labelling
    from riceleaf_tools.data import dataset
    from riceleaf_tools.util import folders

    photos = dataset.load([folder], skip_bad=skip_bad, empty="unlabelled").photos
    detector = loading.load(model).detector
    if detector is None:
        raise UserError(f"{model}: draws no boxes. Leave out --model, and the included one proposes where lesions are")
    with folders.held(folder, is_data=True):
        counts = labelling.label(folder, photos, detector, min_score, by_folder=not any_class)
    click.echo(f"Images: {labelling.describe(counts)}")
    if first := labelling.by_usefulness(photos)[:FIRST_TO_CORRECT]:
        click.echo(f"Most useful to correct: {', '.join(photo.name for photo in first)}")
    click.echo(f"To review them, the most useful first: riceleaf annotate {shell.quote(folder)}")
