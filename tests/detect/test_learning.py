"""The two detectors learn."""

import re

import numpy as np
import pytest
from helpers import CASES, edited
from jobs import job

from detect_tf.modeling import detector
from detect_tf.training import validation
from riceleaf_tools.data import dataset, records

NARROW = {
    "ssd_vgg16_paper": {"depth_multiplier": 0.08, "height": 96, "width": 96},
    "frcnn_zf_paper": {"depth_multiplier": 0.15, "height": 128, "width": 128, "dense_units": 96, "initial_crop_size": 6,
                       "first_stage_box_predictor_depth": 48, "first_stage_max_proposals": 64,
                       "scales": [0.08, 0.14, 0.25], "second_stage_batch_size": 32},
}  # fmt: skip


@pytest.mark.parametrize("name", NARROW)
def test_a_narrow_paper_detector_overfits_a_few_photos(tmp_path, leaf_photos, name):
    text = edited(name, **NARROW[name])
    if name.startswith("ssd"):  # Shrink the anchors with the input.
        text = re.sub(r"(?<=base_sizes: )\[.*\]", lambda m: str([float(s) / 3 for s in m[0][1:-1].split(",")]), text)
    job(tmp_path, text, leaf_photos[::15], batch=4, rate=0.001).run(steps=300)
    model = detector.Detector.load(tmp_path / "model")
    scores = validation.validate(model, records.read(tmp_path / "train.record", model.header.classes))
    assert scores["mAP50"] > 0.9
    assert scores["mAP70"] > 0.7


@pytest.mark.parametrize(("name", "anchors"), [("ssd_vgg16_paper", 8732), ("frcnn_zf_paper", 16 * 16 * 9)])
def test_a_paper_config_takes_steps_at_full_size(tmp_path, leaf_photos, name, anchors):
    full = job(tmp_path, edited(name), leaf_photos[::15], augment=True)
    network = full.network
    assert len(network.anchors) == anchors
    if name.startswith("ssd"):
        assert [network.head.get_layer(f"head{level}_boxes").output.shape[1] for level in range(6)] == [
            38,
            19,
            10,
            5,
            3,
            1,
        ]
    else:
        assert network.head.get_layer("roi_pool").output.shape[1:] == (7, 7, 256)
        assert [output.shape[1] for output in network.head.outputs] == [3 + 1, 4 * 3]
    kernels = {
        key: w for key, w in network.named_weights().items() if key.startswith(("conv1/", "conv1_", "conv3", "fc7"))
    }
    before = {key: weight.numpy() for key, weight in kernels.items()}
    batch, _ = full.feed.batch(0)
    losses = [full.learner.step(batch, 0, 0, 1)["Loss/total_loss"] for _ in range(3)]
    assert np.isfinite(losses).all()
    assert not [key for key, weight in kernels.items() if np.array_equal(weight.numpy(), before[key])]


@pytest.mark.parametrize("name", NARROW)
def test_a_photo_without_boxes_teaches_that_nothing_is_there(tmp_path, name):
    [healthy] = [photo for photo in dataset.load([CASES / "healthy-leaf"]).labelled if not photo.boxes]
    only_healthy = job(tmp_path, edited(name, **NARROW[name]), [healthy])
    network, (batch, _) = only_healthy.network, only_healthy.feed.batch(0)
    first, *_, last = (only_healthy.learner.step(batch, 0, 0, 1) for _ in range(40))
    for tag in network.loss_tags:
        assert last[tag] == 0 if "localization" in tag else last[tag] < 0.9 * first[tag], tag


def test_no_cap_drops_a_box(tmp_path):
    [crowded] = dataset.load([CASES / "many-spots"]).labelled
    text = edited("frcnn_light").replace("train_config {", "train_config { max_number_of_boxes: 100")
    batch, _ = job(tmp_path, text, [crowded]).feed.batch(0)
    assert (batch["ids"] > 0).sum() == len(crowded.boxes) == 165
    assert len(np.unique(batch["matched"][batch["labels"] > 0], axis=0)) == 165


def test_the_default_detector_learns_from_its_pretrained_start(tmp_path, leaf_photos, leaf_records):
    text = edited("ssd_resnet18", min_dimension=96, max_dimension=96, output_size=96)
    job(tmp_path, text, [p for p in leaf_photos if p.split == "train"], batch=8, rate=0.0015, augment=True).run(
        steps=200
    )
    model = detector.Detector.load(tmp_path / "model")
    assert validation.validate(model, records.read(leaf_records / "val.record", model.header.classes))["mAP50"] > 0.8
