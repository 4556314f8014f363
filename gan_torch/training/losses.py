"""StyleGAN2's losses and its two regularisers."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

from gan_torch.networks import ops

PATH_LENGTH_DECAY = 0.01
Critic = Callable[[Tensor, Tensor], Tensor]  # Images and labels to logits, through the augmentation.


def generator_loss(on_fake: Tensor) -> Tensor:
    """Non-saturating: -log D(G(z))."""
    return softplus(-on_fake).mean()


def discriminator_loss(on_fake: Tensor, on_real: Tensor) -> Tensor:
    """Haruna 2023, equation 8."""
    return softplus(on_fake).mean() + softplus(-on_real).mean()


def r1_penalty(critic: Critic, real: Tensor, labels: Tensor) -> Tensor:
    """½ ‖∇D(x)‖² on real images (Mescheder and others, 2018)."""
    real = real.detach().requires_grad_()
    with ops.differentiated_twice():
        logits = critic(real, labels)
    [gradient] = torch.autograd.grad(logits.sum(), real, create_graph=True)
    return gradient.square().sum((1, 2, 3)).mean() / 2


def path_lengths(synthesis: Callable[[Tensor], Tensor], styles: Tensor) -> Tensor:
    """‖Jᵀy‖ for each image, with y random (Karras and others, 2020a, equation 4)."""
    with ops.differentiated_twice():
        images = synthesis(styles)
    # Not `randn_like`, whose draws follow the memory layout, which a compiler may change.
    direction = torch.randn(images.shape, dtype=images.dtype, device=images.device) / math.sqrt(images[0, 0].numel())
    [gradient] = torch.autograd.grad((images * direction).sum(), styles, create_graph=True)
    return gradient.square().sum(2).mean(1).sqrt()
