"""Opening a detector in any form: the one that comes with riceleaf, a checkpoint, or an export."""

from pathlib import Path

from detect_tf import checkpoint, start_quietly
from riceleaf_tools.inference import exported
from riceleaf_tools.inference.exported import SHIPPED
from riceleaf_tools.inference.model_card import SAVED_CARD, Card
from riceleaf_tools.inference.predictor import Predictor


def load(model: Path | str | None = None) -> Predictor:
    """Without `model`, the one that comes with riceleaf. Only an ONNX or a LiteRT file needs no TensorFlow."""
    path = Path(model or SHIPPED)
    # A training folder stands for its checkpoint, which may be newer than an export inside it.
    if (path / "saved_model" / SAVED_CARD).is_file() and not (path / checkpoint.BEST).exists():
        path /= "saved_model"
    if (path / SAVED_CARD).is_file():
        return _saved_model(path)
    if path.suffix.lower() in exported.SUFFIXES:
        return exported.load(path)
    checkpoint.read_header(checkpoint.locate(path))  # A wrong path should fail before the slow import.
    start_quietly()
    from detect_tf.modeling.detector import Detector

    return Detector.load(path)


def _saved_model(path: Path) -> Predictor:
    card = Card.loads((path / SAVED_CARD).read_bytes(), path)
    start_quietly()
    from detect_tf.engines import exports

    return exported.predictor(card, exports.load_network(path))
