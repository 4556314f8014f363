"""The weights of version 0.1.0's included detector, which was only ever stored as ONNX, as a checkpoint."""

import re
from pathlib import Path

import numpy as np
import onnx

from detect_tf import checkpoint
from detect_tf.pipeline_config import upgrading
from riceleaf_tools.inference import exported

# The exporter numbered the convolutions into which it folded a padding or a batch normalisation.
NUMBERED = {
    119: "conv1", 130: "layer2.0.conv1", 137: "layer3.0.conv1", 149: "extra32_down", 150: "extra32",
    175: "lateral0", 164: "lateral1", 142: "lateral2", 151: "lateral3",
    180: "head0_conv0", 181: "head0_conv1", 171: "head1_conv0", 172: "head1_conv1",
    160: "head2_conv0", 161: "head2_conv1", 156: "head3_conv0", 157: "head3_conv1",
}  # fmt: skip


def _layer(node: str) -> str:
    if node.startswith("Conv__"):
        return NUMBERED[int(node.removeprefix("Conv__"))]
    name = node.split("/")[2]
    if output := re.fullmatch(r"head_(classes|boxes)_?(\d?)", name):  # Counted from the coarsest map.
        return f"head{3 - int(output[2] or 0)}_{output[1]}"
    return name


def convert(source: Path, config: str, out: Path) -> None:
    """`config` describes that network without batch normalisation, and with a head of its own on each map."""
    graph = onnx.load(source).graph
    constants = {one.name.removesuffix("_half"): onnx.numpy_helper.to_array(one) for one in graph.initializer}
    arrays = {}
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm"):
            kernel, bias = (constants[name].astype(np.float32) for name in node.input[1:])
            arrays[f"{_layer(node.name)}/kernel"] = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel
            arrays[f"{_layer(node.name)}/bias"] = bias
    first = exported.load(source).header
    header = checkpoint.Header(config, first.classes, first.trained_on, config_format=upgrading.FORMAT)
    checkpoint.save(out, header, arrays)
