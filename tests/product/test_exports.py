"""Every export finds what the Keras model finds."""

import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
import tensorflow as tf
from helpers import STORED, edited, riceleaf
from jobs import job

from detect_tf import checkpoint, exporter_main, models
from riceleaf_tools.formats import label_map
from riceleaf_tools.inference import model_card
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, iou

QUICK = {
    "ssd": edited("ssd_demo")
    .replace(
        "fixed_shape_resizer { height: 128 width:", "keep_aspect_ratio_resizer { min_dimension: 128 max_dimension:"
    )
    .replace("score_converter", "views: 8 score_converter")
    .replace("iou_threshold", "vote_iou: 0.6 iou_threshold"),
    "faster_rcnn": edited("frcnn_light", height=96, width=96),
}


@pytest.fixture(scope="module", params=QUICK)
def trained(request, leaf_photos, tmp_path_factory):
    """Its folder, the model, and pictures of several shapes."""
    chosen = [photo for photo in leaf_photos if photo.split == "train"][::14]
    (training := job(tmp_path_factory.mktemp("export"), QUICK[request.param], chosen, batch=3, rate=0.004)).run(
        steps=60
    )
    sizes = [(128, 128), (384, 256), (50, 70)]
    pictures = [images.resize(images.read(photo.path).pixels, *size) for photo, size in zip(chosen, sizes, strict=True)]
    return training.folder, models.load(training.folder), pictures


def assert_same(found, expected, tolerance):
    """The ten best of each are among the other's. Boxes of nearly equal score may swap places."""
    assert expected.scores[0] > 0.1
    for some, others in ((found[:10], expected), (expected[:10], found)):
        overlaps = iou(some.xyxy, others.xyxy) * (some.names[:, None] == others.names)
        is_strong = some.scores > 0.5 * some.scores[0]
        assert overlaps.max(1)[is_strong].min() > 1 - 5 * tolerance
        np.testing.assert_allclose(some.scores[is_strong], others.scores[overlaps.argmax(1)][is_strong], atol=tolerance)


@pytest.mark.parametrize(("kind", "name"), [("onnx", "leaf.onnx"), ("litert", "leaf.tflite")])
def test_a_file_gives_the_keras_models_detections(trained, tmp_path, kind, name):
    folder, keras_model, pictures = trained
    exported = models.load(exporter_main.export(folder, kind, tmp_path / name))
    assert (exported.header.classes, exported.header.trained_on) == (
        keras_model.header.classes,
        keras_model.header.trained_on,
    )
    for found, expected in zip(exported.detect(pictures), keras_model.detect(pictures), strict=True):
        assert_same(found, expected, 1e-3)
    if kind == "litert":
        assert zipfile.ZipFile(tmp_path / name).read("labels.txt").decode().split() == keras_model.header.classes
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:5000])
    with pytest.raises(UserError, match=f"{name}: damaged"):
        models.load(tmp_path / name)


def test_a_saved_model_serves_the_apis_signature(trained, tmp_path):
    folder, keras_model, pictures = trained
    files.write(tmp_path / "saved_model" / model_card.SAVED_CARD, "From an earlier export")
    files.write(own := tmp_path / "saved_model/notes.txt", "mine")
    exporter_main.main(["--trained_checkpoint_dir", folder, "--output_directory", tmp_path], standalone_mode=False)
    loaded, classes = (
        tf.saved_model.load(tmp_path / "saved_model"),
        label_map.read(tmp_path / "saved_model/assets.extra/label_map.pbtxt"),
    )
    for pixels, expected in zip(pictures, keras_model.detect(pictures), strict=True):
        outputs = loaded.signatures["serving_default"](input_tensor=tf.constant(pixels[None]))
        assert {tensor.dtype for tensor in outputs.values()} == {tf.float32}
        yxyx, scores, ids = (
            outputs[f"detection_{name}"][0, : int(outputs["num_detections"][0])].numpy()
            for name in ("boxes", "scores", "classes")
        )
        found = Boxes.of(yxyx[:, [1, 0, 3, 2]], np.array(classes)[ids.astype(int) - 1], scores)
        # TensorFlow's resizing rounds differently from OpenCV's.
        assert_same(found.resized((1, 1), images.size_of(pixels)), expected, 0.02)
    assert own.read_text() == "mine"
    assert_same(next(models.load(tmp_path).detect(pictures)), next(keras_model.detect(pictures)), 1e-3)


def test_a_training_folder_stands_for_its_checkpoint_and_not_for_an_export_in_it(trained, tmp_path):
    files.write(tmp_path / checkpoint.BEST, (trained[0] / checkpoint.BEST).read_bytes())
    files.write(tmp_path / "saved_model" / model_card.SAVED_CARD, "From an earlier export")
    assert models.load(tmp_path).has_gradients


def test_an_export_replaces_nothing_of_a_users(trained, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(b"mine")
    for kind, out in (
        ("savedmodel", tmp_path),
        ("onnx", tmp_path / "photo.jpg"),
        ("savedmodel", tmp_path / "photo.jpg"),
    ):
        with pytest.raises(UserError, match=r"not a SavedModel|must end in \.onnx"):
            exporter_main.export(trained[0], kind, out)
    assert (tmp_path / "photo.jpg").read_bytes() == b"mine"
    (tmp_path / "yolo.onnx").write_bytes(b"mine")
    with pytest.raises(UserError, match=r"yolo\.onnx: is not this command's own"):
        exporter_main.export(trained[0], "onnx", tmp_path / "yolo.onnx")
    assert (tmp_path / "yolo.onnx").read_bytes() == b"mine"


@pytest.mark.parametrize("name", exporter_main.KINDS.values())
def test_an_export_is_named_as_such_where_a_checkpoint_is_needed(tmp_path, name):
    with pytest.raises(UserError, match=f"{name}: is an export, but this needs a checkpoint"):
        exporter_main.export(STORED / "export_1" / name, "onnx", tmp_path)


@pytest.mark.parametrize("name", ["ssd_demo", "frcnn_light"])
def test_eight_bits_find_the_same_lesions_and_cannot_overflow_without_vnni(tmp_path, name):
    shutil.copy(STORED / "detector_1" / name / checkpoint.BEST, tmp_path)
    with pytest.raises(UserError, match="--int8 needs the training photos"):
        exporter_main.export(tmp_path, "onnx", tmp_path / "small.onnx", int8=True)
    shutil.copytree(STORED / "detector_1/tfrecords", tmp_path / "tfrecords")
    path = exporter_main.export(tmp_path, "onnx", tmp_path / "small.onnx", int8=True)

    graph = onnx.load(path).graph
    weights = [onnx.numpy_helper.to_array(t) for t in graph.initializer if t.data_type == onnx.TensorProto.INT8]
    assert sum(array.ndim == 4 for array in weights) == len({n.input[1] for n in graph.node if n.op_type == "Conv"})
    assert 2 * 255 * max(np.abs(array.astype(int)).max() for array in weights) < 2**15
    xyxy, names, scores = json.loads((STORED / "detector_1" / name / "found.json").read_text())
    [found] = models.load(path).detect([images.read(STORED / "leaves/blast/drawn_000.png").pixels])
    same = found[(iou(found.xyxy, np.array(xyxy[:1]))[:, 0] > 0.6) & (found.names == names[0])]
    assert same.scores.max() == pytest.approx(scores[0], abs=0.1)


@pytest.mark.parametrize("trained", ["ssd"], indirect=True)
def test_half_weights_and_an_override_from_the_command_line(trained, tmp_path):
    folder, keras_model, pictures = trained
    override = "model { ssd { post_processing { batch_non_max_suppression { max_total_detections: 40 } } } }"
    flags = ["--trained_checkpoint_dir", folder, "--output_directory", tmp_path, "--config_override", override]
    riceleaf(*flags, "--to", "onnx", "--half", module="detect_tf.exporter_main")
    assert (tmp_path / "model.onnx").stat().st_size < 0.8 * (folder / checkpoint.BEST).stat().st_size + 4e5
    [found] = models.load(tmp_path / "model.onnx").detect(pictures[:1])
    assert len(found) <= 40
    assert_same(found, next(keras_model.detect(pictures)), 0.02)
