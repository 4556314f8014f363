"""Where the GAN computes, in what precision, and with which random numbers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from riceleaf_tools.util import gpus
from riceleaf_tools.util.errors import UserError

NATIVE_BFLOAT16 = 8  # CUDA compute capabilities: Ampere and later,
TENSOR_CORES = 7  # and Volta and Turing (T4), which have only float16.
REINSTALL = "Delete .envs/gan and run `python install.py`, which picks the build for this card and driver"


def best_device() -> torch.device:
    return torch.device("cuda" if gpu_count() else "cpu")


def gpu_count() -> int:
    """The GPUs that this PyTorch can compute on. PyTorch's own count includes those that it cannot."""
    return torch.cuda.device_count() if torch.cuda.is_available() and _has_kernels() else 0


def _has_kernels() -> bool:
    """Machine code (sm_) serves its own generation from its version on, and PTX (compute_) all later ones too."""
    if torch.version.hip:
        return True
    card = torch.cuda.get_device_capability()
    for name in torch.cuda.get_arch_list():
        kind, _, version = name.rstrip("af").partition("_")
        built = divmod(int(version), 10)
        if built <= card and (kind == "compute" or built[0] == card[0]):
            return True
    return False


def why_no_gpu() -> str | None:
    """A sentence, if this machine has a GPU that the GAN passes over."""
    if gpu_count():
        return None
    if torch.cuda.is_available():
        return f"This PyTorch has no kernels for the {torch.cuda.get_device_name()}. {REINSTALL}"
    if torch.backends.mps.is_available():
        return "It cannot use Apple's GPU"
    if not (cards := gpus.cards()):
        return None
    if not torch.version.cuda:
        return f"This PyTorch was built without CUDA, so it cannot use the {cards[0].name}. {REINSTALL}"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None and not torch.cuda.device_count():
        return f"CUDA_VISIBLE_DEVICES={visible} hides the {cards[0].name}"
    return (
        f"This PyTorch's CUDA {torch.version.cuda} does not start on the {cards[0].name} with driver "
        f"{cards[0].driver}. {REINSTALL}"
    )


def describe(device: torch.device) -> str:
    return f"the {torch.cuda.get_device_name(device)}" if device.type == "cuda" else "the CPU"


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def precision(device: torch.device, name: str | None = None) -> torch.dtype:
    """The type of the convolutions: `name`, or else the fastest that the hardware does not have to emulate."""
    if name:
        return getattr(torch, name)
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    generation = torch.cuda.get_device_capability(device)[0]
    if generation >= NATIVE_BFLOAT16:
        return torch.bfloat16
    return torch.float16 if generation >= TENSOR_CORES else torch.float32


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether a GPU may round float32 to 10 bits in matrix products and, as by default, in convolutions."""
    cudnn = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            "the GPU ran out of memory. Give `riceleaf gan train` a smaller --micro-batch, such as 4"
        ) from None


def seed_torch(*parts: int) -> None:
    """All randomness follows from the seed and the step, so a resumed run repeats an unbroken one."""
    torch.manual_seed(int(np.random.SeedSequence(parts).generate_state(1)[0]))
