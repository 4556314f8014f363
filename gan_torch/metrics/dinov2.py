"""DINOv2 ViT-S/14's class token (Oquab and others, 2023), computed straight from a table of weights."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from gan_torch.networks import ops

PATCH = 14
HEADS = 6
LAYERS = 12


def features(weights: dict[str, Tensor], images: Tensor) -> Tensor:
    return tokens(weights, images)[:, 0]


def tokens(weights: dict[str, Tensor], images: Tensor) -> Tensor:
    """`images` is [N, 3, side, side] from -1 to 1. Names are those of the checkpoint on Hugging Face."""

    def pair(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def dense(x: Tensor, name: str) -> Tensor:
        # As a convolution, because oneDNN's is faster than MKL's matrix product on AMD processors.
        kernel, bias = pair(name)
        return functional.conv2d(x[:, None].movedim(3, 1), kernel[:, :, None, None], bias).movedim(1, 3)[:, 0]

    def norm(x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *pair(name), eps=1e-6)

    patches = functional.conv2d(ops.as_imagenet(images), *pair("embeddings.patch_embeddings.projection"), PATCH)
    first, places = weights["embeddings.position_embeddings"].tensor_split([1], 1)
    places = places.unflatten(1, (math.isqrt(places.shape[1]), -1)).movedim(3, 1)
    patches = patches + functional.interpolate(places, patches.shape[2:], mode="bicubic")
    x = torch.cat([(weights["embeddings.cls_token"] + first).expand(len(images), -1, -1), patches.flatten(2).mT], 1)
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        normed = norm(x, f"{layer}.norm1")
        query, key, value = (
            dense(normed, f"{layer}.attention.attention.{name}").unflatten(2, (HEADS, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = x + weights[f"{layer}.layer_scale1.lambda1"] * dense(attended, f"{layer}.attention.output.dense")
        hidden = functional.gelu(dense(norm(x, f"{layer}.norm2"), f"{layer}.mlp.fc1"))
        x = x + weights[f"{layer}.layer_scale2.lambda1"] * dense(hidden, f"{layer}.mlp.fc2")
    return norm(x, "layernorm")
