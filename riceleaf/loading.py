"""Opening any MODEL."""

from pathlib import Path

from detect_tf import models
from riceleaf_tools.inference.model import Model


def load(path: Path | str | None = None) -> Model:
    """Without `path`, the rice model that is included."""
    return Model(models.load(path))
