"""The feature spaces in which real and generated images are compared. Scores from different ones do not compare."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from gan_torch import inception
from gan_torch.trainer import best_device
from tools import hub

INCEPTION = "timm/inception_v3.tv_in1k"
BATCH = 16


@dataclass(frozen=True)
class Features:
    name: str
    side: int
    network: Callable[[Tensor], Tensor]

    @torch.no_grad()
    def __call__(self, pictures: Sequence[np.ndarray], on_batch: Callable[[int], object] = int) -> np.ndarray:
        rows = []
        for start in range(0, len(pictures), BATCH):
            images = torch.from_numpy(np.stack(pictures[start : start + BATCH])).to(best_device()).permute(0, 3, 1, 2)
            images = functional.interpolate(images / 127.5 - 1, (self.side,) * 2, mode="bilinear", antialias=True)
            rows.append(self.network(images).cpu().numpy())
            on_batch(len(images))
        return np.concatenate(rows)


def pretrained() -> Features:
    path = hub.weights(INCEPTION, "`--features random` needs no download")
    weights = safetensors.torch.load_file(path, str(best_device()))
    name = f"Inception-v3 ({INCEPTION}; not the 2015 weights behind published FID)"
    return Features(name, 299, functools.partial(inception.features, weights))


def random() -> Features:
    """Averages of each layer of an untrained network: sensitive to colour and texture, but blind to meaning."""
    rng, depths = np.random.default_rng(0), (3, 32, 64, 128)
    kernels = [rng.normal(0, math.sqrt(2 / (16 * a)), (b, a, 4, 4)) for a, b in itertools.pairwise(depths)]

    def network(x: Tensor) -> Tensor:
        means = []
        for kernel in kernels:
            x = functional.conv2d(x, torch.from_numpy(kernel).to(x), stride=2).relu()
            means.append(x.mean((2, 3)))
        return 4 * torch.cat(means, 1)

    return Features("weight-free features (three fixed random convolutions at 64 px)", 64, network)


KINDS = {"inception": pretrained, "random": random}
