"""Who learns when: alternating phases, frozen and slowed layers, and averaged weights."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import edited
from jobs import job, small

from detect_tf import checkpoint
from detect_tf.pipeline_config import config, settings
from detect_tf.training.job import Job


def snapshot(network):
    return {name: weight.numpy() for name, weight in network.named_weights().items()}


def changed(network, before):
    return {name for name, array in snapshot(network).items() if not np.array_equal(array, before[name])}


def test_each_alternating_phase_changes_only_its_own_weights(leaf_records, tmp_path):
    path = small(leaf_records, tmp_path, "frcnn_light", "alternating_training: true", height=64, width=64, num_steps=8)
    pipeline = replace(config.load(path), eval_inputs=None)
    unbroken = Job(pipeline, tmp_path / "unbroken")
    network, (batch, _) = unbroken.network, unbroken.feed.batch(0)
    backbone, rpn, head = (
        {f"{layer.name}/{weight.name}" for layer in part.layers for weight in layer.weights}
        for part in (network.backbone, network.rpn, network.head)
    )
    for phase, wanted in enumerate([backbone | rpn, backbone | head, rpn, head]):
        before = snapshot(network)
        if phase == 1:
            unbroken.run(stop_at=3)
            (tmp_path / "resumed").mkdir()
            (tmp_path / "resumed" / checkpoint.LAST).write_bytes((tmp_path / "unbroken" / checkpoint.LAST).read_bytes())
        unbroken.run(stop_at=2 * phase + 2)
        assert changed(network, before) == wanted, phase
        if phase == 1:
            assert not changed(unbroken.learner.phases.proposer, before)
            assert unbroken.learner.phases.proposals(batch["pixels"])["proposed"].any()
            (resumed := Job(pipeline, tmp_path / "resumed")).run(stop_at=4)
            assert not changed(resumed.learner.phases.proposer, before)
            for name, array in snapshot(resumed.network).items():
                np.testing.assert_allclose(array, snapshot(network)[name], atol=1e-4, err_msg=name)


def test_frozen_stages_stay_and_pretrained_layers_learn_slower(leaf_photos, tmp_path):
    text = edited("ssd_resnet18", min_dimension=64, max_dimension=64, weight_decay=0, backbone_rate=0.25)
    one = job(tmp_path, text, leaf_photos[::15], batch=4, rate=0.001)
    before = snapshot(one.network)
    one.learner.step(one.feed.batch(0)[0], 0, 0, 1)
    # Adam's first step moves a weight by the learning rate, whatever its gradient.
    moved = {name: np.abs(array - before[name]).max() for name, array in snapshot(one.network).items()}
    assert moved["conv1/kernel"] == moved["layer1.1.conv2/bias"] == 0
    assert moved["layer2.0.conv1/kernel"] == pytest.approx(0.00025, rel=0.02)
    assert moved["head_classes/kernel"] == pytest.approx(0.001, rel=0.02)


def test_the_weights_to_use_are_a_running_average(leaf_records, tmp_path):
    pipeline = replace(config.load(small(leaf_records, tmp_path)), eval_inputs=None)
    stages = (settings.Stage(0, "Adam", {}, lambda _: 0.01),)
    plan = replace(pipeline.training, steps=16, stages=stages, average_decay=0.6)
    averaged = Job(replace(pipeline, training=plan), tmp_path)
    averaged.run(stop_at=8)
    early = snapshot(averaged.network)["head_classes/kernel"]
    averaged.run()
    late = snapshot(averaged.network)["head_classes/kernel"]
    used = checkpoint.read_arrays(tmp_path / checkpoint.BEST)["head_classes/kernel"]
    np.testing.assert_allclose(used - late, 0.6**8 * (early - late), atol=1e-6)
    assert np.abs(used - late).max() > 1e-4
