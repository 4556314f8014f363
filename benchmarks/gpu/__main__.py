"""python -m benchmarks.gpu pack PHOTOS --out KIT
python -m benchmarks.gpu run KIT --out RESULTS [--part NAME]...
"""

import json
import sys
from pathlib import Path

import click

from benchmarks.gpu import kit, parts
from benchmarks.gpu.harness import Setup
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import clean_exit

PATH = click.Path(path_type=Path)


@click.group()
def main() -> None:
    """Check each GPU path against the CPU, time the networks, and train the GAN's gpu preset."""


@main.command()
@click.argument("photos", type=PATH)
@click.option("--split", type=PATH, multiple=True, help="A CSV that names the training photos.")
@click.option("--out", type=PATH, required=True)
def pack(photos: Path, split: tuple[Path, ...], out: Path) -> None:
    """Gather the training photos and the weights that `run` needs."""
    kit.pack(photos, list(split), out)


@main.command()
@click.argument("folder", metavar="KIT", type=PATH)
@click.option("--out", type=PATH, required=True, help="For results.json, which later parts add to, and the sheets.")
@click.option("--part", "chosen", type=click.Choice(list(parts.PARTS)), multiple=True, help="[default: all]")
@click.option("--minutes", type=float, default=8, show_default=True, help="Of the part `train`.")
@click.option("--rehearse", is_flag=True, help="On tiny networks, to try the benchmark itself on a CPU.")
def run(folder: Path, out: Path, chosen: tuple[str, ...], minutes: float, rehearse: bool) -> None:
    """Run the parts one after another. A part that fails does not stop the rest."""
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
