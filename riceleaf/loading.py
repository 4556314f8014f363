"""Opening any MODEL."""

from pathlib import Path

from detect_tf import checkpoint, models
from riceleaf_tools.inference import adapted, familiarity, included
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util.errors import UserError


def load(path: Path | str | None = None) -> Model:
    """Without `path`, the rice model that is included."""
    if path is None:
        return included.load()
    if adapted.is_adapted(Path(path)):
        if Path(path, checkpoint.BEST).exists():
            raise UserError(f"{path}: holds two models. Name one: {adapted.HEAD_FILE} or {checkpoint.BEST} in it")
        return adapted.load(Path(path))
    detector = models.load(path)
    return Model(detector, is_familiar=familiarity.judge(detector.header.familiarity))
