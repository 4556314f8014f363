"""The photos and weights that the benchmark needs, in one small folder that can go to a machine without a network."""

import os
import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy

from gan_torch.settings import RESNET
from riceleaf_tools.data import dataset, splits
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files, hub

PHOTOS = "photos"
WEIGHTS = "weights"  # Laid out as a Hugging Face cache.


def pack(data: Path, split: list[Path], kit: Path) -> None:
    """One copy of each training photo in class folders, and the discriminator's ResNet in float16."""
    found = dataset.load([data])
    splits.assign(found, split)
    distinct = {photo.twin: photo for photo in reversed(found.real) if photo.split == "train" and photo.subject}
    for photo in distinct.values():
        folder = kit / PHOTOS / str(photo.subject)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo.path, folder / f"{photo.digest[:16]}{photo.path.suffix}")

    source = hub.weights(RESNET, "Pack on a machine with a network")
    halved = {name: array.astype(np.float16) for name, array in safetensors.numpy.load_file(source).items()}
    model = kit / WEIGHTS / source.parents[2].name
    files.write(model / source.relative_to(source.parents[2]), safetensors.numpy.save(halved))
    files.write(model / "refs" / "main", source.parent.name)


def use_weights(kit: Path) -> None:
    """Before anything imports the hub's library. Other weights are then missing, and are not downloaded."""
    os.environ["HF_HUB_CACHE"] = str(kit.absolute() / WEIGHTS)
    os.environ["HF_HUB_OFFLINE"] = "1"


def photos(kit: Path) -> list[Photo]:
    found = dataset.load([kit / PHOTOS]).photos
    for number, photo in enumerate(found):
        photo.split = "train"
        photo.twin = number
    return found
