import re

import numpy as np
import pytest
import safetensors.numpy
from helpers import SHARED, edited, needs_shared
from jobs import job, small

from detect_tf import checkpoint
from detect_tf.modeling import detector
from detect_tf.pipeline_config import config
from detect_tf.training.job import Job
from riceleaf_tools.data import fingerprints
from riceleaf_tools.util import hub
from riceleaf_tools.util.errors import UserError

TRUNKS = ["vgg16", "resnet50", "resnet101", "mobilenet_v2", "mobilenet_v3", "zf"]


@pytest.mark.parametrize("trunk", TRUNKS)
@pytest.mark.parametrize(("name", "kind"), [("ssd_vgg16_paper", "ssd"), ("frcnn_zf_paper", "faster_rcnn")])
def test_each_backbone_serves_both_detectors(name, kind, trunk):
    fields = {"type": f'"{kind}_{trunk}_keras"', "depth_multiplier": 0.125, "height": 64, "width": 64}
    text = edited(name, **fields).replace("dense_units: 4096", "dense_units: 16")
    network = detector.build(config.parse(text, name))
    boxes, scores = network(np.zeros((1, 64, 64, 3), np.uint8))
    assert (boxes.shape[1], scores.shape[2]) == (scores.shape[1], 4)
    assert np.isfinite(scores).all()


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize(("name", "steps"), [("frcnn_zf", 3), ("frcnn_r50", 3), ("ssd_mnv2", 80)])
def test_configs_from_the_object_detection_api_train_unchanged(leaf_records, tmp_path, monkeypatch, name, steps):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tfrecords").symlink_to(leaf_records)
    unchanged = Job(config.load(SHARED / f"configs/{name}.config"), tmp_path)
    # An untrained MobileNet's loss jumps from step to step. On two photos it soon falls by far more than that.
    batch = {key: array[:2] for key, array in unchanged.feed.batch(0)[0].items()}
    first, *later = (unchanged.learner.step(batch, 0, 0, 1000)["Loss/total_loss"] for _ in range(steps))
    assert later[-1] < first


def test_fine_tuning_keeps_every_layer_and_the_outputs_of_shared_classes(leaf_photos, tmp_path, capsys):
    (first := tmp_path / "first").mkdir()
    earlier = job(first, edited("ssd_demo"), leaf_photos[:40:10], rate=0.01)
    earlier.run(steps=2)
    text = edited("ssd_demo").replace("train_config {", f'train_config {{ fine_tune_checkpoint: "{first}/model"')
    later = job(tmp_path, text, leaf_photos[20::10])  # As many classes, but not the same ones.
    assert re.search(
        r"Loaded (\d+) of \1 layers .* knows blast, blight. New classes: brown_spot\n", capsys.readouterr().err
    )
    for name, array in checkpoint.read_arrays(first / "model" / checkpoint.BEST).items():
        if name.startswith("head_classes"):  # At each anchor, blight keeps its output and the new class gets the mean.
            by_class = array.reshape(*array.shape[:-1], -1, 2)
            array = np.stack([by_class[..., 1], by_class.mean(-1)], -1).reshape(array.shape)
        np.testing.assert_allclose(later.learner.weights()[name], array, atol=1e-6, err_msg=name)
    assert set(earlier.header.trained_on) < set(later.header.trained_on)

    with pytest.raises(UserError, match=r"only \d+ of this network's \d+ layers"):
        job(tmp_path, re.sub(r"depth_multiplier: \S+", "depth_multiplier: 2", text), leaf_photos[20::10])


def test_photos_that_the_starting_weights_saw_are_not_validated_on(leaf_photos, leaf_records, tmp_path, capsys):
    val = [photo for photo in leaf_photos if photo.split == "val"]
    job(tmp_path, edited("ssd_demo"), val[2:]).run(steps=1)
    path = small(leaf_records, tmp_path, extra=f'fine_tune_checkpoint: "{tmp_path}/model"')
    later = Job(config.load(path), tmp_path / "next")
    assert [example.name for example in later.validation] == [photo.name for photo in val[:2]]
    assert later.header.validated_on == fingerprints.identities(val[:2])
    assert f"already hold {len(val) - 2} of the {len(val)} validation photos" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "mine.safetensors: no such file"),
        (b"<html>", "mine.safetensors: not a checkpoint"),
        (safetensors.numpy.save({"other": np.zeros(1)}), "not weights of resnet18: it lacks 'conv1.weight'"),
    ],
    ids=["missing", "damaged", "other"],
)
def test_wrong_pretrained_weights_get_a_message(leaf_photos, tmp_path, content, message):
    if content:
        (tmp_path / "mine.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=message):
        job(tmp_path, edited("ssd_resnet18", pretrained_weights=f'"{tmp_path}/mine.safetensors"'), leaf_photos[:1])


def test_a_failed_download_says_what_to_do_instead(monkeypatch):
    def unreachable(*_, revision):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(UserError, match=r"someone/model: could not be downloaded \(ConnectionError\). Try this"):
        hub.weights("someone/model", "Try this")
