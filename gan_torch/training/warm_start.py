"""Starting from another run's networks, whose classes may differ."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from gan_torch import checkpoint
from gan_torch.training.phases import Gan
from riceleaf_tools.data import classes as class_names
from riceleaf_tools.data import provenance
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say

SPREAD = 0.5  # New classes start near the mean of the old ones, but apart from each other.


def inherited(source: Path, candidates: Sequence[Photo]) -> list[str]:
    """What `source` has learnt from. None of it may be held out now."""
    digests = checkpoint.load_photos(source).digests
    provenance.refuse_held_out(digests, candidates, f"{source} would pass on what was learnt")
    return digests


def load(gan: Gan, classes: list[str], source: Path) -> None:
    """Both generators start from the best snapshot. The discriminator carries over if it is of the same kind."""
    stored = checkpoint.load(source)
    old = {
        f"{network}.{name}": tensor for network in ("generator", "average") for name, tensor in stored.generator.items()
    }
    if stored.header.settings.projected == gan.settings.projected:
        old |= {name: tensor for name, tensor in stored.weights.items() if name.startswith("discriminator.")}
    same = class_names.known_as(classes, stored.header.classes)
    columns = {new: stored.header.classes.index(same[name]) for new, name in enumerate(classes) if name in same}
    state = gan.state_dict()
    for name in old.keys() & state.keys():
        if name.endswith("embed.weight") and len(old[name]) == len(state[name]):
            old[name] = _embeddings(old[name], state[name].cpu(), columns)
    shapes = {name: tensor.shape for name, tensor in state.items() if name in old or name.startswith("generator.")}
    if shapes != {name: tensor.shape for name, tensor in old.items()}:
        size = stored.header.settings.size
        raise UserError(f"{source}: its networks ({size} px) have other shapes. Leave out --preset and --size")
    gan.load_state_dict(state | old)
    say(f"Starting from {source}, which knew {len(columns)} of the {len(classes)} classes")


def _embeddings(old: Tensor, fresh: Tensor, columns: dict[int, int]) -> Tensor:
    new = old.mean(1, keepdim=True) + SPREAD * fresh
    new[:, list(columns)] = old[:, list(columns.values())]
    return new * (fresh.shape[1] / old.shape[1]) ** 0.5  # The layer divides by the root of the number of classes.
