"""What differs between Keras's back ends: gradients, compiling, precision and workers."""

import importlib
from collections.abc import Callable
from typing import Any

import keras

from riceleaf_tools.util.errors import UserError

Step = Callable[[dict[str, Any]], Any]  # Trains on a batch, and returns its losses.


def gpu_policy(compute_capability: float) -> str:
    return "mixed_bfloat16" if compute_capability >= 8 else "mixed_float16" if compute_capability >= 7 else "float32"


def current() -> Any:
    """The module for the back end in use."""
    if (name := keras.backend.backend()) not in ("tensorflow", "jax"):
        raise UserError(f"KERAS_BACKEND is {name}, but the detectors need tensorflow or jax")
    return importlib.import_module(f"{__name__}.{name}")
