import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from gan_torch.networks import ada, ops
from gan_torch.networks.discriminator import Discriminator, with_minibatch_deviation
from gan_torch.networks.generator import Generator, Synthesis
from gan_torch.networks.layers import StyledConv
from gan_torch.settings import PRESETS, Settings
from gan_torch.training import losses
from gan_torch.training.phases import Gan

TINY = Settings(size=8, channel_base=64, channel_max=8, latent=8, batch=4)
LABELS = torch.tensor([0, 1, 0, 1])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_papers_generator_has_the_reference_size():
    with torch.device("meta"):
        assert sum(p.numel() for p in Synthesis(PRESETS["paper"]).parameters()) == 22_666_210


def test_modulating_activations_equals_the_papers_modulated_weights():
    layer, x, w = StyledConv(5, 7, 8), torch.randn(3, 5, 6, 6), torch.randn(3, 8)
    for image, style, ours in zip(x, layer.style(w), layer(x, w), strict=True):
        weight = layer.weight * style[None, :, None, None]  # Equation 1.
        weight = weight / weight.square().sum((1, 2, 3), keepdim=True).sqrt()  # Equation 3.
        expected = math.sqrt(2) * functional.leaky_relu(functional.conv2d(image, weight, padding=1), 0.2)
        torch.testing.assert_close(ours, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["blur", "shrinking blur", "upsample", "downsample", "warp"])
def test_resampling_has_right_first_and_second_derivatives(name):
    grid = torch.rand(1, 5, 5, 2, dtype=torch.float64) * 3 - 1.5
    op = {
        "blur": lambda x: ops.blur(x, 2),
        "shrinking blur": lambda x: ops.blur(x, 1, 4.0),
        "warp": lambda x: ops.warp(x, grid),
    }
    op = op.get(name) or getattr(ops, name)
    x = torch.randn(1, 2, 6, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: op(x).sin(), x)
    assert torch.autograd.gradgradcheck(lambda x: op(x).sin(), x)


def assert_gradient_matches_finite_differences(penalty, network):
    """Along a random direction in each parameter, with the same random draws in each evaluation."""

    def value():
        torch.manual_seed(1)
        return penalty()

    parameters = list(network.parameters())
    slopes = torch.autograd.grad(value(), parameters, materialize_grads=True)
    assert sum(bool(slope.any()) for slope in slopes) > len(slopes) / 2
    for parameter, slope in zip(parameters, slopes, strict=True):
        step, sides = 1e-7 * torch.randn_like(parameter), []
        for change in (step, -2 * step):
            parameter.data += change
            sides.append(value().item())
        parameter.data += step
        assert (sides[0] - sides[1]) / 2e-7 == pytest.approx((slope * step).sum().item() / 1e-7, rel=1e-4, abs=1e-7)


def test_r1_second_derivatives_through_the_augmentation():
    gan, real = Gan(TINY, 2).double(), torch.randn(4, 3, 8, 8, dtype=torch.float64)
    gan.augment.p.fill_(0.8)
    assert_gradient_matches_finite_differences(lambda: losses.r1_penalty(gan.critic, real, LABELS), gan.discriminator)


def test_path_length_second_derivatives():
    generator = Generator(TINY, 2).double()
    for parameter in generator.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # Noise strengths start at 0.

    def penalty():
        return (losses.path_lengths(generator.synthesis, generator.styles(LABELS, 0.9)) - 0.1).square().mean()

    assert_gradient_matches_finite_differences(penalty, generator)


def test_r1_of_a_linear_critic_is_half_its_squared_slope():
    penalty = losses.r1_penalty(lambda x, _: 3 * x.sum((1, 2, 3)), torch.randn(4, 3, 8, 8), LABELS)
    assert penalty.item() == pytest.approx(9 * 192 / 2)


def test_styles_mix_at_one_crossover_with_the_stated_probability():
    styles = Generator(TINY, 2).styles(torch.zeros(2000, dtype=torch.long), 0.9)
    crossovers = (styles[:, 1:] != styles[:, :-1]).any(2).sum(1)
    assert crossovers.max() == 1
    assert crossovers.float().mean().item() == pytest.approx(0.9, abs=0.03)


def test_full_truncation_gives_each_class_its_own_mean_image():
    generator = Generator(TINY, 2)
    first, second = (generator(torch.full([2], label), torch.zeros(2), generator.class_mean(label)) for label in (0, 1))
    assert torch.equal(first[0], first[1])
    assert not torch.equal(first[0], second[0])


def test_minibatch_deviation_shows_collapse_and_keeps_joined_batches_apart():
    varied, collapsed = torch.randn(4, 2, 4, 4), torch.randn(1, 2, 4, 4).expand(4, -1, -1, -1)
    channel = with_minibatch_deviation(torch.cat([varied, collapsed]))[:, -1, 0, 0]
    torch.testing.assert_close(channel[:4], varied.std(0, correction=0).mean().expand(4))
    assert channel[4:].max() < 1e-3


def test_the_discriminator_hears_the_class():
    discriminator, images = Discriminator(TINY, 2), torch.randn(4, 3, 8, 8)
    assert (discriminator(images, LABELS) != discriminator(images, 1 - LABELS)).all()


def test_at_strength_zero_neither_network_hears_the_class():
    gan, images = Gan(replace(TINY, gradual_classes=True), 2), torch.randn(4, 3, 8, 8)
    z = torch.randn(4, 8)
    for strength, is_same in ((0.0, True), (0.5, False)):
        for embedding in (gan.generator.mapping.embed, gan.discriminator.embed):
            embedding.strength.fill_(strength)
        assert torch.equal(gan.generator.mapping(z, LABELS), gan.generator.mapping(z, 1 - LABELS)) == is_same
        assert torch.equal(gan.discriminator(images, LABELS), gan.discriminator(images, 1 - LABELS)) == is_same


@pytest.mark.parametrize("form", [ops._as_convolution, ops._as_slices])
@pytest.mark.parametrize(("padding", "stride"), [(1, 1), (2, 1), (1, 2)])
def test_both_forms_of_the_blur_equal_the_plain_filter_and_its_transpose(form, padding, stride):
    x, line = torch.randn(2, 1, 6, 8), torch.tensor([1.0, 3, 3, 1]) / 8
    kernel = 4 * line.outer(line)[None, None]
    for transposed, plain in ((False, functional.conv2d), (True, functional.conv_transpose2d)):
        torch.testing.assert_close(form(x, padding, stride, 4.0, transposed), plain(x, kernel, None, stride, padding))


def test_at_p_zero_the_augmentation_changes_nothing():
    images = torch.rand(4, 3, 16, 16)
    torch.testing.assert_close(ada.Augment(16)(images), images, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["flip", "quarter turn", "integer shift"])
def test_blitting_moves_whole_pixels(name):
    image = ops.upsample(ops.upsample(torch.rand(1, 3, 8, 8)))
    eye = torch.eye(3).expand(64, 3, 3)
    moved = ada.Augment(32).transform(
        image.expand(64, -1, -1, -1), ada.geometry(32)[name](eye), torch.eye(4).expand(64, 4, 4)
    )
    options = {
        "flip": [image, image.flip(3)],
        "quarter turn": [image.rot90(k, (2, 3)) for k in range(4)],
        "integer shift": [image.roll((y, x), (2, 3)) for x in range(-4, 5) for y in range(-4, 5)],
    }[name]
    errors, which = (moved[:, None] - torch.cat(options))[..., 8:-8, 8:-8].abs().amax((2, 3, 4)).min(1)
    assert errors.max() < 1e-3  # An eighth of a grey level.
    assert len(which.unique()) >= min(len(options), 20)


def test_the_other_transformations_have_the_papers_form_and_strength():
    warps = {name: draw(torch.eye(3).expand(4000, 3, 3)) for name, draw in ada.geometry(32).items()}
    tints = {name: draw(torch.eye(4).expand(4000, 4, 4)) for name, draw in ada.COLOUR.items()}
    assert len(warps.keys() - {"second rotation"}) + len(tints) == 12
    grey, red_green = torch.tensor([1.0, 1, 1, 0]), torch.tensor([1.0, -1, 0, 0])
    spreads = [
        (warps["scale"].det().log2() / 2, 0.2),
        (warps["stretch"][:, 0, 0].log2(), 0.2),
        (warps["fractional shift"][:, :2, 2] / 2, 0.125),
        (warps["rotation"][:, 1, 0].atan2(warps["rotation"][:, 0, 0]), math.pi / math.sqrt(3)),
        (tints["brightness"][:, 0, 3], 0.2),
        ((tints["contrast"] @ grey)[:, 0].log2(), 0.5),
        ((tints["luma flip"] @ grey)[:, 0], 1.0),
        ((tints["saturation"] @ red_green)[:, 0].log2(), 1.0),
        ((tints["hue"] @ red_green) @ red_green / 2, math.sqrt(0.5)),
    ]
    for values, spread in spreads:
        assert (values.mean().item(), values.std().item()) == pytest.approx((0, spread), abs=0.06 * spread)
    for matrices in (warps["stretch"], warps["rotation"], tints["hue"]):
        torch.testing.assert_close(matrices.det(), torch.ones(4000))
    for name, kept in (("hue", grey), ("saturation", grey), ("luma flip", red_green)):
        torch.testing.assert_close(tints[name] @ kept, kept.expand(4000, 4))


def test_p_follows_overfitting_and_stops_at_its_ceiling():
    augment, path = ada.Augment(8), []
    for signs in [0.9] * 4 + [0.3] * 4:
        augment.steer(torch.tensor(signs), 0.6, 0.25, 0.625)
        path.append(augment.p.item())
    assert path == [0.25, 0.5, 0.625, 0.625, 0.375, 0.125, 0, 0]
