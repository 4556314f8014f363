"""A Keras network built from its settings, and with its weights."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

from detect_tf import checkpoint, engines
from detect_tf.modeling import activation
from detect_tf.modeling.faster_rcnn import FasterRcnn
from detect_tf.modeling.network import Network
from detect_tf.modeling.ssd import Ssd
from detect_tf.pipeline_config import config, settings
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.util.errors import UserError

BATCH = 8


def build(pipeline: settings.Pipeline, precision: str = "float32") -> Network:
    """`precision` is a Keras dtype policy. Weights and outputs are float32 under all of them."""
    spec = pipeline.model
    keras.config.set_dtype_policy(precision)
    try:
        network = Ssd(spec) if isinstance(spec, settings.Ssd) else FasterRcnn(spec)  # type: ignore[arg-type]
    except UserError as error:
        raise UserError(f"{pipeline.source}: {error}") from None
    finally:
        keras.config.set_dtype_policy("float32")
    # In bfloat16, oneDNN's gradient is garbage for a kernel that is larger than its map.
    for layer in (layer for part in network.layers for layer in part.layers):
        if isinstance(layer, keras.layers.Conv2D) and min(layer.output.shape[1:3]) < 3:
            layer.dtype_policy = "float32"
    network.jit_compile = engines.current().COMPILES_PREDICTION
    return network


def restore(variables: dict[str, Any], arrays: dict[str, np.ndarray], source: Path | str) -> None:
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise UserError(f"{source}: made for another network, as it has no {name} of shape {tuple(variable.shape)}")
        variable.assign(arrays[name])


class Detector(Predictor):
    has_gradients = True

    def __init__(self, network: Network, header: checkpoint.Header) -> None:
        super().__init__(header, network.spec.frame, network.spec.selection, network.predict_on_batch, BATCH)
        self.network = network

    def activation_maps(self, pixels: np.ndarray) -> np.ndarray:
        return activation.maps(self.network, pixels)

    @staticmethod
    def load(model: Path | str, header: checkpoint.Header | None = None) -> "Detector":
        """`model` is a checkpoint, or the output folder of `riceleaf run`, `riceleaf train` or `model_main`."""
        path = checkpoint.locate(Path(model))
        header = header or checkpoint.read_header(path)
        network = build(config.parse(header.config, str(path)))
        restore(network.named_weights(), checkpoint.read_arrays(path), path)
        return Detector(network, header)
