"""The feature spaces in which real and generated images are compared. Scores from different ones do not compare."""

import functools
import io
import itertools
import math
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from gan_torch.devices import best_device, tf32
from gan_torch.metrics import inception
from gan_torch.networks.dinov2 import Dinov2
from riceleaf_tools.util import hub
from riceleaf_tools.util.errors import UserError, require
from riceleaf_tools.util.progress import say

INCEPTION = "timm/inception_v3.tv_in1k"
DINOV2 = "facebook/dinov2-small"
BATCH = 16


@dataclass(frozen=True)
class Features:
    name: str
    side: int | None  # None: the network takes the pixels as they are, as uint8.
    network: Callable[[Tensor], Tensor]

    @torch.no_grad()
    @tf32(False)  # So that scores from a GPU compare with those from a CPU.
    def __call__(self, pictures: Sequence[np.ndarray], on_batch: Callable[[int], object] = int) -> np.ndarray:
        rows = []
        for start in range(0, len(pictures), BATCH):
            images = torch.from_numpy(np.stack(pictures[start : start + BATCH])).to(best_device()).permute(0, 3, 1, 2)
            if self.side:
                images = functional.interpolate(images / 127.5 - 1, (self.side,) * 2, mode="bilinear", antialias=True)
            rows.append(self.network(images).cpu().numpy())
            on_batch(len(images))
        return np.concatenate(rows)


def _weights(name: str) -> dict[str, Tensor]:
    return safetensors.torch.load_file(hub.weights(name, "`--features random` needs no download"), str(best_device()))


def pretrained() -> Features:
    name = f"Inception-v3 ({INCEPTION}; not the 2015 weights behind published FID)"
    return Features(name, 299, functools.partial(inception.features, _weights(INCEPTION)))


def dino(side: int = 224) -> Features:
    """Trained without ImageNet's labels, so a discriminator on ImageNet features does not flatter it."""
    network = Dinov2(_weights(DINOV2), side).to(best_device())
    return Features(f"DINOv2 ({DINOV2} at {side} px)", side, lambda images: network(images)[:, 0])


def standard(weights: Path | None = None) -> Features:
    """The 2015 Inception behind published FID, with TensorFlow's resizing, as torch-fidelity computes it."""
    require("torch_fidelity", "fid")
    from torch_fidelity import feature_extractor_inceptionv3 as fidelity

    source = weights or fidelity.URL_INCEPTION_V3
    advice = "Give --weights the file of torch-fidelity's 2015 Inception"
    try:
        if weights:  # torch-fidelity would run any code in the file, so it gets only the tensors.
            tensors = torch.load(weights, "cpu", weights_only=True)
        else:
            tensors = torch.hub.load_state_dict_from_url(str(source), check_hash=True, weights_only=True)
        torch.save(tensors, buffer := io.BytesIO())
        buffer.seek(0)
        network = fidelity.FeatureExtractorInceptionV3("inception", ["2048"], buffer).to(best_device())
    except OSError as error:
        raise UserError(f"{source}: {error.strerror or error}. {advice}") from None
    except (RuntimeError, pickle.UnpicklingError, EOFError, TypeError, IndexError, KeyError):
        raise UserError(f"{source}: damaged, or other weights. {advice}") from None
    return Features(f"the 2015 Inception (torch-fidelity, {Path(source).name})", None, lambda x: network(x)[0])


def random() -> Features:
    """Averages of each layer of an untrained network: sensitive to colour and texture, but blind to meaning."""
    rng = np.random.default_rng(0)
    depths = (3, 32, 64, 128)
    kernels = [rng.normal(0, math.sqrt(2 / (16 * a)), (b, a, 4, 4)) for a, b in itertools.pairwise(depths)]

    def network(x: Tensor) -> Tensor:
        means = []
        for kernel in kernels:
            x = functional.conv2d(x, torch.from_numpy(kernel).to(x), stride=2).relu()
            means.append(x.mean((2, 3)))
        return 4 * torch.cat(means, 1)

    return Features("weight-free features (three fixed random convolutions at 64 px)", 64, network)


KINDS: dict[str, Callable[..., Features]] = {
    "dinov2": dino,
    "inception": pretrained,
    "inception-2015": standard,
    "random": random,
}


def or_random(kind: str, dino_side: int = 224) -> Features:
    """For long jobs, which should not end for want of a download. Every score names its features."""
    try:
        return dino(dino_side) if kind == "dinov2" else KINDS[kind]()
    except UserError:
        say(f"Note: the {kind} features could not be downloaded, so weight-free ones stand in for them")
        return random()
