"""Install riceleaf for training: `python install.py`. It works on Linux, Windows and macOS, given a C compiler.

It makes .envs/det with TensorFlow and .envs/gan with PyTorch, each with the build that fits this machine's GPU. They
stay apart because the two frameworks' CUDA libraries would overwrite each other.
"""

from __future__ import annotations

import argparse
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riceleaf_tools.util.gpus import Card

ROOT = Path(__file__).resolve().parent
SIDES = ("det", "gan")
PYTHON = (3, 14)  # TensorFlow and onnxruntime have no builds for a later one yet.
TORCH_INDEX = "https://download.pytorch.org/whl/"
CUDA_12_DRIVER = 525
# PyTorch's builds, the newest first: name, the least driver, and the range of compute capabilities.
TORCH_BUILDS = (
    ("cu130", 580, (7, 5), (99, 0)),
    ("cu126", CUDA_12_DRIVER, (5, 0), (9, 0)),
)
PYPI_TORCH = {"Linux": "cu130"}  # Elsewhere PyPI's build has no CUDA.


@dataclass(frozen=True)
class Machine:
    system: str  # As `platform.system` names it.
    cards: list[Card]


@dataclass(frozen=True)
class Steps:
    installs: list[list[str]]  # The arguments of each `pip install`.
    note: str  # What the side will train on, and why.


def refusal(python: tuple[int, ...], system: str, processor: str) -> str | None:
    """Why training cannot be installed here, if it cannot."""
    if (system, processor) == ("Darwin", "x86_64"):
        return "TensorFlow and onnxruntime have no recent builds for an Intel Mac"
    if (system, processor) == ("Windows", "ARM64"):
        return "TensorFlow has no build for Windows on Arm"
    if python != PYTHON:
        launcher = "py -3.14" if system == "Windows" else "python3.14"
        return (
            f"training needs Python 3.14, but this is {python[0]}.{python[1]}. "
            f"Install it from python.org, and run: {launcher} install.py"
        )
    return None


def detector_steps(machine: Machine) -> Steps:
    package = ["--editable", ".[det]"]
    if not machine.cards:
        return Steps([package], "The detectors will train on the CPU: no NVIDIA driver was found.")
    card = machine.cards[0]
    if machine.system != "Linux":
        reason = f"TensorFlow cannot use the {card.name} on Windows, but can under WSL2"
        return Steps([package], f"The detectors will train on the CPU: {reason}.")
    if card.driver < CUDA_12_DRIVER:
        reason = f"the {card.name} needs driver {CUDA_12_DRIVER} or later, not {card.driver}"
        return Steps([package], f"The detectors will train on the CPU: {reason}.")
    return Steps([[*package, "tensorflow[and-cuda]"]], f"The detectors will train on the {card.name}.")


def gan_steps(machine: Machine) -> Steps:
    package = ["--editable", ".[gan]"]
    if not machine.cards:
        return Steps([package], "The GAN will train on the CPU: no NVIDIA driver was found.")
    card = machine.cards[0]
    for build, driver, oldest, newest in TORCH_BUILDS:
        if card.driver >= driver and oldest <= card.capability <= newest:
            note = f"The GAN will train on the {card.name}, with PyTorch's {build} build."
            if build == PYPI_TORCH.get(machine.system):
                return Steps([package], note)
            torch = ["--upgrade", "--requirement", "requirements-gan.txt", "--index-url", TORCH_INDEX + build]
            return Steps([torch, package], note)
    reason = f"no build of PyTorch serves the {card.name} with driver {card.driver}. A newer driver may help"
    return Steps([package], f"The GAN will train on the CPU: {reason}.")


def programs(side: str, system: str) -> Path:
    return ROOT / ".envs" / side / ("Scripts" if system == "Windows" else "bin")


def commands(side: str, steps: Steps, system: str) -> list[list[str]]:
    folder = programs(side, system)
    pip = [str(folder / "python"), "-m", "pip", "install"]
    create = [] if (folder.parent / "pyvenv.cfg").exists() else [[sys.executable, "-m", "venv", str(folder.parent)]]
    return [*create, [*pip, "--quiet", "pip>=25.1"], *([*pip, *arguments] for arguments in steps.installs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=SIDES, help="install just the detectors' or the GAN's environment")
    parser.add_argument("--dry-run", action="store_true", help="print the commands, and run none")
    given = parser.parse_args()
    if reason := refusal(sys.version_info[:2], platform.system(), platform.machine()):
        sys.exit(f"error: {reason}")

    sys.path.insert(0, str(ROOT / "tools"))  # Nothing is installed yet.
    from riceleaf_tools.util import gpus

    machine = Machine(platform.system(), gpus.cards())
    chosen = {"det": detector_steps(machine), "gan": gan_steps(machine)}
    sides = [given.only] if given.only else SIDES
    for side in sides:
        for command in commands(side, chosen[side], machine.system):
            print(subprocess.list2cmdline(command), flush=True)
            if not given.dry_run and subprocess.call(command, cwd=ROOT):
                sys.exit("error: that command failed, for the reason above. Run install.py again once it is mended")
    print(*(chosen[side].note for side in sides), sep="\n")
    if "det" in sides and not given.dry_run:
        activate = programs("det", machine.system).relative_to(ROOT) / "activate"
        start = str(activate) if machine.system == "Windows" else f"source {activate}"
        print(f"Ready. In each new terminal, in this folder, start with: {start}")


if __name__ == "__main__":
    main()
