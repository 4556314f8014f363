"""Endless, repeatable streams of generated images."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from gan_torch import fast
from gan_torch.devices import seed_torch
from gan_torch.networks.generator import Generator

PIXELS_AT_ONCE = {"cpu": 4 * 256**2, "cuda": 64 * 256**2}
MOST_AT_ONCE = 64
WORTH_COMPILING = 20_000  # Images.


class Sampler:
    def __init__(self, generator: Generator, count: int = 0) -> None:
        """`count` is about how many images will be drawn."""
        self.generator = generator
        self.device = generator.device
        self.batch = min(max(PIXELS_AT_ONCE[self.device.type] // generator.size**2, 4), MOST_AT_ONCE)
        self.draw: fast.Function = generator
        if count >= WORTH_COMPILING and fast.available(self.device):
            self.draw = fast.Compiler()(generator, [], self._inputs(0, [1.0]))

    def _inputs(self, label: int, truncations: Sequence[float]) -> list[torch.Tensor]:
        in_turn = torch.tensor(np.resize(truncations, self.batch), dtype=torch.float32, device=self.device)
        return [torch.full([self.batch], label, device=self.device), in_turn, self.generator.class_mean(label)]

    def batches(self, label: int, truncations: Sequence[float], seed: int) -> Iterator[tuple[np.ndarray, list[float]]]:
        """RGB pixels of one class, and their ψ. A GPU draws the next batch while the caller works on this one."""
        seed_torch(seed, 2, label)
        inputs = self._inputs(label, truncations)

        def start(number: int) -> torch.Tensor:
            seed_torch(seed, 3, label, number)
            return self.draw(*inputs)

        ahead = None
        for number in itertools.count():
            pixels = (start(number) if ahead is None else ahead).cpu().numpy()
            ahead = start(number + 1) if self.device.type == "cuda" else None
            yield pixels, np.resize(truncations, self.batch).tolist()


def untruncated(generator: Generator, label: int, count: int, seed: int = 0) -> list[np.ndarray]:
    batches = Sampler(generator).batches(label, [1.0], seed)
    return list(itertools.islice((pixels for batch, _ in batches for pixels in batch), count))
