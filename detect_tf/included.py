"""The included detector as weights to start from. Its ONNX file names them and holds its config."""

from typing import Any

import numpy as np

from riceleaf_tools.inference.exported import SHIPPED
from riceleaf_tools.inference.model_card import CARD, Card, Header
from riceleaf_tools.util.errors import require

CONFIG = "riceleaf.config"  # A key of its metadata.
PREFIX = "weights:"  # Of the constants that are weights, before their names in a checkpoint.


def _model() -> Any:
    require("onnx", "det")
    import onnx

    return onnx.load(SHIPPED)


def read_header() -> Header:
    metadata = {entry.key: entry.value for entry in _model().metadata_props}
    header = Card.loads(metadata[CARD], SHIPPED).header
    header.config = metadata[CONFIG]
    return header


def read_arrays() -> dict[str, np.ndarray]:
    named = constants(_model().graph).items()
    return {name.removeprefix(PREFIX): array for name, array in named if name.startswith(PREFIX)}


def constants(graph: Any) -> dict[str, np.ndarray]:
    """Those of an 8-bit ONNX graph as real numbers, with kernels laid out as in Keras."""
    from onnx.numpy_helper import to_array

    stored = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in stored:
            name, scale, *_ = node.input
            stored[name] = (stored[name].T * stored[scale]).T.astype(np.float32)  # Symmetric, for each output channel.
    return {name: array.transpose(2, 3, 1, 0) if array.ndim == 4 else array for name, array in stored.items()}
