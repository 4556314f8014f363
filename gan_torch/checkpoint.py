"""A GAN run's folder. Its files hold only tensors and plain values, and run no code when loaded."""

import dataclasses
import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from gan_torch import devices
from gan_torch.networks.generator import Generator
from gan_torch.photos import RealPhotos
from gan_torch.settings import Settings
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

FORMAT = 2
STATE = "checkpoint.pt"
PHOTOS = "photos.pt"
COMMAND = "gan"  # The name under which all commands that write in a run's folder own its files.
# Loss scales are stored by phase.
PHASES_OF_FORMAT_1 = {
    "fool": "g_main",
    "even_paths": "g_path_length",
    "tell_apart": "d_main",
    "flatten": "d_r1",
    "contest": "joint_main",
}


@dataclass
class Header:
    settings: Settings
    classes: list[str]
    data: str  # See `photos.identity`.
    seed: int
    step: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)
    conditioning: float = 1.0  # How far the classes have come in.
    best: dict[str, Any] | None = None  # The best snapshot's kimg, its KID, and the features' name.

    @property
    def kimg(self) -> float:
        return self.step * self.settings.batch / 1000


@dataclass
class Stored:
    header: Header
    weights: dict[str, Any]
    optimizers: dict[str, Any]
    best: dict[str, Any] | None = None

    @property
    def generator(self) -> dict[str, Any]:
        """The best snapshot of the moving average, or the last if none was scored."""
        return self.best or {k.removeprefix("average."): v for k, v in self.weights.items() if k.startswith("average.")}


def on_cpu(state: Any) -> Any:
    """A copy that later steps do not change."""
    torch.save(state, buffer := io.BytesIO())
    buffer.seek(0)
    return torch.load(buffer, "cpu", weights_only=True)


def _save(path: Path, content: dict[str, Any]) -> None:
    torch.save({"format": FORMAT, **content}, buffer := io.BytesIO())
    files.write(path, buffer.getvalue(), durable=True)


def _load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path.parent}: no {path.name} here. Give the --out folder of `riceleaf gan train`")
    try:
        content = torch.load(path, "cpu", weights_only=True)
        files.check_format(path, content.pop("format"), FORMAT)
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, KeyError, AttributeError, IndexError):
        raise UserError(f"{path}: damaged, or not a riceleaf GAN") from None
    return dict(content)


def save(run: Path, stored: Stored) -> None:
    _save(run / STATE, vars(stored) | {"header": dataclasses.asdict(stored.header)})


def load(run: Path) -> Stored:
    content = _load(run / STATE)
    header = Header(**content["header"] | {"settings": Settings(**content["header"]["settings"])})
    optimizers = {PHASES_OF_FORMAT_1.get(name, name): state for name, state in content["optimizers"].items()}
    return Stored(header, content["weights"], optimizers, content.get("best"))


def load_generator(run: Path) -> tuple[Header, Generator]:
    stored = load(run)
    header = stored.header
    device = devices.best_device()
    if header.conditioning < 1:
        raise UserError(f"{run}: was stopped before it had learnt the classes apart. Let its training finish")
    generator = Generator(header.settings, len(header.classes), devices.precision(device))
    generator.load_state_dict(stored.generator)
    return header, generator.requires_grad_(False).to(device)


def save_photos(run: Path, real: RealPhotos) -> None:
    """Kept with the run, so that the filter and the metrics use exactly the training photos, wherever DATA goes."""
    content = {name: getattr(real, name) for name in real.__dataclass_fields__}
    _save(run / PHOTOS, {k: v if isinstance(v, list) else torch.from_numpy(v) for k, v in content.items()})


def load_photos(run: Path) -> RealPhotos:
    content: dict[str, Any] = {k: v if isinstance(v, list) else v.numpy() for k, v in _load(run / PHOTOS).items()}
    return RealPhotos(**content)
