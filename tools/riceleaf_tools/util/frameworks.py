"""Importing a deep learning framework."""

import gc
import importlib
import sys


def load(name: str) -> None:
    """Its million objects are kept from the garbage collector, which would spend seconds on them, at exit too."""
    if name in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module(name)
        gc.freeze()
    finally:
        gc.enable()
