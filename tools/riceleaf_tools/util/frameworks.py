"""Importing a deep learning framework."""

import gc
import importlib
import os
import sys

# Keras and TensorFlow import these if they can, for features that riceleaf does not use.
OPTIONAL = ("jax", "matplotlib", "pandas", "scipy.signal", "sklearn")
_hidden: list[str] = []


def leave_out_options() -> None:
    """For a command's own process, where it saves two seconds. A user's program may want those features."""
    _hidden[:] = [name for name in OPTIONAL if name != os.environ.get("KERAS_BACKEND")]


def load(name: str) -> None:
    """Its million objects are kept from the garbage collector, which would spend seconds on them, at exit too."""
    if name in sys.modules:
        return
    hidden = [module for module in _hidden if module not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail.
    gc.disable()
    try:
        importlib.import_module(name)
        gc.freeze()
    finally:
        gc.enable()
        for module in hidden:
            del sys.modules[module]
