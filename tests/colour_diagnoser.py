"""A diagnoser of a few hundred bytes whose right answers are known: it sees only colours."""

import json

import numpy as np
import onnx

from riceleaf_tools.inference import diagnoser
from riceleaf_tools.util import files

# Red spots are blast, blue ones tungro, and a photo that is not green on the whole is not rice.
GRAPH = """
<ir_version: 8, opset_import: ["" : 13]>
colours (uint8[1, height, width, 3] pixels)
    => (float[1, 3] probabilities, float[1] not_rice, float[1, 3] embedding, float[1, 16] features) {
    rgb = Cast <to = 1> (pixels)
    centred = Sub (rgb, grey)
    tints = MatMul (centred, palette)
    strongest = ReduceMax <axes = [1, 2], keepdims = 0> (tints)
    features = LpNormalization (strongest)
    mean = ReduceMean <axes = [1, 2], keepdims = 0> (centred)
    embedding = LpNormalization (mean)
    brightest = ReduceMax <axes = [1, 2], keepdims = 0> (centred)
    logits = MatMul (brightest, evidence)
    probabilities = Softmax (logits)
    ungreen = MatMul (embedding, against_green)
    not_rice = Sigmoid (ungreen)
}
"""


def write(path, trained_on=()):
    model = onnx.parser.parse_model(GRAPH)
    constants = {
        "grey": [128] * 3,
        "palette": np.random.default_rng(0).normal(size=(3, 16)),
        "evidence": [[0, 0.03, 0], [0, 0, 0], [0, 0, 0.03]],
        "against_green": [10, -20, 10],
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(a), name) for name, a in constants.items())
    card = {
        "format": diagnoser.FORMAT,
        "classes": ["healthy", "blast", "tungro"],
        "size": 56,
        "min_confidence": 0.6,
        "max_not_rice": 0.5,
        "trained_on": list(trained_on),
    }
    onnx.helper.set_model_props(model, {diagnoser.CARD: json.dumps(card)})
    files.write(path, model.SerializeToString())
    return path
