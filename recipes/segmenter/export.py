"""Writes trained weights as the ONNX file that the product runs, with its weights stored in half precision."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from recipes.segmenter import network


class OnPixels(nn.Module):
    def __init__(self, model: network.Segmenter) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pixels.permute(0, 3, 1, 2).float() / 255).sigmoid()


def halve(graph: onnx.GraphProto) -> None:
    """ONNX Runtime casts them back once, as it loads."""
    for weight in graph.initializer:
        if len(weight.dims) == 4:
            name = weight.name
            halved = onnx.numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(onnx.numpy_helper.from_array(halved, f"{name}.half"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))


def main(work: Path, weights: Path, out: Path) -> None:
    model = network.Segmenter()
    model.load_state_dict(load_file(weights))
    content = io.BytesIO()
    torch.onnx.export(
        OnPixels(model).eval(),
        (torch.zeros(1, 64, 96, 3, dtype=torch.uint8),),
        content,
        input_names=["pixels"],
        output_names=["probabilities"],
        dynamic_axes={"pixels": {1: "height", 2: "width"}, "probabilities": {2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )
    exported = onnx.load_from_string(content.getvalue())
    halve(exported.graph)
    card = {"format": 1, **json.loads((work / "seen.json").read_bytes())}
    onnx.helper.set_model_props(exported, {"riceleaf_segmenter": json.dumps(card)})
    onnx.save(exported, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
