"""Trains the segmenter for a given time, with all photos and augmentation on the device."""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from gan_torch import devices
from recipes.segmenter import bank, camera, network, painting
from recipes.segmenter.bank import KNOWN, RGB, TARGETS, chance, uniform

WHOLE = {"wheat": 12, "coffee": 28, "hasan": 19, "field": 9, "lab": 19, "uci": 5, "canopy": 6, "tungro": 1, "other": 1}
CUT_OUT = {"wheat": 5, "coffee": 12, "hasan": 38, "field": 12, "lab": 20, "uci": 13}
GROUND = {"canopy": 5, "other": 5}
CONSISTENCY = 4.0
FROZEN_FROM = 0.5  # Of the schedule. From there batch norms keep their statistics, as they will in use.


class Batches:
    def __init__(self, photos: bank.Bank, count: int, size: int) -> None:
        self.photos = photos
        self.size = size
        self.count = count
        self.whole, self.cut_out, self.ground = (photos.weights(each) for each in (WHOLE, CUT_OUT, GROUND))

    def _composed(self, count: int) -> Tensor:
        cut_outs = [self.photos.views(self.cut_out.multinomial(count, True), self.size, less) for less in (0.5, 1.5, 2)]
        scenery = self.photos.views(self.ground.multinomial(count, True), self.size)[:, RGB]
        scenery = painting.blurred(scenery, uniform(count, 0.5, 4), 8)
        return painting.laid_on(torch.lerp(scenery, painting.sheets(count, self.size), chance(count, 0.65)), cut_outs)

    def draw(self) -> Tensor:
        composed = self._composed(self.count // 4)
        chosen = self.whole.multinomial(self.count - len(composed), True)
        whole = self.photos.views(chosen, self.size)
        layers = torch.cat([painting.with_lesions(composed, 0.5), painting.with_lesions(whole, 0.2)])
        strength = uniform(self.count, 0.3, 1.2)
        strength[len(composed) :] *= 1 - 0.8 * self.photos.is_wheat[chosen].view(-1, 1, 1, 1)  # Its masks follow hue.
        layers[:, RGB] = camera.relit(layers[:, RGB], strength)
        return layers[torch.randperm(self.count)]


def _warped(x: Tensor, grid: Tensor, padding: str = "reflection") -> Tensor:
    return functional.grid_sample(x, grid, padding_mode=padding, align_corners=False)


def losses(model: network.Segmenter, layers: Tensor) -> Tensor:
    """Cross-entropy, Dice, and the difference between the answers for a picture and its turned, degraded copy."""
    pairs = len(layers) // 3
    linear = bank.turns(2 * math.pi * torch.rand(pairs)) * uniform(pairs, -0.25, 0.25).exp()[:, 0]
    grid = functional.affine_grid(functional.pad(linear, (0, 1)), [pairs, 1, *layers.shape[2:]], align_corners=False)
    copies = _warped(layers[:pairs], grid)
    pictures = torch.cat([camera.degraded(layers[:, RGB], 0.25), camera.degraded(copies[:, RGB], 0.6)])
    layers = torch.cat([layers, copies])
    with torch.autocast(layers.device.type, torch.bfloat16, devices.precision(layers.device) == torch.bfloat16):
        logits = model(pictures.contiguous(memory_format=torch.channels_last))
    logits = logits.float().contiguous()
    targets, known, likely = layers[:, TARGETS], layers[:, KNOWN], logits.sigmoid()

    # Each picture counts about the same, however little of it is leaf.
    weights = known / (known.mean((2, 3), keepdim=True) + 0.05)
    entropy = (weights * functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")).mean()
    overlap = (known * likely * targets).sum((2, 3))
    dice = 1 - ((2 * overlap + 100) / ((known * (likely + targets)).sum((2, 3)) + 100)).mean()
    where = torch.cat([torch.ones_like(copies[:, :1]), copies[:, bank.LEAF]], 1)
    where = where / (where.mean((2, 3), keepdim=True) + 0.05)
    difference = (where * (_warped(likely[:pairs], grid) - likely[-pairs:]) ** 2).mean()
    return torch.stack([2 * entropy, dice, CONSISTENCY * difference])


@torch.no_grad()
def validate(model: network.Segmenter, samples: list[tuple[str, Tensor]]) -> str:
    model.eval()
    found: dict[str, list[list[float]]] = {}
    for source, layers in samples:
        layers = layers.to(model.head.weight.device)[None] / 255
        scale = bank.USUAL_SIDE / math.sqrt(layers[0, 0].numel())
        layers = functional.interpolate(layers, [32 * round(n * scale / 32) for n in layers.shape[2:]], mode="bilinear")
        leaf, symptom = model(layers[:, RGB])[0] > 0
        true_leaf, true_symptom = layers[0, TARGETS] > 0.5
        masks = (leaf, leaf & symptom, true_leaf, true_symptom, leaf & symptom & true_symptom)
        found.setdefault(source, []).append([float(mask.sum()) for mask in masks])
    lines = []
    for source, rows in found.items():
        leaf, symptom, true_leaf, true_symptom, both = np.array(rows).T
        error = 100 * (symptom / (leaf + 1) - true_symptom / (true_leaf + 1))
        iou = both.sum() / (symptom + true_symptom - both).sum()
        lines.append(f"{source}: bias {error.mean():.2f}, RMS {error.std():.2f} points, symptom IoU {iou:.3f}")
    return "; ".join(lines)


def save(model: network.Segmenter, out: Path) -> None:
    save_file({name: value.half().contiguous().cpu() for name, value in model.state_dict().items()}, out)


def train(work: Path, out: Path, seconds: float, count: int, size: int, rate: float) -> None:
    deadline = time.monotonic() + seconds
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with device:
        batches = Batches(bank.Bank(bank.unpack(work / "train.zip")), count, size)
    model = network.Segmenter().to(device, memory_format=torch.channels_last)
    model.load_state_dict(load_file(work / "start.safetensors"))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.03
    decoder = [value for name, value in model.named_parameters() if not name.startswith("encoder")]
    groups = [{"params": model.encoder.parameters(), "peak": rate / 3}, {"params": decoder, "peak": rate}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.02)
    start = time.monotonic()
    step = 0
    while (progress := (time.monotonic() - start) / (deadline - start)) < 1:
        step += 1
        model.train(progress < FROZEN_FROM)
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min(step / 40, 1, (1 - progress) / 0.7)
        with device:
            parts = losses(model, batches.draw())
        optimizer.zero_grad()
        (parts[:2].sum() + min(2 * progress, 1) * parts[2]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimizer.step()
        if step % 100 == 1:
            print(f"step {step}, {progress:.0%}: {parts.detach().cpu().numpy().round(3)}", flush=True)
            save(model, out)
    save(model, out)
    print(f"{step} steps. Validation: {validate(model, bank.unpack(work / 'val.zip'))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seconds", type=float, default=170)
    parser.add_argument("--count", type=int, default=36, help="Pictures in a batch, before a third are copied.")
    parser.add_argument("--size", type=int, default=320, help="Their side. On a CPU, try --count 9 --size 192.")
    parser.add_argument("--rate", type=float, default=3e-3)
    train(**vars(parser.parse_args()))
