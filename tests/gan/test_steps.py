"""The step computes the same, however it is run."""

import functools
from dataclasses import replace

import pytest
import torch

from benchmarks.gpu.gan_checks import EAGER_RANDOMNESS
from gan_torch import devices, fast
from gan_torch.settings import PRESETS, Engine, Settings
from gan_torch.training import phases
from gan_torch.training.phases import FIGURES, Gan
from gan_torch.training.trainer import Trainer, micro_batch_size
from riceleaf_tools.util.errors import UserError

TINY = Settings(size=8, channel_base=64, channel_max=8, latent=8, batch=8)


def batch(settings):
    shape = settings.batch, settings.size, settings.size, 3
    pixels = torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    return pixels, torch.arange(settings.batch) % 2


def lively(settings, precision=None):
    """With no weight at zero, and every augmentation in play."""
    torch.manual_seed(0)
    gan = Gan(settings, 2, precision)
    for weight in gan.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    gan.augment.p.fill_(0.7)
    return gan


def outcome(function, *inputs):
    torch.manual_seed(1)
    return function(*inputs).detach().clone()


def error(found, expected):
    return max(
        (a - b).norm() / b.norm()
        for a, b in zip(*(x.tensor_split([len(FIGURES)]) for x in (found, expected)), strict=True)
        if b.any()
    )


@pytest.mark.parametrize(
    ("settings", "phase"),
    [*((TINY, phase) for phase in phases.LEARNERS), (replace(PRESETS["cpu"], size=8, batch=4), "joint_main")],
)
def test_the_traced_graph_gives_the_eager_gradients_after_the_weights_change(settings, phase):
    """In float64, since rounding in float32 can change the winner of a max pooling."""
    gan, inputs = lively(settings).double(), (*batch(settings), torch.ones([], dtype=torch.float64))
    graph, tensors = fast.traced(gan, [phase], inputs)
    for tensor in (*gan.parameters(), gan.augment.p):
        tensor.data *= 0.9
    assert error(outcome(graph, *tensors, *inputs), outcome(gan, phase, *inputs)) < 1e-10


def test_the_traced_generator_draws_the_eager_images():
    generator = lively(replace(TINY, free_layout=True, orientations=8)).average
    inputs = torch.arange(8) % 2, torch.linspace(0, 1, 8), generator.class_mean(0)
    graph, tensors = fast.traced(generator, [], inputs)
    assert (outcome(graph, *tensors, *inputs).int() - outcome(generator, *inputs)).abs().max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["joint_main", "g_path_length", "d_r1"])
def test_the_compiled_step_gives_the_eager_gradients(phase):
    device = devices.best_device()
    gan, inputs = lively(TINY).to(device), [tensor.to(device) for tensor in (*batch(TINY), torch.ones([]))]
    with torch._inductor.config.patch(EAGER_RANDOMNESS):
        compiled = fast.Compiler()(gan, [phase], inputs)
    assert not isinstance(compiled, functools.partial), "it fell back to the eager step"
    for weight in gan.parameters():
        weight.data *= 0.9
    assert error(outcome(compiled, *inputs), outcome(gan, phase, *inputs)) < (1e-2 if device.type == "cuda" else 1e-4)


@pytest.mark.parametrize("phase", phases.LEARNERS)
@pytest.mark.parametrize(("precision", "limit"), [(torch.bfloat16, 0.25), (torch.float16, 0.08)])
def test_half_precision_gives_nearly_the_same_gradients(phase, precision, limit):
    settings = replace(TINY, size=16, channel_base=512, channel_max=32)
    inputs = *batch(settings), torch.tensor(1024.0)
    assert (
        error(outcome(lively(settings, precision), phase, *inputs), outcome(lively(settings), phase, *inputs)) < limit
    )


def test_an_overflow_in_float16_skips_the_update_and_halves_the_loss_scale():
    trainer = Trainer(
        replace(TINY, simultaneous=True, r1_every=0, path_length_every=0), 2, engine=Engine("float16", None, False)
    )
    scaler, before = trainer.scalers["joint_main"], trainer.gan.discriminator.last.weight.clone()
    scaler.load_state_dict(scaler.state_dict() | {"scale": 2.0**40})
    first = trainer.gan.discriminator.blocks[0].weight.clone()
    trainer.step(0, *batch(TINY))
    assert scaler.get_scale() == 2.0**39
    assert torch.equal(trainer.gan.discriminator.blocks[0].weight, first)
    scaler.update(64.0)
    trainer.step(1, *batch(TINY))
    assert not torch.equal(trainer.gan.discriminator.last.weight, before)
    assert all(weight.isfinite().all() for weight in trainer.gan.parameters())


def test_a_batch_in_micro_batches_gives_autograds_gradient_of_the_whole():
    trainer, (pixels, labels) = Trainer(TINY, 2, engine=Engine("float32", 4, False)), batch(TINY)
    gan = Gan(TINY, 2)
    gan.load_state_dict(trainer.gan.state_dict())
    gan.d_r1(pixels.permute(0, 3, 1, 2) / 127.5 - 1, labels)[0][0].backward()
    trainer.schedule = {"d_r1": 1}
    trainer.step(0, pixels, labels)
    for ours, theirs in zip(trainer.gan.weights("discriminator"), gan.weights("discriminator"), strict=True):
        expected = torch.zeros_like(theirs) if theirs.grad is None else theirs.grad
        torch.testing.assert_close(ours.grad.cpu(), expected, rtol=1e-2, atol=1e-3 * expected.abs().max().item() + 1e-9)


def test_micro_batches_are_whole_groups_that_divide_the_batch(monkeypatch):
    paper, cpu = PRESETS["paper"], torch.device("cpu")
    assert [micro_batch_size(paper, wanted, cpu, torch.float32) for wanted in (None, 7, 12, 99)] == [4, 4, 8, 32]
    for gigabytes, precision, part in ((79, torch.bfloat16, 32), (15, torch.float16, 32), (7, torch.float32, 8)):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda free=gigabytes << 30: (free, free))
        assert micro_batch_size(paper, None, torch.device("cuda"), precision) == part
    monkeypatch.setattr("gan_torch.training.ranks.count", lambda: 3)
    with pytest.raises(UserError, match="32 cannot go to 3 processes"):
        micro_batch_size(paper, None, cpu, torch.float32)


def test_the_papers_256_px_gan_takes_a_step_with_both_regularisers():
    trainer = Trainer(settings := replace(PRESETS["paper"], batch=4), 4, engine=Engine(compiled=False))
    before = {name: weight.clone() for name, weight in trainer.gan.named_parameters()}
    trainer.step(0, *batch(settings))
    assert all(weight.isfinite().all() for weight in trainer.gan.parameters())
    assert not [name for name, weight in trainer.gan.named_parameters() if torch.equal(weight, before[name])]
    assert trainer.gan.mean_path_length > 0
