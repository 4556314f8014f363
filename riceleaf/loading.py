"""Opening any MODEL."""

from pathlib import Path

from detect_tf import models
from riceleaf_tools.inference import familiarity, included
from riceleaf_tools.inference.model import Model


def load(path: Path | str | None = None) -> Model:
    """Without `path`, the rice model that is included."""
    if path is None:
        return included.load()
    detector = models.load(path)
    return Model(detector, is_familiar=familiarity.judge(detector.header.familiarity))
