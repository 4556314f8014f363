"""Writing a detector as a SavedModel, as ONNX and for LiteRT. All three start from a TensorFlow graph."""

import io
import logging
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from detect_tf import muted
from detect_tf.engines.tensorflow import Conv2D
from riceleaf_tools.formats import label_map
from riceleaf_tools.inference import views
from riceleaf_tools.inference.model_card import CARD, SAVED_CARD, Card
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.images import GREY

OPSET = 17
NOT_HALVED = 4  # A tensor this narrow may hold anchors, which need their precision.
Function = Any


class Detector(Protocol):
    @property
    def network(self) -> Any: ...

    @property
    def card(self) -> Card: ...


def _resize(pixels: Any, size: Any) -> Any:
    wanted = tf.cast(size[::-1], tf.int32)
    shrinks = tf.reduce_any(tf.shape(pixels)[:2] > wanted)
    resized = tf.cond(shrinks, lambda: tf.image.resize(pixels, wanted, "area"), lambda: tf.image.resize(pixels, wanted))
    return tf.saturate_cast(tf.floor(resized + 0.5), tf.uint8)


def _pad(pixels: Any, size: tuple[int, int]) -> Any:
    padded = tf.image.pad_to_bounding_box(tf.cast(pixels, tf.int32) - GREY, 0, 0, size[1], size[0])
    return tf.cast(padded + GREY, tf.uint8)


TENSORFLOW = views.ArrayOps(
    ops,
    _resize,
    _pad,
    lambda values, count: tf.sort(tf.math.top_k(values, count).indices),
    lambda xyxy, scores, threshold: tf.image.non_max_suppression(xyxy, scores, tf.size(scores), threshold),
)


def _network(detector: Detector) -> Function:
    """One framed photo to every box and score."""

    @tf.function(
        input_signature=[tf.TensorSpec((1, *detector.card.frame.size[::-1], 3), tf.uint8, "pixels")], autograph=False
    )
    def network(pixels: Any) -> dict[str, Any]:
        return dict(zip(("boxes", "scores"), detector.network(pixels), strict=True))

    return network


def _serving(detector: Detector) -> Function:
    """The Object Detection API's signature: a photo of any size to a fixed number of rows, padded with zeros."""
    frame = detector.card.frame
    rules = detector.card.selection

    @tf.function(input_signature=[tf.TensorSpec((1, None, None, 3), tf.uint8, "input_tensor")], autograph=False)
    def serving(input_tensor: Any) -> dict[str, Any]:
        size = tf.cast(tf.shape(input_tensor)[2:0:-1], tf.float32)
        framed = tf.stack(views.inputs(input_tensor[0], size, frame, rules.views, TENSORFLOW))
        xyxy, scores = detector.network(framed)
        corners, columns, scores = views.detections(xyxy, scores, size, frame, rules, array_ops=TENSORFLOW)
        count = tf.size(scores)
        named = {"boxes": tf.gather(corners, [1, 0, 3, 2], axis=1), "scores": scores, "classes": columns + 1}
        outputs = {"num_detections": tf.cast(count, tf.float32)[None]}
        for name, rows in named.items():
            padded = tf.pad(tf.cast(rows, tf.float32), [(0, rules.max_total - count), (0, 0)][: rows.shape.rank])
            outputs[f"detection_{name}"] = tf.reshape(padded, (1, rules.max_total, *rows.shape[1:]))
        return outputs

    return serving


def _save(detector: Detector, folder: Path, signatures: dict[str, Function]) -> None:
    module = tf.Module()
    module.weights = [weight.value for weight in detector.network.variables]
    tf.saved_model.save(module, str(folder), signatures)


def saved_model(detector: Detector, out: Path, half: bool) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=files.PARTIAL, dir=out.parent) as name:
        scratch = Path(name)
        _save(detector, scratch, {"serving_default": _serving(detector), "network": _network(detector)})
        files.write(scratch / SAVED_CARD, detector.card.dumps())
        label_map.write(scratch / SAVED_CARD.with_name("label_map.pbtxt"), detector.card.header.classes)
        for path in sorted(filter(Path.is_file, scratch.rglob("*"))):  # Not a swap, which would lose a user's files.
            with files.atomic(out / path.relative_to(scratch)) as place:
                path.replace(place)


def load_network(folder: Path) -> Function:
    try:
        loaded = tf.saved_model.load(str(folder))
    except (OSError, tf.errors.OpError):
        raise UserError(f"{folder}: the SavedModel is damaged") from None
    network = loaded.signatures["network"]
    frozen = convert_variables_to_constants_v2(network)  # See `Conv2D`.
    return lambda pixels: dict(zip(sorted(network.structured_outputs), frozen(tf.constant(pixels)), strict=True))


def onnx(detector: Detector, out: Path, half: bool) -> None:
    import onnx
    import tf2onnx

    # Frozen here, because tf2onnx would turn the constants that Keras holds as tensors into inputs.
    frozen = convert_variables_to_constants_v2(_network(detector).get_concrete_function(), lower_control_flow=False)
    ends = {"pixels:0": "pixels", frozen.outputs[0].name: "boxes", frozen.outputs[1].name: "scores"}
    model, _ = tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(), "riceleaf", [*ends][:1], [*ends][1:], OPSET, tensors_to_rename=ends
    )
    if half:
        _halve(model.graph)
    onnx.helper.set_model_props(model, {CARD: detector.card.dumps(), "names": "\n".join(detector.card.header.classes)})
    files.write(out, model.SerializeToString())


def _halve(graph: Any) -> None:
    """Weights are cast back when the model loads, so only the file shrinks."""
    import onnx

    for tensor in graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        if array.dtype == np.float32 and array.ndim > 1 and min(array.shape[:2]) > NOT_HALVED:
            name = tensor.name
            tensor.CopyFrom(onnx.numpy_helper.from_array(array.astype(np.float16), f"{name}_half"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def litert(detector: Detector, out: Path, half: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _save(detector, Path(folder), {"serving_default": _network(detector)})
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if half:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = [tf.float16]
        content = io.BytesIO(converter.convert())
    with zipfile.ZipFile(content, "a") as archive:  # LiteRT's way to carry files: a zip archive after the model.
        archive.writestr("labels.txt", "\n".join(detector.card.header.classes))
        archive.writestr(CARD, detector.card.dumps())
    files.write(out, content.getvalue())


def write(detector: Detector, kind: str, out: Path, half: bool) -> None:
    if keras.backend.backend() != "tensorflow":
        raise UserError("exporting needs KERAS_BACKEND=tensorflow. A model that was trained on JAX opens there too")
    logging.getLogger("absl").setLevel(logging.ERROR)
    Conv2D.is_exporting = True
    try:
        with muted():
            {"savedmodel": saved_model, "onnx": onnx, "litert": litert}[kind](detector, out, half)
    except tf.errors.OpError as error:
        raise UserError(f"{out}: could not be written ({error.message.rpartition('; ')[2].strip()})") from None
    finally:
        Conv2D.is_exporting = False
