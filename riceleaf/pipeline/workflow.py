"""What `run` and `study` share: the machine's side of a plan, the folder, and the detectors' configs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from detect_tf import checkpoint
from detect_tf.pipeline_config import config as configs
from gan_torch import settings as gan_settings
from riceleaf.pipeline import environments, presets, stale
from riceleaf.pipeline.plan import COMMAND, CONFIGS, PHOTOS, PLAN, SYNTHETIC
from riceleaf.pipeline.presets import Preset, Recipe
from riceleaf_tools.formats import voc
from riceleaf_tools.util import files, folders, ownership
from riceleaf_tools.util.errors import UserError, require
from riceleaf_tools.vision import images


@dataclass(frozen=True)
class Surroundings:
    gan_python: str
    gpus: list[str]  # Those that the GAN can use.
    preset: Preset


def surroundings(recipe: Recipe, on_cluster: bool = False) -> Surroundings:
    """All checked before any photo is read. A cluster's GPUs cannot be seen from here, so a named preset stands."""
    for module in ("keras", "snakemake"):
        require(module, "det")
    python = environments.gan_python(recipe.gan_python)
    gpus = environments.gpus(python)
    preset = presets.choose(recipe.preset, bool(gpus or (on_cluster and recipe.preset)))
    gan_settings.choose(recipe.gan or preset.gan, recipe.size)
    return Surroundings(python, gpus, preset)


@contextmanager
def held(out: Path, is_study: bool) -> Iterator[None]:
    """Hold the folder and guard what is written there, unless another command's work is in it."""
    with ownership.writing(out, COMMAND) as output:
        if (out / PLAN).exists() and (out / PHOTOS).exists() == is_study:
            raise UserError(f"{out}: holds the work of `riceleaf {'run' if is_study else 'study'}`. Choose a new --out")
        if (out / checkpoint.LAST).exists():
            raise UserError(f"{out}: holds the work of `riceleaf train`. Choose a new --out")
        stale.set_aside_cut_records(output)
        yield


def safe_name(text: str) -> str:
    """Fit for a folder and a shell command."""
    return re.sub(r"[^A-Za-z0-9.]+", "_", text).strip("_.")


def detectors(names: Sequence[str], width: float | None, backbones: Sequence[str] = ()) -> dict[str, str]:
    """The text of each config, on each backbone."""
    texts: dict[str, str] = {}
    for path in list(map(configs.locate, names)):
        stem = safe_name(path.stem) or "detector"
        for backbone in backbones or [""]:
            name = f"{stem}_on_{backbone}" if backbone else stem
            if name.casefold() in map(str.casefold, texts):
                raise UserError(f"{path}: two detectors would be named {name}. Each --config needs a name of its own")
            texts[name] = configs.adapted(path, width, backbone)
    return texts


def save_detectors(out: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        files.write(out / CONFIGS / f"{name}.config", text)


def corrections(fold: Path) -> str:
    """A digest of the labels that people have given synthetic images, in any format and wherever among them."""
    paths = sorted(path for path in fold.glob(f"{SYNTHETIC}*/**/*") if _is_correction(path, fold))
    return files.digest([files.digest_file(path) for path in paths])


def _is_correction(path: Path, fold: Path) -> bool:
    if any(name.startswith(".") or name == folders.EARLIER for name in path.relative_to(fold).parts):
        return False
    if path.suffix == ".xml":
        return voc.is_persons(path)
    return path.is_file() and not images.is_photo(path) and path.name != folders.MANIFEST
