"""Inception-v3's 2,048 pooled features (Szegedy and others, 2016), computed straight from a table of weights."""

import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]


def features(weights: Weights, images: Tensor) -> Tensor:
    """`images` is [N, 3, 299, 299] from -1 to 1. Names are those of torchvision's and timm's checkpoints."""

    def conv(x: Tensor, name: str, stride: int = 1, pad: bool = True) -> Tensor:
        kernel = weights[f"{name}.conv.weight"]
        norm = [weights[f"{name}.bn.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        padding = [side // 2 if pad and stride == 1 else 0 for side in kernel.shape[2:]]
        x = functional.conv2d(x, kernel, None, stride, padding)
        return functional.batch_norm(x, norm[0], norm[1], norm[2], norm[3], eps=0.001).relu_()

    def chain(x: Tensor, branch: str, length: int, shrink: bool = False) -> Tensor:
        for index in range(1, length + 1):
            x = conv(x, f"{branch}_{index}", 2 if shrink and index == length else 1)
        return x

    def mixed(x: Tensor, block: str, *middle: Tensor) -> Tensor:
        pooled = conv(functional.avg_pool2d(x, 3, 1, 1), f"{block}.branch_pool")
        return torch.cat([conv(x, f"{block}.branch1x1"), *middle, pooled], 1)

    def pool(x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, 2)

    x = conv(images.contiguous(memory_format=torch.channels_last), "Conv2d_1a_3x3", 2)
    x = pool(conv(conv(x, "Conv2d_2a_3x3", pad=False), "Conv2d_2b_3x3"))
    x = pool(conv(conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", pad=False))
    for block in ("Mixed_5b", "Mixed_5c", "Mixed_5d"):
        x = mixed(x, block, chain(x, f"{block}.branch5x5", 2), chain(x, f"{block}.branch3x3dbl", 3))
    x = torch.cat([conv(x, "Mixed_6a.branch3x3", 2), chain(x, "Mixed_6a.branch3x3dbl", 3, True), pool(x)], 1)
    for block in ("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"):
        x = mixed(x, block, chain(x, f"{block}.branch7x7", 3), chain(x, f"{block}.branch7x7dbl", 5))
    x = torch.cat([chain(x, "Mixed_7a.branch3x3", 2, True), chain(x, "Mixed_7a.branch7x7x3", 4, True), pool(x)], 1)
    for block in ("Mixed_7b", "Mixed_7c"):
        forks = {
            f"{block}.branch3x3_2": chain(x, f"{block}.branch3x3", 1),
            f"{block}.branch3x3dbl_3": chain(x, f"{block}.branch3x3dbl", 2),
        }
        x = mixed(x, block, *(conv(stem, name + side) for name, stem in forks.items() for side in "ab"))
    return x.mean((2, 3))
