"""An exported ONNX detector in 8-bit arithmetic: smaller, and faster on a CPU.

Activations are unsigned 8-bit numbers and weights signed 7-bit ones. An x86 CPU without VNNI adds pairs of products in
16 bits, which full 8-bit weights can overflow. With these, 2 × 255 × 64 stays below 2¹⁵, so every CPU agrees.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools.inference import exported
from riceleaf_tools.inference.predictor import Outputs, Predictor

PHOTOS = 48  # Enough to find the range of each activation.
BETWEEN_CONVOLUTIONS = ("Relu", "Clip", "Add", "MaxPool", "Pad")


class _Inputs:
    """What onnxruntime calls a calibration data reader."""

    def __init__(self, framed: Iterator[np.ndarray]) -> None:
        self._framed = framed

    def get_next(self) -> dict[str, np.ndarray] | None:
        batch = next(self._framed, None)
        return None if batch is None else {"pixels": batch}


def quantize(source: Path, photos: Iterable[np.ndarray]) -> bytes:
    """The 8-bit form of the export at `source`, with the same interface. `photos` are RGB training photos."""
    framed = _network_inputs(exported.load(source), photos)
    import onnx
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as folder:
        folded = Path(folder, "folded.onnx")
        quantized = Path(folder, "quantized.onnx")
        _fold_constants(source, folded)
        logging.disable(logging.WARNING)  # It advises the step above, on the root logger.
        try:
            quantization.quantize_static(
                folded,
                quantized,
                _Inputs(framed),
                nodes_to_quantize=_convolutional_part(onnx.load(folded).graph),
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(quantized)
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in onnx.load(source).metadata_props})
    return bytes(model.SerializeToString())


def _network_inputs(detector: Predictor, photos: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """What the network is given when it searches `photos`: their views, and the tiles of large ones."""
    batches = []
    predict = detector.predict

    def recorded(batch: np.ndarray) -> Outputs:
        batches.append(batch)
        return predict(batch)

    detector.predict = recorded
    for _ in detector.detect(photos, min_score=1):
        pass
    return iter(batches[:: max(1, len(batches) // (2 * PHOTOS))])


def _fold_constants(source: Path, out: Path) -> None:
    """Batch normalisation and the casts of 16-bit weights go into the convolutions."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(out)
    options.log_severity_level = 4
    onnxruntime.InferenceSession(source.read_bytes(), options, ["CPUExecutionProvider"])


def _convolutional_part(graph: Any) -> list[str]:
    """The convolutions and the plain steps between them. Scores and box coordinates keep their precision."""
    chosen = []
    maps: set[str] = set()
    for node in graph.node:
        if node.op_type == "Conv" or (node.op_type in BETWEEN_CONVOLUTIONS and maps.intersection(node.input)):
            chosen.append(node.name)
            maps.update(node.output)
    return chosen
