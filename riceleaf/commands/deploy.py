"""Commands that put a detector to use. With an ONNX model, `serve` needs no framework."""

from pathlib import Path

import click

from detect_tf import exporter_main
from riceleaf.commands import options


@click.command()
@options.any_model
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
    from riceleaf import loading
    from riceleaf.web import server

    def announce(address: str) -> None:
        click.echo(f"Open {address} . Ctrl-C stops it")

    server.serve(loading.load(model), host, port, certificate, key, announce)


@click.command()
@click.argument("model", type=options.PATH, required=False)
@click.option(
    "--to", "kind", required=True, type=click.Choice([*exporter_main.KINDS, "web"]), help="The format to write."
)
@click.option(
    "--out", required=True, type=options.PATH, help="A folder for a site or a SavedModel, else a .onnx or .tflite file."
)
@exporter_main.half
@click.option("--int8", is_flag=True, help="Make an ONNX model compute in 8 bits: smaller, and faster on a CPU.")
@click.option("--runtime", type=options.PATH, help="For a site: onnxruntime-web's .tgz. [default: npm fetches it]")
def export(model: Path | None, kind: str, out: Path, half: bool, int8: bool, runtime: Path | None) -> None:
    """Write a model as SavedModel, ONNX, LiteRT or a site.

    MODEL is the --out folder of `run` or `train`, or a checkpoint. Other commands take the first three as a MODEL too.

    `--to web` writes a site that diagnoses on a phone with no network. It also takes an adapted model or an ONNX
    export, and without MODEL the rice model that is included.
    """
    if kind == "web":
        from riceleaf.web.offline import site

        size = site.export(model, out, runtime, half, int8).size
        click.echo(f"Wrote {out} ({size / 1e6:.0f} MB). Put it on any HTTPS host, and open it once on each phone")
    elif model is None:
        raise click.UsageError(f"--to {kind} needs a MODEL. Only --to web takes the included one")
    elif runtime:
        raise click.UsageError("--runtime goes with --to web")
    else:
        click.echo(f"Wrote {exporter_main.export(model, kind, out, half, int8=int8)}")
