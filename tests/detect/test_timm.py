"""Our backbones give timm's features. The large ones take random weights in timm's files, to spare a download."""

import os
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import ROOT, edited, texture

from detect_tf.modeling import backbones
from detect_tf.modeling.backbones.builder import BackboneBuilder
from detect_tf.pipeline_config import config
from detect_tf.training import warm_start

MODELS = {
    "resnet18": "resnet18.a1_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "mobilenet_v3": "mobilenetv3_large_100.ra_in1k",
    "resnet34": "resnet34",
    "resnet50": "resnet50",
    "resnet101": "resnet101",
    "vgg16": "vgg16",
}


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    np.save((folder := tmp_path_factory.mktemp("timm")) / "pixels.npy", texture(0, 96, 64)[None])
    script = Path(__file__).with_name("timm_features.py")
    subprocess.run(
        [ROOT / ".envs/gan/bin/python", script, folder, *MODELS.values()],
        check=True,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
    )
    return folder


@pytest.mark.parametrize(
    ("trunk", "folded"), [*((trunk, True) for trunk in MODELS), ("resnet18", False), ("mobilenet_v3", False)]
)
def test_features_equal_timms(theirs, trunk, folded):
    name = MODELS[trunk]
    source = f"timm/{name}" if "." in name else theirs / f"{name}.safetensors"
    fields = {"type": f'"ssd_{trunk}_fpn_keras"', "pretrained_weights": f'"{source}"', "freeze_batchnorm": folded}
    builder = BackboneBuilder(config.parse(edited("ssd_resnet18", last_stride=32, **fields), "").model.backbone)
    stages = backbones.stages(pixels := keras.Input((64, 96, 3), dtype="uint8"), builder)
    expected = np.load(theirs / f"{name}.npz")
    if trunk == "mobilenet_v2":  # timm's last map comes before the last convolution.
        stages[32] = keras.Model(pixels, stages[32]).get_layer("conv_head").input
    model = keras.Model(pixels, {str(stride): x for stride, x in stages.items()})
    warm_start.load_pretrained(builder, {f"{layer.name}/{w.name}": w for layer in model.layers for w in layer.weights})
    ours = model(np.load(theirs / "pixels.npy"))
    assert len(ours) >= 4
    for stride, features in ours.items():
        np.testing.assert_allclose(
            features, expected[stride], atol=1e-3 * expected[stride].std(), rtol=1e-3, err_msg=stride
        )
