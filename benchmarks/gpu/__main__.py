"""python -m benchmarks.gpu [--kit KIT] [--out RESULTS] [--part NAME]..."""

import json
import os
import sys
from pathlib import Path

import click

from benchmarks.gpu import kit, parts
from benchmarks.gpu.harness import Setup
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import clean_exit


@click.command(context_settings={"show_default": True})
@click.option("--kit", "folder", type=kit.PATH, help="From benchmarks.gpu.kit. [default: drawn leaves, and downloads]")
@click.option("--out", type=kit.PATH, default="runs/gpu", help="For the sheets and results.json, which parts add to.")
@click.option("--part", "chosen", type=click.Choice(list(parts.PARTS)), multiple=True, help="[default: all]")
@click.option("--minutes", default=8.0, help="Of the part `train`.")
@click.option("--rehearse", is_flag=True, help="On tiny networks, to try the benchmark itself on a CPU.")
def main(folder: Path | None, out: Path, chosen: tuple[str, ...], minutes: float, rehearse: bool) -> None:
    """Check each GPU path against the CPU, time the networks, and train the GAN's gpu preset.

    A part that fails does not stop the rest.
    """
    os.environ["KERAS_BACKEND"] = "jax"
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch may need the GPU's memory after it.
    if folder:
        kit.use_weights(folder)
    path = out / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    for name in chosen or parts.PARTS:
        results[name] = parts.run(name, Setup(out, folder, rehearse, minutes))
        files.write_json(path, results)
        click.echo(parts.summary(name, results[name]))
    if failed := [name for name in chosen or parts.PARTS if parts.failures(results[name])]:
        sys.exit(f"Failed: {', '.join(failed)}. See {path}")


if __name__ == "__main__":
    with clean_exit():
        main()
