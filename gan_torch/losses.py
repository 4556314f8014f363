"""The four phases of a StyleGAN2 step, each a function from a batch to a loss."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

Critic = Callable[[Tensor, Tensor], Tensor]  # Images and labels to logits, through the augmentation.


def generator_loss(critic: Critic, fake: Tensor, labels: Tensor) -> Tensor:
    """Non-saturating: -log D(G(z))."""
    return softplus(-critic(fake, labels)).mean()


def discriminator_loss(critic: Critic, fake: Tensor, real: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The first paper's equation 8, and the mean sign of D(real), which steers the augmentation."""
    on_fake, on_real = critic(torch.cat([fake, real]), labels.repeat(2)).chunk(2)
    return softplus(on_fake).mean() + softplus(-on_real).mean(), on_real.detach().sign().mean()


def r1_penalty(critic: Critic, real: Tensor, labels: Tensor) -> Tensor:
    """½ ‖∇D(x)‖² on real images (Mescheder and others, 2018)."""
    real = real.detach().requires_grad_()
    [slope] = torch.autograd.grad(critic(real, labels).sum(), real, create_graph=True)
    return slope.square().sum((1, 2, 3)).mean() / 2


def path_lengths(synthesis: Callable[[Tensor], Tensor], styles: Tensor) -> Tensor:
    """‖Jᵀy‖ for each image, with y random (Karras and others, 2020a, equation 4)."""
    images = synthesis(styles)
    direction = torch.randn_like(images) / math.sqrt(images[0, 0].numel())
    [slope] = torch.autograd.grad((images * direction).sum(), styles, create_graph=True)
    return slope.square().sum(2).mean(1).sqrt()
