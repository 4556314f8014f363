"""DINOv2, a head and its calibration as one ONNX file."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from gan_torch.networks.dinov2 import Dinov2
from recipes.diagnoser import head
from recipes.diagnoser.calibration import MAX_NOT_RICE, MIN_CONFIDENCE, Calibration
from recipes.diagnoser.settings import CLASSES, SIZE
from riceleaf_tools.inference import diagnoser
from riceleaf_tools.util import files


class Network(nn.Module):
    def __init__(self, backbone: Dinov2, trained: head.Head, calibration: Calibration) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = trained
        self.calibration = calibration

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """`pixels` is uint8 [1, height, width, 3]. The outputs are the fields of a `diagnoser.Reading`."""
        tokens = self.backbone(pixels.permute(0, 3, 1, 2).float() / 127.5 - 1)
        outputs = self.head(tokens)
        embedding = head.embedding(tokens)
        not_rice = self.head.not_rice(embedding)[:, 0].sigmoid()
        features = head.features(tokens, outputs)
        probabilities = self.calibration.probabilities(outputs.logits, self.head.whole(features))
        return probabilities, not_rice, embedding, features


def write(path: Path, network: Network, trained_on: Sequence[str]) -> None:
    traced = io.BytesIO()
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, SIZE, SIZE, 3, dtype=torch.uint8),),
        traced,
        input_names=["pixels"],
        output_names=["probabilities", "not_rice", "embedding", "features"],
        dynamic_axes={"pixels": {1: "height", 2: "width"}},
        opset_version=18,
        dynamo=False,
    )
    model = onnx.load_from_string(traced.getvalue())
    _store_in_8_bits(model.graph)
    card = {
        "format": diagnoser.FORMAT,
        "classes": CLASSES,
        "size": SIZE,
        "min_confidence": MIN_CONFIDENCE,
        "max_not_rice": MAX_NOT_RICE,
        "trained_on": list(trained_on),
    }
    helper.set_model_props(model, {diagnoser.CARD: json.dumps(card)})
    files.write(path, model.SerializeToString())


def _store_in_8_bits(graph: onnx.GraphProto) -> None:
    """The matrices become floats again when the file is opened.

    Computing in 8 bits would be faster, but then one changed pixel, or another CPU, moves a confidence by 0.05.
    """
    matrices = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in matrices]:
        name = tensor.name
        values = numpy_helper.to_array(tensor)
        scale = np.abs(values).max(0).clip(1e-12) / 127
        tensor.CopyFrom(numpy_helper.from_array((values / scale).round().astype(np.int8), f"{name}_int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}_scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}_float", f"{name}_scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [tensor.name], [f"{name}_float"], to=onnx.TensorProto.FLOAT))
