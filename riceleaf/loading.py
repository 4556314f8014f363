"""Opening any MODEL."""

import os
from dataclasses import replace
from pathlib import Path

from riceleaf_tools.inference import adapted, familiarity, included
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util.errors import UserError

INCLUDED = "included"


def path_of(model: str | os.PathLike | None) -> Path | None:
    """None for the rice model that is included, which the word `included` names too unless a file has that name."""
    if model is None or (os.fspath(model) == INCLUDED and not Path(model).exists()):
        return None
    return Path(model)


def load(model: str | os.PathLike | None = None) -> Model:
    path = path_of(model)
    return included.load() if path is None else replace(_users(path), path=path.absolute())


def _users(path: Path) -> Model:
    from detect_tf import checkpoint, models  # Slow to import, and the included model needs neither.

    if adapted.is_adapted(path):
        if (path / checkpoint.BEST).exists():
            raise UserError(f"{path}: holds two models. Name one: {adapted.HEAD_FILE} or {checkpoint.BEST} in it")
        return adapted.load(path)
    detector = models.load(path)
    return Model(detector, is_familiar=familiarity.judge(detector.header.familiarity))
