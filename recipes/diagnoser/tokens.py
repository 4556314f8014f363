"""DINOv2's tokens for the photos and for composed pictures. They are stored once, so that a head trains in seconds."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from gan_torch import devices
from gan_torch.networks.dinov2 import PATCH, Dinov2
from recipes.diagnoser import bank, catalogue, synthesis
from recipes.diagnoser.catalogue import Entry
from recipes.diagnoser.settings import COMPOSITIONS, SIZE, Composition
from riceleaf_tools.inference.diagnoser import input_size
from riceleaf_tools.util import files
from riceleaf_tools.util.progress import bar
from riceleaf_tools.vision import images

CHUNK = 256  # Pictures in a file.
GROUNDS = 48  # Healthy photos that a chunk's pictures share.
NO_GROUND = -1
PRECISION = devices.precision(torch.device("cpu"))


class Example(NamedTuple):
    tokens: Tensor  # bfloat16 [1 + patches, 384]
    lesions: Tensor  # [rows, columns]: how much of each patch is labelled as a lesion.
    subject: int  # A place in the catalogue.
    ground: int = NO_GROUND  # The place of another photo that shows in it.
    is_composite: bool = False  # Whether the subject has left its own setting.


def of_photos(data: Path, entries: Sequence[Entry], weights: dict[str, Tensor], folder: Path) -> dict[int, Example]:
    """For the photos that are scored, as the product frames them."""
    backbone = Dinov2(weights, SIZE).to(PRECISION)
    places = catalogue.for_scoring(entries)
    examples = []
    for start in bar("Reading photos", range(0, len(places), CHUNK)):
        path = folder / f"photos_{start // CHUNK}.pt"
        if not path.exists():
            _save(path, [_of_photo(data, entries[index], index, backbone) for index in places[start : start + CHUNK]])
        examples += _load(path)
    return {example.subject: example for example in examples}


def of_composed(data: Path, entries: Sequence[Entry], weights: dict[str, Tensor], folder: Path) -> list[Example]:
    kinds = [kind for kind in COMPOSITIONS for _ in range(kind.chunks)]
    examples = []
    for seed, kind in enumerate(bar("Composing pictures", kinds)):
        path = folder / f"composed_{seed}.pt"
        if not path.exists():
            _save(path, _composed(data, entries, Dinov2(weights, kind.size).to(PRECISION), kind, seed))
        examples += _load(path)
    return examples


@torch.no_grad()
def _of_photo(data: Path, entry: Entry, place: int, backbone: Dinov2) -> Example:
    pixels = images.read(data / entry.file).pixels
    width, height = map(int, input_size(np.array(images.size_of(pixels), np.float32), SIZE))
    framed = torch.tensor(images.resize(pixels, width, height)).permute(2, 0, 1)[None] / 127.5 - 1
    mask = bank.lesion_mask(data, entry, images.resize(pixels, bank.SIDE, bank.SIDE))
    lesions = cv2.resize(mask, (width // PATCH, height // PATCH), interpolation=cv2.INTER_AREA)
    return Example(backbone(framed.to(PRECISION))[0].bfloat16(), torch.tensor(lesions) / 255, place)


@torch.no_grad()
def _composed(data: Path, entries: Sequence[Entry], backbone: Dinov2, kind: Composition, seed: int) -> list[Example]:
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    places = catalogue.for_training(entries, held_out=[])
    usable = [entries[index] for index in places]
    chances = catalogue.chances(usable)
    chances[[entry.label > 0 and entry.source in ("paddy", "web") for entry in usable]] *= kind.class_only
    healthy = chances * [entry.label == 0 for entry in usable]
    chosen = [
        *random.choice(places, CHUNK, p=chances / chances.sum()).tolist(),
        *random.choice(places, GROUNDS, p=healthy / healthy.sum()).tolist(),
    ]
    photos = bank.Bank(data, [entries[index] for index in chosen])
    examples = []
    for subjects in torch.arange(CHUNK).split(4):
        grounds = CHUNK + torch.randint(GROUNDS, subjects.shape)
        batch = synthesis.compose(photos, subjects, grounds, kind)
        for row, tokens in enumerate(backbone(batch.pixels.to(PRECISION)).bfloat16()):
            ground = chosen[grounds[row]] if batch.shows_ground[row] else NO_GROUND
            is_composite = bool(batch.is_composite[row])
            examples.append(Example(tokens, batch.lesions[row, 0], chosen[subjects[row]], ground, is_composite))
    return examples


def _save(path: Path, examples: Sequence[Example]) -> None:
    with files.atomic(path) as file:
        torch.save([tuple(example) for example in examples], file)


def _load(path: Path) -> list[Example]:
    return [Example(*fields) for fields in torch.load(path, mmap=True, weights_only=True)]
