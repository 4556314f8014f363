"""`riceleaf detect`. With an ONNX model it needs no framework."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from riceleaf.commands import options
from riceleaf_tools.util.errors import UserError, listing

if TYPE_CHECKING:
    from riceleaf.tasks.detection import Report
    from riceleaf.tasks.detection_outputs import Outputs
    from riceleaf_tools.inference.result import Result

NAMED_PHOTOS = 20  # With more, only totals are printed.


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.PATH)
@options.any_model
@options.out("the results. Those of the last run move to OUT/earlier. [default: ./detections]", required=False)
@click.option("--diagnoses", type=options.PATH, help="A CSV with a row for each photo. [default: OUT/diagnoses.csv]")
@click.option("--csv", "boxes", type=options.PATH, help="A CSV with a row for each box. [default: OUT/detections.csv]")
@click.option("--json", type=options.PATH, help="For the diagnoses and the boxes together. [default: no such file]")
@click.option("--voc", is_flag=True, help="Also write each photo's boxes as unverified VOC XML in OUT.")
@click.option("--no-pictures", is_flag=True, help="Draw nothing.")
@click.option("--activation-maps", "maps", is_flag=True, help="Also draw where the evidence for each class lies.")
@click.option("--tiles/--no-tiles", "tiled", default=True, help="Search large photos in tiles too, for small spots.")
@click.option(
    "--frames", "max_frames", type=options.COUNT, help="Stop a video or a camera after this many. [default: never]"
)
@options.min_score
def detect(
    paths: tuple[Path, ...],
    model: Path | None,
    out: Path | None,
    diagnoses: Path | None,
    boxes: Path | None,
    json: Path | None,
    voc: bool,
    no_pictures: bool,
    maps: bool,
    tiled: bool,
    max_frames: int | None,
    min_score: float | None,
) -> None:
    """Diagnose photos, videos or a camera.

    PATH is a file, a folder, `camera` for the first camera, or `camera:1` for the next.
    """
    from riceleaf import loading
    from riceleaf.tasks import detection
    from riceleaf.tasks.detection_outputs import Outputs

    sources = detection.gather(paths)
    out = out or Path("detections")
    boxes = boxes or out / "detections.csv"
    outputs = Outputs(out, boxes, diagnoses or out / "diagnoses.csv", json, not no_pictures, voc, maps)
    outputs.check(paths, sources)
    run = detection.Detection(loading.load(model), outputs, min_score, tiled, max_frames)
    if len(sources) <= NAMED_PHOTOS:
        run.on_photo = lambda result: click.echo(f"{result.file}: {result}")
    report = run.run(sources)
    if report.results:
        click.echo("\n".join([*_findings(report), *_places(report, outputs)]))
    if report.problems:
        raise UserError(listing(f"{len(report.problems)} file(s) failed", sorted(report.problems)))
    if report.interrupted:
        click.echo("Stopped by Ctrl-C. What was finished is kept", err=True)
        raise click.exceptions.Exit(130)


def _findings(report: "Report") -> list[str]:
    lines = []
    for clip in report.clips:
        count = len(clip.results)
        lines.append(f"{clip.name}: {count} frames at {count / clip.seconds:.0f} a second: {_tally(clip.results)}")
    photos = [result for result in report.results if result.frame is None]
    if len(photos) > 1:
        lines.append(f"{len(photos)} photos: {_tally(photos)}")
    advice = {result.diagnosis.summary: result.advice for result in report.results if result.advice}
    return lines + [f"{summary.capitalize()}: {text}" for summary, text in advice.items()]


def _places(report: "Report", outputs: "Outputs") -> list[str]:
    pictures = f", pictures in {outputs.folder}" if outputs.pictures else ""
    lines = [f"Diagnoses are in {outputs.diagnoses}, boxes in {outputs.boxes}{pictures}"]
    if report.earlier:
        lines.append(f"The last run's results have moved to {report.earlier}")
    return lines


def _tally(results: Sequence["Result"]) -> str:
    counts = Counter(result.diagnosis.summary for result in results)
    return ", ".join(f"{count} {summary}" for summary, count in counts.most_common())
