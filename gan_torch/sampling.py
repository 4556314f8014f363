"""Endless, repeatable streams of generated images."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from gan_torch.generator import Generator
from gan_torch.trainer import seed_torch

BATCH = 16


def stream(
    generator: Generator, label: int, truncations: Sequence[float], seed: int
) -> Iterator[tuple[np.ndarray, float]]:
    """(RGB pixels, ψ) of one class, with the truncations in turn."""
    seed_torch(seed, 2, label)
    mean, turns = generator.class_mean(label), itertools.cycle(truncations)
    for batch in itertools.count():
        seed_torch(seed, 3, label, batch)
        chosen = list(itertools.islice(turns, BATCH))
        yield from zip(generator.sample(label, torch.tensor(chosen), mean).cpu().numpy(), chosen, strict=True)


def untruncated(generator: Generator, label: int, count: int, seed: int = 0) -> list[np.ndarray]:
    return [pixels for pixels, _ in itertools.islice(stream(generator, label, [1.0], seed), count)]
