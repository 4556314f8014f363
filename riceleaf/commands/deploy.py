"""Commands that put a detector to use. With an ONNX model, `detect` and `serve` need no framework."""

from pathlib import Path
from typing import Any

import click

from detect_tf import exporter_main
from riceleaf.commands import options
from riceleaf_tools.util.errors import UserError

model = click.option(
    "--model",
    type=options.PATH,
    help="The --out folder of `run` or `train`, a checkpoint, or an export. [default: the rice model that is included]",
)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.PATH)
@model
@options.out("photos and videos with their boxes drawn. [default: ./detections]", required=False)
@click.option("--csv", "table", type=options.PATH, help="For the boxes. [default: OUT/detections.csv]")
@click.option("--json", type=options.PATH, help="For the boxes, the counts and the diagnoses. [default: no such file]")
@click.option("--voc", is_flag=True, help="Also write each photo's boxes as unverified VOC XML in OUT.")
@click.option("--no-pictures", is_flag=True, help="Draw nothing.")
@click.option("--activation-maps", "maps", is_flag=True, help="Also draw where the evidence for each class lies.")
@click.option("--tiles/--no-tiles", "tiled", default=True, help="Search large photos in tiles too, for small spots.")
@click.option(
    "--frames",
    "most_frames",
    type=options.COUNT,
    help="Stop a video or a camera after this many frames. [default: never]",
)
@options.min_score
def detect(
    paths: tuple[Path, ...],
    model: Path | None,
    out: Path | None,
    table: Path | None,
    no_pictures: bool,
    min_score: float | None,
    **choices: Any,
) -> None:
    """Diagnose photos, videos or a camera.

    PATH is a file, a folder, `camera` for the first camera, or `camera:1` for the next.
    """
    from detect_tf import models
    from riceleaf.tasks import detection
    from riceleaf_tools.util import folders

    named = detection.gather(paths)
    out = out or Path("detections")
    table = table or out / "detections.csv"
    if choices["voc"] or not no_pictures:
        folders.check_output(out, [path for path in paths if path.is_dir()])
    for path, flag, other in ((table, "csv", ".json"), (choices["json"], "json", ".csv")):
        if path and (
            (path.exists() and not path.is_file()) or path.suffix.lower() in {other, *detection.NOT_FOR_RESULTS}
        ):
            raise UserError(f"{path}: --{flag} needs the name of a {flag.upper()} file")
        folders.check_writable(path or table)
    if no_pictures and choices["maps"]:
        raise UserError("--activation-maps draws pictures, so it cannot go with --no-pictures")
    searcher = models.load(model)
    min_score = searcher.header.min_score if min_score is None else min_score
    detection.Job(searcher, out, table, min_score, pictures=not no_pictures, **choices).run(named)


@click.command()
@model
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any that is free.")
@click.option("--host", default="127.0.0.1", help="0.0.0.0 lets in phones, and anyone else on your network.")
@click.option(
    "--certificate", type=options.PATH, help="A PEM file for HTTPS, which a phone's live camera needs. [default: HTTP]"
)
@click.option("--key", type=options.PATH, help="The certificate's key. [default: in the certificate's file]")
def serve(model: Path | None, host: str, port: int, certificate: Path | None, key: Path | None) -> None:
    """Diagnose photos and a live camera on a web page.

    It has a JSON API too: POST a `file` to /detect.
    """
    from detect_tf import models
    from riceleaf.web import server

    server.serve(models.load(model), host, port, certificate, key)


@click.command()
@click.argument("model", type=options.PATH)
@click.option("--to", "kind", required=True, type=click.Choice(list(exporter_main.KINDS)), help="The format to write.")
@click.option(
    "--out", required=True, type=options.PATH, help="A folder for a SavedModel, else a .onnx or .tflite file."
)
@exporter_main.half
def export(model: Path, kind: str, out: Path, half: bool) -> None:
    """Write a trained model as SavedModel, ONNX or LiteRT.

    MODEL is the --out folder of `run` or `train`, or a checkpoint. Other commands take the export as a MODEL too.
    """
    click.echo(f"Wrote {exporter_main.export(model, kind, out, half)}")
