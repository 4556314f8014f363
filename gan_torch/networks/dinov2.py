"""DINOv2 ViT-S/14 (Oquab and others, 2023). Its parts are named as in the checkpoint on Hugging Face."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gan_torch.networks import ops

PATCH, WIDTH, HEADS, BLOCKS = 14, 384, 6, 12
GRID = 37  # Patches a side, for which positions were learnt.


class Block(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        projections = [f"attention.attention.{name}" for name in ("query", "key", "value")]
        self.norm1 = _filled(nn.LayerNorm(WIDTH, 1e-6), weights, "norm1")
        self.qkv = _filled(nn.Linear(WIDTH, 3 * WIDTH), weights, *projections)
        self.output = _filled(nn.Linear(WIDTH, WIDTH), weights, "attention.output.dense")
        self.scale1 = nn.Parameter(weights["layer_scale1.lambda1"].float().clone())
        self.norm2 = _filled(nn.LayerNorm(WIDTH, 1e-6), weights, "norm2")
        self.fc1 = _filled(nn.Linear(WIDTH, 4 * WIDTH), weights, "mlp.fc1")
        self.fc2 = _filled(nn.Linear(4 * WIDTH, WIDTH), weights, "mlp.fc2")
        self.scale2 = nn.Parameter(weights["layer_scale2.lambda1"].float().clone())

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, HEADS, -1)).transpose(1, 3).unbind(2)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.scale1 * self.output(attended)
        return tokens + self.scale2 * self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))


class Dinov2(nn.Module):
    class_token: Tensor
    positions: Tensor

    def __init__(self, weights: dict[str, Tensor], side: int) -> None:
        """It is exact on images of `side` × `side` pixels. For other shapes its positions are stretched, cheaply."""
        super().__init__()
        first, positions = weights["embeddings.position_embeddings"].float().tensor_split([1], 1)
        self.register_buffer("class_token", weights["embeddings.cls_token"] + first)
        positions = positions.unflatten(1, (GRID, GRID)).movedim(3, 1).contiguous()
        self.register_buffer("positions", functional.interpolate(positions, side // PATCH, mode="bicubic"))
        self.patches = _filled(nn.Conv2d(3, WIDTH, PATCH, PATCH), weights, "embeddings.patch_embeddings.projection")
        self.blocks = nn.Sequential(*(Block(_under(weights, f"encoder.layer.{index}.")) for index in range(BLOCKS)))
        self.norm = _filled(nn.LayerNorm(WIDTH, 1e-6), weights, "layernorm")

    def forward(self, images: Tensor) -> Tensor:
        """From [N, 3, height, width], -1 to 1, to [N, 1 + patches, WIDTH], with the class token first."""
        patches = self.patches(ops.as_imagenet(images))
        patches = patches + functional.interpolate(self.positions, patches.shape[2:], mode="bilinear")
        tokens = torch.cat([self.class_token.expand(images.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)], 1)
        return self.norm(self.blocks(tokens))


def _under(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def _filled(layer: nn.Module, weights: dict[str, Tensor], *names: str) -> nn.Module:
    """`layer` with the named layers' weights, one after the other."""
    joined = {part: torch.cat([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias")}
    layer.load_state_dict(joined)
    return layer
