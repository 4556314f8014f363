"""Where the GAN computes, in what precision, and with which random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from riceleaf_tools.util.errors import UserError

NATIVE_BFLOAT16 = 8  # CUDA compute capabilities: Ampere and later,
TENSOR_CORES = 7  # and Volta and Turing (T4), which have only float16.


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
        raise UserError("the GPU ran out of memory. Give `riceleaf gan train` a smaller --part, such as 4") from None


def seed_torch(*parts: int) -> None:
    """All randomness follows from the seed and the step, so a resumed run repeats an unbroken one."""
    torch.manual_seed(int(np.random.SeedSequence(parts).generate_state(1)[0]))
