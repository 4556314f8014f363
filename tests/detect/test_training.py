import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import edited, riceleaf
from jobs import job, small
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from detect_tf import checkpoint
from detect_tf.pipeline_config import config, settings
from detect_tf.training import inputs, validation
from detect_tf.training.job import Job
from riceleaf_tools.data import records
from riceleaf_tools.util import folders
from riceleaf_tools.util.errors import UserError


def tags(folder):
    return set(EventAccumulator(str(folder)).Reload().Tags()["tensors"])


def test_model_main_trains_resumes_and_evaluates_with_the_apis_flags_and_tags(leaf_records, tmp_path):
    flags = [
        f"--pipeline_config_path={small(leaf_records, tmp_path, 'frcnn_light')}",
        "--model_dir",
        model := tmp_path / "m",
    ]
    riceleaf(
        *flags, "--num_train_steps", 4, "--checkpoint_every_n=2", "--alsologtostderr", module="detect_tf.model_main"
    )
    assert "at step 4" in riceleaf(*flags, module="detect_tf.model_main").stderr
    last, best = (checkpoint.read_header(model / name) for name in (checkpoint.LAST, checkpoint.BEST))
    assert (last.step, best.step, last.classes) == (12, last.best["step"], ["blast", "blight", "brown_spot"])
    parts = [
        "RPNLoss/objectness",
        "RPNLoss/localization",
        "BoxClassifierLoss/classification",
        "BoxClassifierLoss/localization",
    ]
    losses = {f"Loss/{part}_loss" for part in [*parts, "regularization", "total"]}
    assert tags(model / "train") == losses | {"learning_rate", "steps_per_sec", "input_wait_share"}
    assert tags(model / "eval") >= {f"DetectionBoxes_Precision/mAP{end}" for end in ("", "@.50IOU", "@.75IOU")}
    printed = riceleaf(*flags, "--checkpoint_dir", model, module="detect_tf.model_main").stdout
    assert f"mAP@.50IOU: {last.validations[-1]['mAP50']:.4f}" in printed


def test_a_resumed_job_ends_as_an_unbroken_one_across_a_change_of_optimiser(leaf_records, tmp_path):
    pipeline = replace(config.load(small(leaf_records, tmp_path)), eval_inputs=None)
    stages = (
        settings.Stage(0, "Adagrad", {}, lambda _: 0.01),
        settings.Stage(0.25, "SGD", {"momentum": 0.9}, lambda _: 0.001),
    )
    pipeline = replace(pipeline, training=replace(pipeline.training, stages=stages, average_decay=0.9, steps=20))
    Job(pipeline, tmp_path / "unbroken").run()
    Job(pipeline, tmp_path / "resumed").run(stop_at=10)
    assert Job(pipeline, tmp_path / "resumed").run().stage == 1
    unbroken, resumed = (checkpoint.read_arrays(tmp_path / name / checkpoint.LAST) for name in ("unbroken", "resumed"))
    for key, array in unbroken.items():
        np.testing.assert_allclose(resumed[key], array, atol=1e-3, rtol=1e-3, err_msg=key)

    with pytest.raises(UserError, match="other photos or labels"):
        Job(config.load(tmp_path / "pipeline.config"), tmp_path / "resumed")
    other_size = config.parse(pipeline.text.replace("height: 128", "height: 96"), "other.config")
    with pytest.raises(UserError, match=r"its model differs from that of other\.config"):
        Job(replace(other_size, eval_inputs=None), tmp_path / "resumed")


def test_a_loss_that_is_not_finite_names_its_photos_and_keeps_the_checkpoint(leaf_records, tmp_path):
    job = Job(replace(config.load(small(leaf_records, tmp_path)), eval_inputs=None), tmp_path)
    job.run(stop_at=2)
    kernel = job.network.head.get_layer("head_classes").kernel
    kernel.assign(kernel * np.nan)
    with pytest.raises(UserError, match=r"the loss on \w+/drawn_\d+.png, .* last good checkpoint is kept"):
        job.run()
    assert checkpoint.read_header(tmp_path / checkpoint.LAST).step == 2


def test_leaking_or_mismatched_inputs_stop_before_the_first_step(leaf_records, leaf_photos, tmp_path):
    path = small(folder := shutil.copytree(leaf_records, tmp_path / "records"), tmp_path)
    with pytest.raises(UserError, match=r"num_classes is 4, but .* has 3"):
        Job(config.parse(path.read_text().replace("num_classes: 3", "num_classes: 4"), "x"), tmp_path)
    shutil.copy(folder / "train.record", folder / "val.record")
    with pytest.raises(UserError, match="in the training records too"):
        Job(config.load(path), tmp_path)
    records.write(folder / "val.record", [replace(leaf_photos[0], generator="key")], ["blast"])
    with pytest.raises(UserError, match="synthetic images are for training only"):
        Job(config.load(path), tmp_path)


def test_sources_are_mixed_by_their_weights(leaf_records, tmp_path):
    pipeline = config.load(small(leaf_records, tmp_path))
    mixed = replace(
        pipeline.train_inputs, records=(leaf_records / "train.record", leaf_records / "tes*"), weights=(1, 3)
    )
    feed = Job(replace(pipeline, train_inputs=mixed), tmp_path).feed
    assert np.isin(feed.epoch(0), feed.sources[1]).mean() == pytest.approx(0.75, abs=0.02)


def test_the_last_part_of_a_schedule_can_keep_to_the_first_records(leaf_records, tmp_path, monkeypatch):
    template = small(leaf_records, tmp_path, batch_size=4)
    text = config.for_records(template, 3, leaf_records, ["train.record", "test.record"], [1, 9], finish=0.5)
    job, drawn, batches = Job(config.parse(text, "x"), tmp_path), [], inputs.Feed.batches

    def noted(feed, step):
        for batch, names in batches(feed, step):
            drawn.append(names)
            yield batch, names

    monkeypatch.setattr(inputs.Feed, "batches", noted)
    job.run(steps=8)
    first = {example.name for example in records.read(leaf_records / "train.record", job.header.classes)}
    assert [first.issuperset(names) for names in drawn] == [False] * 4 + [True] * 4


def test_the_followed_loss_is_the_training_loss_of_plain_photos_and_changes_no_weight(leaf_photos, tmp_path):
    text = edited("ssd_vgg16_paper", depth_multiplier=0.06)  # It has no batch normalisation.
    plain = job(tmp_path, text, leaf_photos[::8], batch=8)
    network, before = plain.learner.for_use(), plain.learner.weights()
    followed = validation.Probe(network, plain.header.classes, {"train": plain.real})()["train_loss"]
    assert all((np.asarray(weight) == before[name]).all() for name, weight in network.named_weights().items())
    assert followed == pytest.approx(plain.learner.step(plain.feed.batch(0)[0], 0, 0, 1)["Loss/total_loss"], rel=0.02)


def test_two_jobs_cannot_share_a_folder(leaf_records, tmp_path):
    flags = ["--pipeline_config_path", small(leaf_records, tmp_path), "--model_dir", tmp_path]
    with folders.held(tmp_path):
        assert "another job" in riceleaf(*flags, module="detect_tf.model_main", fails=True).stderr
