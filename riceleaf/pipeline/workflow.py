"""What `run` and `study` share: their detectors' configs, and handing a plan to Snakemake."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from detect_tf import checkpoint
from detect_tf.pipeline_config import config as configs
from gan_torch import settings as gan_settings
from riceleaf.pipeline import environments, lifeline
from riceleaf.pipeline.plan import CONFIGS, ERROR, LOGS, PHOTOS, PLAN, SYNTHETIC, Plan
from riceleaf.pipeline.presets import PRESETS, Preset
from riceleaf.pipeline.stages import stale
from riceleaf_tools.formats import voc
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError, require, suggest
from riceleaf_tools.util.progress import cores, say

PROFILES = Path(__file__).with_name("profiles")


@dataclass(frozen=True)
class Recipe:
    """The options that choose a preset, or replace its parts."""

    preset: str | None
    config: tuple[str, ...]
    width: float | None
    steps: int | None
    gan: str | None
    size: int | None
    kimg: float | None
    count: int | None
    gan_python: str | None

    @staticmethod
    def taken_from(options: dict[str, Any]) -> "Recipe":
        return Recipe(**{field.name: options.pop(field.name) for field in fields(Recipe)})


def surroundings(recipe: Recipe) -> tuple[str, list[str], Preset]:
    """The GAN's Python, its GPUs and the preset, all checked before any photo is read."""
    for module in ("keras", "snakemake"):
        require(module, "det")
    gpus = environments.gpus(python := environments.gan_python(recipe.gan_python))
    chosen = PRESETS[recipe.preset or ("gpu" if gpus else "cpu")]
    gan_settings.choose(recipe.gan or chosen.gan, recipe.size)
    return python, gpus, chosen


@contextmanager
def held(out: Path, is_study: bool) -> Iterator[None]:
    """Hold the folder, unless another command's work is in it."""
    with folders.held(out):
        if (out / PLAN).exists() and (out / PHOTOS).exists() == is_study:
            raise UserError(f"{out}: holds the work of `riceleaf {'run' if is_study else 'study'}`. Choose a new --out")
        if (out / checkpoint.LAST).exists():
            raise UserError(f"{out}: holds the work of `riceleaf train`. Choose a new --out")
        stale.drop_cut_records(out)
        yield


def safe_name(text: str) -> str:
    """Fit for a folder and a shell command."""
    return re.sub(r"[^A-Za-z0-9.]+", "_", text).strip("_.")


def detectors(names: Sequence[str], width: float | None, backbones: Sequence[str] = ()) -> dict[str, str]:
    """The text of each config, on each backbone."""
    paths, texts = list(map(configs.locate, names)), dict[str, str]()
    for path in paths:
        for backbone in backbones or [""]:
            name = (safe_name(path.stem) or "detector") + f"_on_{backbone}" * bool(backbone)
            if name.casefold() in map(str.casefold, texts):
                raise UserError(f"{path}: two detectors would be named {name}. Each --config needs a name of its own")
            texts[name] = configs.adapted(path, width, backbone)
    return texts


def save_detectors(out: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        files.write(out / CONFIGS / f"{name}.config", text)


def corrections(part: Path) -> str:
    """A digest of the labels that people have given synthetic images."""
    paths = [path for path in sorted(part.glob(f"{SYNTHETIC}*/*/*.xml")) if voc.is_persons(path)]
    return files.digest([files.digest(path.read_bytes()) for path in paths])


def profile(name: str) -> Path:
    """A folder with a Snakemake profile, or the shipped one of that name."""
    for folder in (Path(name), PROFILES / name):
        if (folder / "config.yaml").is_file():
            return folder.resolve()
    shipped = sorted(path.name for path in PROFILES.iterdir())
    raise UserError(f"{name}: no folder with a config.yaml, nor one of {', '.join(shipped)}.{suggest(name, shipped)}")


def _command(*more: Any) -> list[str]:
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", Path(__file__).with_name("Snakefile")]
    # The folder is locked by us, with a lock that a crash cannot leave behind.
    command += ["--nolock", "--rerun-incomplete", "--rerun-triggers", "mtime", "params", "input"]
    return list(map(str, [*command, "--scheduler", "greedy", *more]))


def pending(out: Path, plan: Plan) -> set[str]:
    """The outputs that are missing or stale."""
    plan.save(out)
    command = _command("--summary", "--cores", 1)
    table = subprocess.run(command, cwd=out, capture_output=True, text=True, check=False).stdout
    return {line.partition("\t")[0] for line in table.splitlines() if line.endswith("update pending")}


def make(
    out: Path, plan: Plan, targets: Sequence[Path] = (), where: Path | None = None, watch: Callable[[], object] = int
) -> None:
    """Run what is stale, here or through the profile `where`, and call `watch` meanwhile.

    Stages share Snakemake's standard output, which becomes our standard error. Its own log goes to a file.
    """
    plan.save(out)
    (out / ERROR).unlink(missing_ok=True)
    place = (
        ["--profile", where, "--jobs", plan.jobs] if where else ["--cores", max(cores() // plan.jobs, 1) * plan.jobs]
    )
    command = _command(*place, "--", *(target.as_posix() for target in targets))
    log, environment = out / "snakemake.log", os.environ | {lifeline.VARIABLE: "1"}
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, cwd=out, env=environment, stdin=subprocess.PIPE, stdout=sys.stderr, stderr=file
        ) as job,
    ):
        try:
            while job.poll() is None:
                time.sleep(0.5)
                watch()
        except KeyboardInterrupt:
            say("Interrupted. The same command goes on from here")
            raise
    if job.returncode:
        cause, logs = out / ERROR, f"{log}, and {out / LOGS if plan.is_study else 'above'}"
        said = cause.read_text() if cause.exists() else ""
        if not said and shutil.disk_usage(out).free < 1 << 20:
            said = "No space left on device"
        raise UserError(f"in {out}: {said}" if said else f"a stage failed. See {logs}")
