"""Commands for photos that are sorted into class folders, and have few boxes or none."""

import shlex
from pathlib import Path

import click

from riceleaf.commands import options

FIRST_TO_CORRECT = 5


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
    from detect_tf import models
    from riceleaf.tasks import labelling
    from riceleaf_tools.data import dataset
    from riceleaf_tools.util import folders

    photos = dataset.load([folder], skip_bad=skip_bad, empty="unlabelled").photos
    detector = models.load(model)
    with folders.held(folder, is_data=True):
        counts = labelling.label(folder, photos, detector, min_score, by_folder=not any_class)
    click.echo(f"Images: {labelling.describe(counts)}")
    if first := labelling.by_usefulness(photos)[:FIRST_TO_CORRECT]:
        click.echo(f"Most useful to correct: {', '.join(photo.name for photo in first)}")
    click.echo(f"To review them, the most useful first: riceleaf annotate {shlex.quote(str(folder))}")
