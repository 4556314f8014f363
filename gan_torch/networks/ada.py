"""Adaptive discriminator augmentation: the 12 `bgc` transformations (Karras and others, 2020b, appendix B).

Each is drawn per image with probability p, and all are folded into one warp and one colour matrix. Shapes do not
depend on what was drawn, and p is a tensor, so the step can be compiled.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from gan_torch.networks import ops

# The sym6 wavelet's low-pass filter.
SYM6 = (
    0.015404109327027373, 0.0034907120842174702, -0.11799011114819057, -0.048311742585633,
    0.4910559419267466, 0.787641141030194, 0.3379294217276218, -0.07263752278646252,
    -0.021060292512300564, 0.04472490177066578, 0.0017677118642428036, -0.007800708325034148,
)  # fmt: skip
Draw = Callable[[Tensor], Tensor]  # From the identity matrices [N, K, K] to random ones.


def _upsampling(size: int) -> Tensor:
    """[2 × size, size]: doubles a line of pixels, with reflected ends.

    The filter is averaged with its mirror image. As it stands it is off centre, and would shift a flipped image.
    """
    matrix = torch.zeros(2 * size, size, dtype=torch.float64)
    for source in range(-3, size + 3):
        reflected = min(max(source, -1 - source), 2 * size - 1 - source)
        for tap, weight in enumerate(SYM6):
            if 0 <= (target := 2 * source + tap - 5) < 2 * size:
                matrix[target, reflected] += math.sqrt(2) * weight
    return (matrix + matrix.flip(0, 1)) / 2


def _normal(like: Tensor, spread: float, *shape: int) -> Tensor:
    return torch.randn(len(like), *shape, dtype=like.dtype, device=like.device) * spread


def _uniform(like: Tensor, *shape: int) -> Tensor:
    """From -1 to 1."""
    return torch.rand(len(like), *shape, dtype=like.dtype, device=like.device) * 2 - 1


def _scaling(eye: Tensor, *factors: Tensor) -> Tensor:
    return eye * functional.pad(torch.stack(factors, 1), (0, eye.shape[1] - len(factors)), value=1.0)[:, None]


def _shift(eye: Tensor, offsets: Tensor) -> Tensor:
    return eye + functional.pad(offsets[:, :, None], (eye.shape[1] - 1, 0, 0, 1))


def _turn(eye: Tensor, angle: Tensor) -> Tensor:
    cos = angle.cos()
    sin = angle.sin()
    return _scaling(eye, cos, cos) + sin[:, None, None] * (eye[0, 1].outer(eye[0, 0]) - eye[0, 0].outer(eye[0, 1]))


def geometry(size: int) -> dict[str, Draw]:
    """3×3 matrices from output to input positions, on an image that spans -1 to 1."""
    return {
        "flip": lambda eye: _scaling(eye, 1 - 2 * (_uniform(eye) > 0).to(eye)),
        "quarter turn": lambda eye: _turn(eye, (2 * _uniform(eye)).floor() * math.pi / 2),
        "integer shift": lambda eye: _shift(eye, (_uniform(eye, 2) * 0.125 * size).round() * 2 / size),
        "scale": lambda eye: _scaling(eye, factor := _normal(eye, 0.2).exp2(), factor),
        "rotation": lambda eye: _turn(eye, _uniform(eye) * math.pi),
        "stretch": lambda eye: _scaling(eye, factor := _normal(eye, 0.2).exp2(), 1 / factor),
        "second rotation": lambda eye: _turn(eye, _uniform(eye) * math.pi),
        "fractional shift": lambda eye: _shift(eye, _normal(eye, 0.125, 2) * 2),
    }


def _luma(eye: Tensor) -> Tensor:
    """The projection onto the grey axis."""
    grey = eye[0, :3].sum(0)
    return grey.outer(grey) / 3


def _chroma(eye: Tensor) -> Tensor:
    return eye[0, :3].T @ eye[0, :3] - _luma(eye)


def _hue(eye: Tensor) -> Tensor:
    """Rodrigues's rotation about the grey axis."""
    angle = _uniform(eye, 1, 1) * math.pi
    cycle = eye[0, :3].roll(1, 0).T @ eye[0, :3]
    return eye + (angle.cos() - 1) * _chroma(eye) + angle.sin() * (cycle - cycle.T) / math.sqrt(3)


COLOUR: dict[str, Draw] = {  # 4×4 matrices on (red, green, blue, 1).
    "brightness": lambda eye: _shift(eye, _normal(eye, 0.2, 1).expand(-1, 3)),
    "contrast": lambda eye: _scaling(eye, factor := _normal(eye, 0.5).exp2(), factor, factor),
    "luma flip": lambda eye: eye - 2 * _luma(eye) * (_uniform(eye, 1, 1) > 0),
    "hue": _hue,
    "saturation": lambda eye: eye + (_normal(eye, 1.0, 1, 1).exp2() - 1) * _chroma(eye),
}


def _maybe(draw: Draw, eye: Tensor, p: Tensor) -> Tensor:
    return torch.where(_uniform(eye, 1, 1) < 2 * p - 1, draw(eye), eye)


def _identities(images: Tensor, side: int) -> Tensor:
    return torch.eye(side, dtype=images.dtype, device=images.device).expand(len(images), -1, -1)


class Augment(nn.Module):
    p: Tensor
    up: Tensor
    down: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.geometry = geometry(size)
        up = _upsampling(size)
        self.register_buffer("p", torch.zeros([]))
        self.register_buffer("up", up.float(), persistent=False)
        self.register_buffer("down", torch.linalg.pinv(up).float(), persistent=False)  # Undoes `up` at the borders too.

    def forward(self, images: Tensor) -> Tensor:
        where = eye = _identities(images, 3)
        # Rotation comes before and after the stretch, so that at least one of the two happens with probability p.
        for name, draw in self.geometry.items():
            where = where @ _maybe(draw, eye, 1 - (1 - self.p).sqrt() if "rotation" in name else self.p)
        tint = eye = _identities(images, 4)
        for draw in COLOUR.values():
            tint = _maybe(draw, eye, self.p) @ tint
        return self.transform(images, where, tint)

    def transform(self, images: Tensor, where: Tensor, tint: Tensor) -> Tensor:
        """Warp at twice the resolution, so that it does not blur, then recolour."""
        side = len(self.up)
        line = (torch.arange(side, dtype=images.dtype, device=images.device) * 2 + 1) / side - 1
        x_axis, y_axis, origin = where[:, None, None, :2].unbind(-1)
        grid = line[:, None] * x_axis + (line[:, None, None] * y_axis + origin)
        images = self.down @ ops.warp(self.up @ images.contiguous() @ self.up.T, grid) @ self.down.T
        return torch.baddbmm(tint[:, :3, 3:], tint[:, :3, :3], images.flatten(2)).reshape(images.shape)

    def steer(self, real_signs: Tensor, target: float, step: float, ceiling: float) -> None:
        """Raise p while the discriminator is too sure of real images, and lower it otherwise."""
        self.p.add_((real_signs - target).sign() * step).clamp_(0, ceiling)
