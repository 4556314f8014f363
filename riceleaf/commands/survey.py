"""`riceleaf survey`. With an ONNX model it needs no framework."""

from pathlib import Path
from typing import Any

import click

from riceleaf.commands import options
from riceleaf_tools.util.errors import UserError, listing

PRINTED_ROWS = 30
PRINTED = {"photos": "photos", "incidence": "incidence %", "leaves": "leaves", "severity": "severity %"}


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.out("the tables, the masks and survey.html")
@options.any_model
@click.option(
    "--plots",
    type=options.PATH,
    help="A CSV with the column file, and any of plot, date, leaf and pixels_per_mm. [default: subfolders are plots]",
)
@click.option("--pixels-per-mm", type=options.POSITIVE, help="The photos' scale. [default: sizes in pixels only]")
@click.option(
    "--date-order",
    type=click.Choice(["day-first", "month-first"]),
    help="How the CSV writes dates such as 03/04/2026. [default: what all its dates allow]",
)
@click.option("--camera-dates", is_flag=True, help="Date a photo by its camera's clock where nothing else dates it.")
@click.option(
    "--find-reshoots/--no-find-reshoots", default=True, help="Count photos that look to be of one leaf only once."
)
def survey(folder: Path, out: Path, **chosen: Any) -> None:
    """Measure incidence and severity, plot by plot.

    DIR holds photos, in a subfolder for each plot. A folder named like 2026-03-14 gives its photos that date.
    Repeating the command measures only the photos that are new.
    """
    from tabulate import tabulate

    from riceleaf.tasks import survey as task

    result = task.survey(folder, out, **chosen)
    shown = {"plot": "plot"} | PRINTED
    if any(row["date"] is not None for row in result.plots):
        shown = {"plot": "plot", "date": "date", **PRINTED, "audpc": "AUDPC"}
    rows = [[row[column] for column in shown] for row in result.plots[:PRINTED_ROWS]]
    click.echo(tabulate(rows, list(shown.values()), floatfmt=".1f", missingval="-", disable_numparse=[0]))
    if len(result.plots) > PRINTED_ROWS:
        click.echo(f"and {len(result.plots) - PRINTED_ROWS} more rows in plots.csv")
    for note in result.notes:
        click.echo(f"Note: {note}")
    if result.reused:
        click.echo(f"{result.reused} of the {len(result.photos)} photos had been measured before")
    if result.earlier:
        click.echo(f"The last run's results have moved to {result.earlier}")
    click.echo(f"Check the masks in {out / task.PAGE}. The tables are beside it")
    if result.problems:
        raise UserError(listing(f"{len(result.problems)} photo(s) were left out", sorted(result.problems)))
