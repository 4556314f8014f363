"""Starting from another run's networks, whose classes may differ."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
from torch import Tensor

from gan_torch import checkpoint
from gan_torch.settings import PRESETS, Settings
from gan_torch.training.phases import DISCRIMINATOR, GENERATOR, Gan
from riceleaf_tools import SHIPPED_WEIGHTS
from riceleaf_tools.data import diseases, fingerprints, provenance
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.synthesis import lesions
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say

SPREAD = 0.5  # New classes start near the mean of the old ones, but apart from each other.
INCLUDED = SHIPPED_WEIGHTS / "lesions.safetensors"
CARD = "riceleaf GAN"


@dataclass(frozen=True)
class Start:
    """What a new run takes from an earlier one."""

    settings: Settings
    classes: list[str]
    generator: dict[str, Tensor]
    discriminator: dict[str, Tensor]
    digests: list[str]  # The `fingerprints.identities` of all that it has learnt from.

    @staticmethod
    def read(source: Path) -> "Start":
        """`source` is a run's folder, or `INCLUDED`."""
        if source == INCLUDED:
            with safetensors.safe_open(source, "pt") as file:
                card = json.loads(file.metadata()[CARD])
            weights = safetensors.torch.load_file(source)
            networks = _part(weights, GENERATOR), _part(weights, DISCRIMINATOR)
            return Start(PRESETS[card["preset"]], card["classes"], *networks, card["trained_on"])
        stored = checkpoint.load(source)
        networks = stored.generator, _part(stored.weights, DISCRIMINATOR)
        return Start(stored.header.settings, stored.header.classes, *networks, checkpoint.load_photos(source).digests)

    def write(self, path: Path, preset: str) -> None:
        """In the form of `INCLUDED`, which holds no picture."""
        weights = _named(self.generator, GENERATOR) | _named(self.discriminator, DISCRIMINATOR)
        card = {"preset": preset, "classes": self.classes, "trained_on": self.digests}
        contiguous = {name: tensor.contiguous() for name, tensor in weights.items()}
        files.write(path, safetensors.torch.save(contiguous, {CARD: json.dumps(card)}))


def _part(weights: dict[str, Tensor], network: str) -> dict[str, Tensor]:
    return {name.partition(".")[2]: tensor for name, tensor in weights.items() if name.startswith(f"{network}.")}


def _named(weights: dict[str, Tensor], network: str) -> dict[str, Tensor]:
    return {f"{network}.{name}": tensor for name, tensor in weights.items()}


def included_if_fit(candidates: Sequence[Photo], settings: Settings) -> Path | None:
    """The included GAN, if it has these settings, knows one of the lesions' classes, and saw no held-out photo."""
    start = Start.read(INCLUDED)
    if replace(start.settings, kimg=0) != replace(settings, kimg=0):
        return None
    names = {name for boxes in lesions.find(candidates).values() for name in boxes.names}
    if not diseases.matching(names, start.classes):
        return None
    if fingerprints.seen(start.digests, [photo for photo in candidates if photo.split in ("val", "test")]).any():
        say("Note: the GAN starts afresh, since the included one learnt from photos that are held out here")
        return None
    return INCLUDED


def inherited(source: Path, candidates: Sequence[Photo]) -> list[str]:
    """What `source` has learnt from. None of it may be held out now."""
    digests = Start.read(source).digests if source == INCLUDED else checkpoint.load_photos(source).digests
    provenance.refuse_held_out(digests, candidates, f"{_name_of(source)} would pass on what was learnt")
    return digests


def _name_of(source: Path) -> str:
    return "the included GAN" if source == INCLUDED else str(source)


def load(gan: Gan, classes: list[str], source: Path) -> None:
    """Both generators start from the best snapshot. The discriminator carries over if it is of the same kind."""
    start = Start.read(source)
    old = _named(start.generator, GENERATOR) | _named(start.generator, "average")
    if start.settings.projected == gan.settings.projected:
        old |= _named(start.discriminator, DISCRIMINATOR)
    same = diseases.matching(classes, start.classes)
    columns = {new: start.classes.index(same[name]) for new, name in enumerate(classes) if name in same}
    state = gan.state_dict()
    for name in old.keys() & state.keys():
        if name.endswith("embed.weight") and len(old[name]) == len(state[name]):
            old[name] = _embeddings(old[name], state[name].cpu(), columns)
    shapes = {name: tensor.shape for name, tensor in state.items() if name in old or name.startswith("generator.")}
    if shapes != {name: tensor.shape for name, tensor in old.items()}:
        size = start.settings.size
        raise UserError(
            f"{_name_of(source)}: its networks ({size} px) have other shapes. Leave out --preset and --size"
        )
    gan.load_state_dict(state | old)
    say(f"Starting from {_name_of(source)}, which knew {len(columns)} of the {len(classes)} classes")


def _embeddings(old: Tensor, fresh: Tensor, columns: dict[int, int]) -> Tensor:
    new = old.mean(1, keepdim=True) + SPREAD * fresh
    new[:, list(columns)] = old[:, list(columns.values())]
    return new * (fresh.shape[1] / old.shape[1]) ** 0.5  # The layer divides by the root of the number of classes.
