"""Time every command and the Python API on small and large inputs, each beside its floor.

python -m benchmarks.breadth [--set NAME] [--command NAME] [--work FOLDER]
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import click

from riceleaf.pipeline import environments

STEPS, KIMG, GENERATED, BLENDED = 100, 2, 5000, 200


class Inputs(NamedTuple):
    photos: int
    width: int
    height: int
    classes: int
    boxes: int

    @property
    def passes(self) -> int:
        """Of the network, for `detect`: a large photo has 20 tiles."""
        return self.photos * (21 if self.width >= 2048 else 1)


SETS = {
    "one": Inputs(1, 300, 300, 1, 1),
    "2000": Inputs(2000, 300, 300, 2, 1),
    "20000": Inputs(20_000, 300, 300, 2, 1),
    "12mp": Inputs(100, 4000, 3000, 2, 5),
    "crowded": Inputs(400, 1000, 750, 40, 500),
}


def timed(*arguments: object, python: str = sys.executable) -> tuple[float, int, str]:
    """Seconds, the peak megabytes of the largest process, and what it printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started, job = (
            time.perf_counter(),
            subprocess.Popen([python, "-m", *map(str, arguments)], stdout=out, stderr=errors),
        )
        _, job.returncode, usage = os.wait4(job.pid, 0)
        seconds, _, _ = time.perf_counter() - started, out.seek(0), errors.seek(0)
        if job.returncode:
            raise click.ClickException(f"{' '.join(map(str, arguments))}: {errors.read()[-2000:]}")
        return seconds, usage.ru_maxrss >> 10, out.read()


@functools.cache
def floor(name: str, *arguments: object) -> float:
    python = environments.gan_python(None) if name in ("gan_steps", "generator", "inception") else sys.executable
    return float(timed("benchmarks.breadth.floors", name, *arguments, python=python)[2])


def cases(data: Path, given: Inputs, out: Path) -> dict[str, tuple[list[object], Callable[[], float]]]:
    """Each one's arguments and floor. Some use what an earlier one left in `out`."""
    model, gan, held_out = out / "train", out / "gan train", round(0.15 * given.photos)

    def command(name: str, *arguments: object) -> list[object]:
        return ["riceleaf", *name.split(), *arguments, "--out", out / name]

    def decoding() -> float:
        return floor("decoding", data)

    def searching() -> float:
        return decoding() + floor("onnx", given.passes)

    def one_pass() -> float:
        return decoding() + floor("onnx", given.photos)

    def training() -> float:
        return floor("detector_steps", model, STEPS) + floor("keras", model, held_out)

    def measuring(pictures: int) -> float:
        return floor("inception", 2 * min(pictures, given.photos - 2 * held_out))

    any_size = {
        "check": (command("check", data), decoding),
        **{
            f"convert {kind}": (["riceleaf", "convert", data, "--to", kind, "--out", out / f"convert {kind}"], decoding)
            for kind in ("voc", "coco", "yolo")
        },
        "records": (command("records", data), decoding),
        "filter": (command("filter", data), decoding),
        **({"annotate": (["benchmarks.breadth.callers", "window", data], decoding)} if find_spec("labelImg") else {}),
        "detect": (command("detect", data), searching),
        "python": (["benchmarks.breadth.callers", "python", data], searching),
        "serve": (["benchmarks.breadth.callers", "web", data], searching),
        "label": (["riceleaf", "label", out / "label", "--model", "tools/riceleaf_tools/shipped/rice.onnx"], one_pass),
    }
    to_learn_from = {
        "blend": (command("blend", data, "--count", BLENDED), decoding),
        "train": (command("train", data, "--steps", STEPS), lambda: decoding() + training()),
        "evaluate": (command("evaluate", model), lambda: 0.15 * decoding() + floor("keras", model, held_out)),
        "export": (command("export", model, "--to", "onnx"), lambda: floor("keras", model, 1)),
        "gan train": (command("gan train", data, "--kimg", KIMG), lambda: decoding() + floor("gan_steps", gan)),
        "gan generate": (
            command("gan generate", gan, "--count", GENERATED, "--threshold", 0),
            lambda: floor("generator", gan, GENERATED),
        ),
        "gan metrics": (["riceleaf", "gan", "metrics", gan, "--threshold", 0], lambda: measuring(2000)),
        "run": (
            command("run", data, "--steps", STEPS, "--kimg", KIMG, "--count", BLENDED),
            lambda: decoding() + 2 * training() + floor("gan_steps", gan) + measuring(2000),
        ),
        "study": (
            command("study", data, "--steps", STEPS, "--folds", 2, "--seeds", 1, "--arm", "standard"),
            lambda: decoding() + 2 * floor("detector_steps", model, STEPS) + floor("keras", model, given.photos),
        ),
    }
    return any_size | (to_learn_from if given.photos > 1 else {})


def report(name: str, inputs: str, arguments: list[object], least: Callable[[], float]) -> None:
    seconds, megabytes, _ = timed(*arguments)
    print(f"{name:13} {inputs:8} {seconds:8.2f} {least():8.2f} {seconds / least():6.1f} {megabytes:7}", flush=True)


@click.command()
@click.option("--set", "sets", multiple=True, type=click.Choice(list(SETS)), help="[default: all]")
@click.option("--command", "commands", multiple=True, help="Such as check or 'gan train'. [default: all]")
@click.option("--work", type=click.Path(path_type=Path), default="runs/breadth", help="Inputs stay here for next time.")
def main(sets: tuple[str, ...], commands: tuple[str, ...], work: Path) -> None:
    print("command       inputs    seconds    floor  ratio peak MB")
    report("--help", "", ["riceleaf", "--help"], functools.cache(lambda: timed("click.core")[0]))
    for inputs in sets or SETS:
        data, out = work / inputs / "photos", work / inputs / "out"
        if len(list(data.glob("*.xml"))) < SETS[inputs].photos:
            timed("benchmarks.breadth.inputs", data, *SETS[inputs])
        for name, case in cases(data, SETS[inputs], out).items():
            if not commands or name in commands:
                shutil.rmtree(out / name, ignore_errors=True)
                if name == "label":
                    shutil.copytree(data, out / name, ignore=shutil.ignore_patterns("*.xml"), copy_function=os.link)
                report(name, inputs, *case)


main()
