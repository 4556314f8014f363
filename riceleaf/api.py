"""What `import riceleaf` offers. Each function imports its work only when it is called."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riceleaf.tasks.adaptation import Adaptation
    from riceleaf_tools.inference.model import Model

AnyPath = str | os.PathLike


def load(model: AnyPath | None = None) -> Model:
    """The included rice model, or `model`: what `adapt`, `run` or `train` wrote, a checkpoint, or an export."""
    from riceleaf import loading

    return loading.load(None if model is None else os.fspath(model))


def adapt(
    data: AnyPath,
    out: AnyPath,
    *,
    model: AnyPath | None = None,
    split: AnyPath | None = None,
    resplit: bool = False,
    aliases: AnyPath | None = None,
    skip_bad: bool = False,
) -> Adaptation:
    """Learn the classes of the folders in `data`, and store the model in `out`. `load` takes the result."""
    from riceleaf.tasks import adaptation
    from riceleaf_tools.data.dataset import DataOptions

    tables = [Path(split)] if split else []
    source = DataOptions([Path(data)], tables, Path(aliases) if aliases else None, skip_bad, resplit=resplit)
    return adaptation.adapt(source, Path(out), Path(model) if model else None)
