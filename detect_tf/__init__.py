"""Faster R-CNN and SSD in Keras, behind the interfaces of the TensorFlow Object Detection API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from riceleaf_tools.util import frameworks
from riceleaf_tools.util.errors import UserError, require
from riceleaf_tools.util.progress import thread_limit

DEFAULT_DETECTOR = "ssd_resnet18"

# TensorFlow reads these once, when it is first imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Half as fast again on a CPU.


@contextmanager
def muted() -> Iterator[None]:
    """Drop what is written to standard error, by C++ too."""
    terminal = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


def start_quietly() -> None:
    """Import Keras without the notices that TensorFlow's C++ side prints before it reads its log level."""
    require("keras", "det")
    if not find_spec(backend := os.environ.get("KERAS_BACKEND") or "keras"):
        raise UserError(f"KERAS_BACKEND is {backend}, which is not installed")
    if thread_limit():  # Not on import, or the stages of `run` would inherit it in place of their own limit.
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(thread_limit()))
    with muted():
        frameworks.load("keras")
