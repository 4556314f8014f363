"""The same job on JAX, and on two TensorFlow workers."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import riceleaf
from jobs import small

from detect_tf import checkpoint, cluster, engines
from detect_tf.pipeline_config import config
from detect_tf.training.job import Job

# Trains from the weights in argv[2], with TensorFlow out of reach under JAX, and stores what this process ends with.
SCRIPT = """
import os, sys
from pathlib import Path
import numpy as np
if os.environ.get("KERAS_BACKEND") == "jax":
    sys.modules["tensorflow"] = None
from detect_tf import cluster
from detect_tf.pipeline_config import config
from detect_tf.modeling import detector
from detect_tf import engines
from detect_tf.training.job import Job
job = Job(config.load(Path(sys.argv[1])), Path(sys.argv[3]))
for name, array in np.load(sys.argv[2]).items():
    job.network.named_weights()[name].assign(array)
header = job.run()
place = cluster.place()
assert engines.current().agree(place.index) == (place.count - 1) / 2
model = detector.Detector(job.learner.for_use(), header)
maps = model.activation_maps(job.validation[0].read_pixels())
np.savez(sys.argv[4], losses=[row["Loss/total_loss"] for row in header.curve], maps=maps, **job.learner.weights())
"""


def start(leaf_records, folder, name, **fields):
    """A config without randomness in the network, its starting weights, and a job that has trained on it."""
    path = small(leaf_records, folder, name, use_bfloat16="false", num_steps=3, height=64, width=64, **fields)
    text = path.read_text().replace("adam_optimizer", "momentum_optimizer").replace("weight_decay: 0.05", "")
    path.write_text(text)
    job = Job(config.load(path), folder / "here")
    np.savez(folder / "start.npz", **job.learner.weights())
    return [sys.executable, "-c", SCRIPT, path, folder / "start.npz", folder / "there"], job


@pytest.mark.parametrize("name", ["ssd_light", "frcnn_light"])
def test_jax_gives_tensorflows_losses_and_weights(leaf_records, tmp_path, name):
    command, here = start(leaf_records, tmp_path, name, depth_multiplier=0.5)
    subprocess.run([*command, tmp_path / "jax.npz"], env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)
    there, before = np.load(tmp_path / "jax.npz"), np.load(tmp_path / "start.npz")
    np.testing.assert_allclose(there["losses"], [row["Loss/total_loss"] for row in here.run().curve], rtol=2e-3)
    for key, array in here.learner.weights().items():
        np.testing.assert_allclose(there[key], array, atol=1e-4, rtol=1e-3, err_msg=key)
    assert np.abs(there["stem/kernel"] - before["stem/kernel"]).max() > 0
    assert there["maps"].max() > 0


def test_two_workers_end_with_equal_weights_from_different_photos(leaf_records, tmp_path):
    command, here = start(leaf_records, tmp_path, "ssd_light", depth_multiplier=0.5, batch_size=4)
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)]
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    workers = [
        subprocess.Popen(
            [*command, tmp_path / f"{index}.npz"],
            env=os.environ
            | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})},
        )
        for index in range(2)
    ]
    try:
        assert [worker.wait(200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    first, second, before = (np.load(tmp_path / f"{name}.npz") for name in (0, 1, "start"))
    stored = checkpoint.read_arrays(tmp_path / "there" / checkpoint.LAST)
    for key in before:
        np.testing.assert_array_equal(first[key], second[key], key)
        np.testing.assert_array_equal(first[key], stored[key], key)

    # One process on the whole batch moves the same way; not exactly, since batch statistics are per worker.
    here.run()
    alone, together = (
        (end["head_classes/kernel"] - before["head_classes/kernel"]).ravel() for end in (here.learner.weights(), first)
    )
    assert np.corrcoef(alone, together)[0, 1] > 0.9
    assert np.linalg.norm(together) == pytest.approx(np.linalg.norm(alone), rel=0.3)


@pytest.mark.parametrize(("name", "policy"), [("ssd_light", "mixed_float16"), ("frcnn_light", "mixed_bfloat16")])
def test_the_compiled_mixed_precision_step_of_a_gpu_follows_the_plain_one(
    leaf_records, tmp_path, monkeypatch, name, policy
):
    _, plain = start(leaf_records, tmp_path, name, depth_multiplier=0.25)
    monkeypatch.setattr(engines.current(), "mixed_policy", lambda _: policy)
    batch, _ = plain.feed.batch(0)
    expected = plain.learner.step(batch, 0, 0.5, 1000)["Loss/total_loss"]
    monkeypatch.setattr(engines.current(), "has_gpu", lambda: True)
    pipeline = replace(plain.pipeline, training=replace(plain.pipeline.training, mixed_precision=True))
    fast = Job(pipeline, tmp_path / "fast").learner
    first, *_, last = (fast.step(batch, 0, 0.5, 1000)["Loss/total_loss"] for _ in range(20))
    assert first == pytest.approx(expected, rel=0.05)
    assert last < 0.95 * first


def test_workers_split_each_batch_between_them(leaf_records, tmp_path):
    feed = Job(config.load(small(leaf_records, tmp_path, batch_size=4)), tmp_path).feed
    whole = feed.batch(3)[0]["pixels"]
    for index in range(2):
        feed.place = cluster.Place(index, 2)
        np.testing.assert_array_equal(feed.batch(3)[0]["pixels"], whole[index::2])


@pytest.mark.parametrize(
    ("variable", "flags", "message"),
    [("{", [], "TF_CONFIG must be JSON"), ("", ["--num_workers", 2], "--num_workers is 2, but TF_CONFIG names 1")],
)
def test_a_cluster_that_does_not_add_up_is_refused(tmp_path, variable, flags, message):
    flags = ["--pipeline_config_path", "ssd_demo", "--model_dir", tmp_path, *flags]
    result = riceleaf(*flags, module="detect_tf.model_main", fails=True, env=os.environ | {"TF_CONFIG": variable})
    assert message in result.stderr
