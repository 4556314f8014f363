"""What `import riceleaf` offers. Each function imports its work only when it is called."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riceleaf_tools.inference.model import Model

AnyPath = str | os.PathLike


def load(model: AnyPath | None = None) -> Model:
    """The included rice model, or `model`: what `adapt`, `run` or `train` wrote, a checkpoint, or an export."""
    from riceleaf import loading

    return loading.load(None if model is None else os.fspath(model))
