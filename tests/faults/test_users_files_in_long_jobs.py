"""No command loses a user's file. The quick commands are in tests/product, and test_kills.py has the trainings."""

import shutil

import pytest
from commands import CALLS, GAN, QUICK, TRAININGS, call
from helpers import riceleaf
from meddling import check_a_repeat_loses_nothing


@pytest.mark.parametrize("name", [name for name in CALLS if name not in QUICK + TRAININGS])
def test_dropped_and_edited_files_outlast_a_repeat(name, data, tmp_path):
    riceleaf(*call(name, data, out := tmp_path / "out"))
    check_a_repeat_loses_nothing(name, data, out)


def test_gan_metrics_leaves_an_edited_result(tmp_path):
    arguments = ["gan", "metrics", shutil.copytree(GAN, tmp_path / "gan"), "--features", "random"]
    riceleaf(*arguments)
    (result := tmp_path / "gan/metrics.json").write_text("my remarks")
    assert "metrics.json: has changed since" in riceleaf(*arguments, fails=True).stderr
    assert result.read_text() == "my remarks"
