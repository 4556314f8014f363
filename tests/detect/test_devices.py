import numpy as np
import pytest
import tensorflow as tf
from jobs import small

from detect_tf import checkpoint, engines
from detect_tf.engines import devices
from detect_tf.pipeline_config import config
from detect_tf.training.job import Job
from riceleaf_tools.util import gpus
from riceleaf_tools.util.errors import UserError


@pytest.mark.parametrize(
    ("visible", "platform", "reason"),
    [("", "linux", "CUDA_VISIBLE_DEVICES hides it"), ("0", "win32", "WSL2"), ("0", "linux", "tensorflow[and-cuda]")],
)
def test_a_training_says_why_it_passes_over_a_gpu(monkeypatch, visible, platform, reason):
    monkeypatch.setattr(engines.current(), "gpu_name", lambda: None)
    monkeypatch.setattr(gpus, "cards", lambda: [gpus.Card("NVIDIA T4", (7, 5), 580)])
    monkeypatch.setattr(devices.sys, "platform", platform)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    line = devices.describe("float32")
    assert line.startswith("Training on the CPU")
    assert "not on the NVIDIA T4" in line
    assert reason in line


def test_a_training_names_its_device_and_explains_running_out_of_memory(leaf_records, tmp_path, monkeypatch, capsys):
    job = Job(config.load(small(leaf_records, tmp_path)), tmp_path)
    monkeypatch.setattr(engines.current(), "gpu_name", lambda: "NVIDIA T4")

    def step(batch, done, *_):
        if done:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")
        return {"Loss/total_loss": 1.0}

    job.learner._start(0)
    monkeypatch.setattr(job.learner, "step", step)
    with pytest.raises(UserError, match="ran out of memory at a batch_size of 2"):
        job.run()
    assert "Training on the GPU (NVIDIA T4)" in capsys.readouterr().err
    assert checkpoint.read_header(tmp_path / checkpoint.LAST).step == 1


def test_worker_processes_make_the_same_batches_as_threads(leaf_records, tmp_path):
    feed = Job(config.load(small(leaf_records, tmp_path, "frcnn_light")), tmp_path).feed
    feed.processes = 1
    batches = feed.batches(5)
    made = [next(batches) for _ in range(8)]  # More than there are slots, so that each is reused.
    batches.close()
    for step, (batch, names) in enumerate(made, 5):
        expected, expected_names = feed.batch(step)
        assert names == expected_names
        np.testing.assert_equal(batch, expected)
