"""Opening any MODEL: the one that comes with riceleaf, a checkpoint, or an export."""

import dataclasses
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import checkpoint, start_quietly
from riceleaf_tools import SHIPPED_WEIGHTS
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.inference.predictor import Outputs, Predictor
from riceleaf_tools.inference.settings import Frame, Selection
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError, require
from riceleaf_tools.util.progress import cores

FORMAT = 1
SHIPPED = SHIPPED_WEIGHTS / "rice.onnx"
CARD = "riceleaf.json"  # Its name inside every kind of export.
SAVED_CARD = Path("assets.extra", CARD)


def card(model: Predictor) -> str:
    """All that an export needs beside its network."""
    header = dataclasses.replace(
        model.header, config="", curve=[], validations=[model.header.best] if model.header.best else []
    )
    parts: dict[str, Any] = {"header": header, "frame": model.frame, "selection": model.rules}
    return json.dumps({"format": FORMAT} | {name: dataclasses.asdict(part) for name, part in parts.items()})


def _predictor(path: Path, text: str | bytes, predict: Any) -> Predictor:
    content = json.loads(text)
    files.check_format(path, content["format"], FORMAT)
    frame = Frame(**content["frame"] | {"size": tuple(content["frame"]["size"])})
    return Predictor(Header(**content["header"]), frame, Selection(**content["selection"]), predict)


def load(model: Path | str | None = None) -> Predictor:
    """Without `model`, the one that comes with riceleaf. Only an ONNX or a LiteRT file needs no TensorFlow."""
    path = Path(model or SHIPPED)
    # A training folder stands for its checkpoint, which may be newer than an export inside it.
    if (path / "saved_model" / SAVED_CARD).is_file() and not (path / checkpoint.BEST).exists():
        path /= "saved_model"
    if (path / SAVED_CARD).is_file():
        return _saved_model(path)
    if opener := {".onnx": _onnx, ".tflite": _litert}.get(path.suffix.lower()):
        return opener(path)
    checkpoint.read_header(checkpoint.locate(path))  # A wrong path should fail before the slow import.
    start_quietly()
    from detect_tf.modeling.detector import Detector

    return Detector.load(path)


def _foreign(path: Path) -> UserError:
    return UserError(f"{path}: damaged, or not made by `riceleaf export`")


def _onnx(path: Path) -> Predictor:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    content, options = path.read_bytes(), onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Leaves the cores to decoding and drawing.
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
        text = session.get_modelmeta().custom_metadata_map[CARD]
    except Exception:  # onnxruntime's errors share no other base.
        raise _foreign(path) from None
    return _predictor(path, text, lambda batch: session.run(["boxes", "scores"], {"pixels": batch}))


def _litert(path: Path) -> Predictor:
    require("ai_edge_litert", "det")
    from ai_edge_litert.interpreter import Interpreter

    try:
        with zipfile.ZipFile(path) as archive:
            text = archive.read(CARD)
        run = Interpreter(model_content=path.read_bytes(), num_threads=cores()).get_signature_runner()
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise _foreign(path) from None
    return _predictor(path, text, lambda batch: _outputs(run(pixels=batch)))


def _saved_model(path: Path) -> Predictor:
    start_quietly()
    from detect_tf.engines import exports

    run = exports.load_network(path)
    return _predictor(path, (path / SAVED_CARD).read_bytes(), lambda batch: _outputs(run(pixels=batch)))


def _outputs(named: dict[str, Any]) -> Outputs:
    return np.asarray(named["boxes"]), np.asarray(named["scores"])
