"""The photos and weights that the benchmark needs, in one small folder that can go to a machine without a network.

python -m benchmarks.gpu.kit PHOTOS --out KIT
"""

import os
import shutil
from pathlib import Path

import click
import numpy as np
import safetensors.numpy

from gan_torch.settings import RESNET
from riceleaf_tools.data import dataset, splits
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files, hub
from riceleaf_tools.util.errors import clean_exit

PATH = click.Path(path_type=Path)
PHOTOS = "photos"
WEIGHTS = "weights"  # Laid out as a Hugging Face cache.


@click.command()
@click.argument("data", metavar="PHOTOS", type=PATH)
@click.option("--split", type=PATH, multiple=True, help="A CSV that names the training photos.")
@click.option("--out", "kit", type=PATH, required=True)
def pack(data: Path, split: tuple[Path, ...], kit: Path) -> None:
    """One copy of each training photo in class folders, and the discriminator's ResNet in float16."""
    found = dataset.load([data])
    splits.assign(found, split)
    distinct = {photo.twin: photo for photo in reversed(found.real) if photo.split == "train" and photo.image_class}
    for photo in distinct.values():
        folder = kit / PHOTOS / str(photo.image_class)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo.path, folder / f"{photo.digest[:16]}{photo.path.suffix}")

    source = hub.weights(RESNET, "Pack on a machine with a network")
    halved = {name: array.astype(np.float16) for name, array in safetensors.numpy.load_file(source).items()}
    files.write(kit / WEIGHTS / source.relative_to(source.parents[3]), safetensors.numpy.save(halved))


def use_weights(kit: Path) -> None:
    """Before anything imports the hub's library. Other weights are then missing, and are not downloaded."""
    os.environ["HF_HUB_CACHE"] = str(kit.absolute() / WEIGHTS)
    os.environ["HF_HUB_OFFLINE"] = "1"


def training_photos(folder: Path) -> list[Photo]:
    found = dataset.load([folder]).photos
    for number, photo in enumerate(found):
        photo.split = "train"
        photo.twin = number
    return found


if __name__ == "__main__":
    with clean_exit():
        pack()
