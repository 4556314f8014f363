"""Commands on photos and labels. None of them loads a deep learning framework."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from riceleaf.commands import options
from riceleaf_tools.util import shell
from riceleaf_tools.util.errors import UserError, listing, require

if TYPE_CHECKING:
    from riceleaf_tools.data.dataset import DataOptions


@click.command(epilog=options.DATA)
@options.split_data
@options.out("the records, the label map and split.csv. [default: ./tfrecords]", required=False)
def records(source: "DataOptions", out: Path | None) -> None:
    """Split DATA by scene, and write TFRecords.

    They have the Object Detection API's keys.
    """
    from riceleaf_tools.data import records, splits
    from riceleaf_tools.util import ownership

    data = splits.load(out := out or Path("tfrecords"), source)
    with ownership.writing(out, "records") as output:
        output.check(*records.paths(out))
        splits.keep(data, out, source)
        counts = records.write_splits(out, data.photos)
    click.echo(f"Wrote {', '.join(f'{count} {split}' for split, count in counts.items())} photos to {out}")
    if count := sum(map(records.has_class_only, data.photos)):
        click.echo(f"{count} more photos have a class but no boxes. Their records are in {out / records.CLASS_ONLY}")


@click.command(epilog=options.DATA)
@options.split_data
@options.out("check.html. [default: ./check]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--input-size", type=options.COUNT, default=256, help="The model's input side, for the sizes of boxes.")
def check(source: "DataOptions", out: Path | None, as_json: bool, input_size: int) -> None:
    """Say what is in DATA, what was repaired, and what is wrong."""
    from riceleaf.tasks import check_page, findings
    from riceleaf_tools.util import folders

    out = out or Path("check")
    folders.check_output(out, source.folders)
    found = findings.check(source, input_size)
    click.echo(json.dumps(found.as_json(), indent=1) if as_json else str(found))
    click.echo(f"Pictures are in {check_page.save(found, out)}", err=True)
    if found.faults:
        raise UserError(listing(f"{len(found.faults)} fault(s) would stop training", found.faults))


@click.command(epilog=options.DATA)
@options.split_data
@options.out("the upright photos and their labels")
@click.option(
    "--to",
    "kind",
    required=True,
    type=click.Choice(["voc", "coco", "yolo", "folders"]),
    help="The format to write. yolo is split for Ultralytics, and folders has a folder for each class.",
)
def convert(source: "DataOptions", out: Path, kind: str) -> None:
    """Copy labelled photos to another format, upright.

    Photos that have only a class go into that class's folder, without their copies.
    """
    from riceleaf_tools.data import convert

    result = convert.convert(source, out, kind)
    for note in result.notes:
        click.echo(f"Note: {note}", err=True)
    parts = {f"photos with {result.boxes} boxes": result.boxed, "photos in class folders": result.by_class}
    click.echo(f"Wrote {' and '.join(f'{len(photos)} {what}' for what, photos in parts.items() if photos)} to {out}")


@click.command(epilog=options.DATA)
@options.split_data
@options.out(
    "the photos with new lesions, and their labels. Those of an earlier call go, unless a person has edited them"
)
@click.option("--count", required=True, type=options.COUNT, help="Photos to write.")
@click.option(
    "--lesions", type=options.PATH, help="What `gan generate` wrote from the lesions preset. [default: real lesions]"
)
def blend(source: "DataOptions", out: Path, count: int, lesions: Path | None) -> None:
    """Blend more lesions into copies of training photos.

    They go onto the leaves, and get boxes of their own.
    """
    from riceleaf_tools.data import splits
    from riceleaf_tools.synthesis import pasting
    from riceleaf_tools.util import folders, ownership

    folders.check_output(out, (lesions,) if lesions else ())
    data = splits.load(out, source)
    with ownership.writing(out, "blend"):
        splits.keep(data, out, source)
        written = pasting.write(data.photos, out, count, lesions, source.seed)
    if written.total() < count:
        raise UserError(
            f"{data.roots[0]}: the leaves had room for new lesions in only {written.total()} of {count} photos"
        )
    click.echo(f"Wrote {', '.join(f'{n} {name}' for name, n in sorted(written.items()))}. See {out / pasting.SHEET}")


@click.command("filter")
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.out("copies of the sharp images, and sharpness.csv")
@click.option("--threshold", type=options.Amount(0), default=100, help="Keep a Laplacian variance above this.")
@options.skip_bad
def filter_(folder: Path, out: Path, threshold: float, skip_bad: bool) -> None:
    """Copy the images in DIR that pass the blur filter.

    Their labels come along, in whatever format they are.
    """
    from riceleaf_tools.synthesis import blur_filter
    from riceleaf_tools.util import folders

    folders.check_output(out, (folder,))
    result = blur_filter.copy_sharp(folder, out, threshold, skip_bad)
    for paths, what in (
        (result.edited, "file(s) that a person has changed were not copied again"),
        (result.others, "other image(s) stay, since a person has labelled, changed or added them"),
    ):
        if paths:
            click.echo(f"Note: {len(paths)} {what}, such as {paths[0]}", err=True)
    click.echo(f"Kept {result.kept} of {result.total} images. See {out / blur_filter.SHEET}")


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option(
    "--classes",
    "class_list",
    type=options.PATH,
    help="A file with a class name on each line, to offer too. [default: only those in use]",
)
def annotate(folder: Path, class_list: Path | None) -> None:
    """Open DIR in LabelImg. Model-made labels come first, the most doubtful at the top."""
    require("labelImg", "annotate")
    from riceleaf.tasks import annotation

    application, _window = annotation.open_window(folder, class_list)
    application.exec_()


@click.command()
@click.argument("name", type=click.Choice(["field"]))
@options.out("the photos. [default: ./data/field]", required=False)
@click.option(
    "--url", help="A mirror of the authors' zip archive. Its content is checked all the same. [default: GitHub]"
)
def fetch(name: str, out: Path | None, url: str | None) -> None:
    """Download a public set of labelled rice leaf photos."""
    from riceleaf_tools.data import fetch

    out = out or Path("data", name)
    fetch.download(fetch.FIELD, out, url)
    click.echo(f"{fetch.FIELD.credit}\nNext: riceleaf run {shell.quote(out)} --out runs/{name} --minutes 45")
