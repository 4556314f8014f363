"""Naming the device that trains, and the errors that come from it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import keras

from detect_tf import engines
from riceleaf_tools.util import gpus
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import cores, threads


def describe(precision: str) -> str:
    """Where training runs, and why not on a GPU if the computer has one."""
    numbers = precision.removeprefix("mixed_")
    if name := engines.current().gpu_name():
        return f"Training on the GPU ({name}) in {numbers}"
    line = f"Training on the CPU ({threads()} of {cores()} cores) in {numbers}"
    if cards := gpus.cards():
        return f"{line}, and not on the {cards[0].name}: {_why_not()}"
    return line


def _why_not() -> str:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it"
    if sys.platform == "win32":
        return f"{keras.backend.backend()} uses no GPU on Windows itself. Install riceleaf inside WSL2"
    package = "jax[cuda12]" if keras.backend.backend() == "jax" else "tensorflow[and-cuda]"
    return f'its CUDA libraries are missing, or the driver is too old for them. Try: pip install "{package}"'


@contextmanager
def out_of_memory_explained(source: str, batch_size: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not engines.current().is_out_of_memory(error):
            raise
        raise UserError(
            f"{source}: the {'GPU' if engines.current().has_gpu() else 'computer'} ran out of memory at a batch_size "
            f"of {batch_size}. Close other programs that use it, or lower batch_size or the image size in the config. "
            "Any checkpoint is kept"
        ) from None
