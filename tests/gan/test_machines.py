"""What the GAN does on machines that a test cannot have, with their answers made up."""

import functools
import json
import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, riceleaf

from benchmarks.gpu import parts
from gan_torch import devices, fast
from gan_torch.metrics.features import Features
from gan_torch.settings import Settings
from gan_torch.training.monitor import Monitor
from riceleaf_tools.util import gpus
from riceleaf_tools.util.progress import Budget

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]


def pretend(monkeypatch, capability, starts=True, cuda="13.0"):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "cards", lambda: [gpus.Card("Card", capability, 535)])
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2 if cuda else 0)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda *_: "Card")


@pytest.mark.parametrize(
    ("capability", "precision"), [((7, 5), torch.float16), ((8, 9), torch.bfloat16), ((13, 0), torch.bfloat16)]
)
def test_a_card_that_the_build_serves_is_used(monkeypatch, capability, precision):
    pretend(monkeypatch, capability)
    assert (devices.gpu_count(), devices.why_no_gpu()) == (2, None)
    assert devices.precision(devices.best_device()) == precision


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"capability": (7, 0)}, "no kernels for the Card"),
        ({"capability": (8, 6), "starts": False}, "CUDA 13.0 does not start on the Card with driver 535"),
        ({"capability": (8, 6), "starts": False, "cuda": None}, "built without CUDA"),
    ],
)
def test_a_card_that_is_passed_over_is_named_with_the_reason(monkeypatch, machine, reason):
    pretend(monkeypatch, **machine)
    assert (devices.gpu_count(), devices.best_device().type) == (0, "cpu")
    assert reason in devices.why_no_gpu()


@pytest.mark.parametrize("kind", ["TritonMissing", "GPUTooOldForTriton"])
def test_without_a_working_triton_the_eager_function_runs(monkeypatch, capsys, kind):
    from torch._inductor import exc

    card = SimpleNamespace(name="Card", major=6, minor=1)
    error = exc.TritonMissing(None) if kind == "TritonMissing" else exc.GPUTooOldForTriton(card, None)

    def fail(*_):
        raise error

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    layer, x = torch.nn.Linear(2, 2), torch.ones(1, 2)
    function = fast.Compiler()(layer, [], [x])
    assert isinstance(function, functools.partial)
    assert torch.equal(function(x), layer(x))
    assert "compiling failed" in capsys.readouterr().err


def test_features_are_computed_without_tf32():
    allowed = Features("", None, lambda _: torch.tensor([[torch.backends.cudnn.allow_tf32]]))
    assert not allowed([np.zeros((8, 8, 3), np.uint8)]).any()
    assert torch.backends.cudnn.allow_tf32


def test_a_long_compilation_does_not_use_up_the_time_in_which_the_classes_come_in(tmp_path):
    header = SimpleNamespace(step=0, settings=Settings(), conditioning=0.0)
    monitor = Monitor(tmp_path, None, None, header, Budget(None, 5), None)
    strengths = []
    for progress in (0.4, 0.46, 0.52, 0.58):
        header.step += 1
        monitor.progress = progress
        monitor._raise_conditioning()
        strengths.append(header.conditioning)
    assert strengths == pytest.approx([0, 0, 0.5, 1])


def test_the_gpu_benchmark_rehearses_on_a_cpu(tmp_path):
    """Traced but not compiled, which the slow tests do."""
    chosen = [name for name in parts.PARTS if "compiled" not in name and "detector" not in name] + ["compiled-d"]
    arguments = ["--rehearse", "--minutes", 0.02, "--out", tmp_path, *(f"--part={name}" for name in chosen)]
    riceleaf(*arguments, module="benchmarks.gpu", cwd=ROOT, env=os.environ | {"TORCHDYNAMO_DISABLE": "1"})
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results) == chosen
    assert results["speed-paper"]["seconds_per_kimg"] > 0
    assert results["gradients"]["d_r1 in float32"]["passed"]
    assert (tmp_path / "gan/samples.png").exists()
