"""Opening a detector that was exported as ONNX or for LiteRT. Neither needs a framework."""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools import SHIPPED_WEIGHTS
from riceleaf_tools.inference.model_card import CARD, Card
from riceleaf_tools.inference.predictor import Outputs, Predictor
from riceleaf_tools.util.errors import UserError, require
from riceleaf_tools.util.progress import thread_limit, threads

SHIPPED = SHIPPED_WEIGHTS / "rice.onnx"
SUFFIXES = (".onnx", ".tflite")


def load(path: Path) -> Predictor:
    return _onnx(path) if path.suffix.lower() == ".onnx" else _litert(path)


def has_card(path: Path) -> bool:
    """Whether `path` is a file that riceleaf exported."""
    return path.is_file() and CARD.encode() in path.read_bytes()


def predictor(card: Card, network: Callable[[np.ndarray], dict[str, Any]]) -> Predictor:
    """`network` gives the outputs `boxes` and `scores` for a batch of one."""

    def predict(batch: np.ndarray) -> Outputs:
        outputs = network(batch)
        return np.asarray(outputs["boxes"]), np.asarray(outputs["scores"])

    return Predictor(card.header, card.frame, card.selection, predict)


def session(path: Path, spins: bool = False) -> Any:
    """An onnxruntime session on the CPU, which several threads may run at once.

    If it `spins`, its own threads stay awake between layers. That suits a small network, but takes cores from others.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    content = path.read_bytes()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Leaves the cores to decoding and drawing.
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spins)))
    options.intra_op_num_threads = thread_limit()
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception:  # onnxruntime's errors share no other base.
        raise _foreign(path) from None


def _foreign(path: Path) -> UserError:
    return UserError(f"{path}: damaged, or not made by `riceleaf export`")


def _onnx(path: Path) -> Predictor:
    opened = session(path, spins=True)
    if not (text := opened.get_modelmeta().custom_metadata_map.get(CARD)):
        raise _foreign(path)
    names = ["boxes", "scores"]
    return predictor(
        Card.loads(text, path), lambda batch: dict(zip(names, opened.run(names, {"pixels": batch}), strict=True))
    )


def _litert(path: Path) -> Predictor:
    require("ai_edge_litert", "det")
    from ai_edge_litert.interpreter import Interpreter

    try:
        with zipfile.ZipFile(path) as archive:
            text = archive.read(CARD)
        run = Interpreter(model_content=path.read_bytes(), num_threads=threads()).get_signature_runner()
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise _foreign(path) from None
    return predictor(Card.loads(text, path), lambda batch: run(pixels=batch))
