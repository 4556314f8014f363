"""A full disk, a read-only one, another job in the folder, and no network."""

import os

import pytest
from commands import CALLS, DETECTOR, call, prepare
from helpers import contents, riceleaf

from riceleaf_tools.util import folders

pytestmark = pytest.mark.slow


def test_a_full_disk_leaves_the_earlier_records_as_a_set(data, leaves, disk):
    riceleaf(*call("records", data, out := disk.path / "out"), inside=disk.inside)
    before = contents(disk.seen / "out")
    disk.leave_free(1700)  # For the new training photos, but not for all.
    assert "No space" in riceleaf(*call("records", leaves, out), inside=disk.inside, fails=True).stderr
    assert [path.name for path, digest in contents(disk.seen / "out").items() if digest != before[path]] == [
        "split.csv"
    ]


@pytest.mark.parametrize("name", CALLS)
def test_a_read_only_folder_is_named(name, data, disk):
    prepare(name, data, disk.seen / "out")
    disk.remount("ro")
    said = riceleaf(*call(name, data, disk.path / "out"), inside=disk.inside, fails=True).stderr
    assert said.startswith(f"error: {disk.path}")
    assert "is read-only" in said


@pytest.mark.parametrize("name", [name for name, words in CALLS.items() if words[0] != "export"])
def test_a_second_job_in_a_folder_is_refused_before_it_writes(name, data, tmp_path):
    prepare(name, data, out := tmp_path / "out")
    with folders.held(out):
        before = contents(out)
        assert f"{out}: another job is writing here" in riceleaf(*call(name, data, out), fails=True).stderr
        assert contents(out) == before


def test_a_pipe_is_not_replaced_by_a_table(data, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "needs the name of a CSV file" in riceleaf("detect", data, "--csv", pipe, fails=True, cwd=tmp_path).stderr
    assert pipe.is_fifo()


@pytest.fixture
def offline(unshare, tmp_path):
    """No network, not even loopback, and nothing downloaded before."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    return {"inside": [*unshare, "--net"], "env": environment | {"HF_HOME": str(tmp_path / "hub")}, "cwd": tmp_path}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["train", "--steps", 2], "--config ssd_light"),
        (["gan", "train"], "`plain` needs no download"),
        (["run"], "--config ssd_light --gan plain"),
        (["study", "--folds", 2, "--arm", "standard"], "--config ssd_light"),
    ],
)
def test_without_a_network_a_download_is_named_with_a_way_round_it(arguments, advice, data, offline):
    said = riceleaf(*arguments, data, "--out", "out", fails=True, **offline).stderr.splitlines()[-1]
    assert "could not be downloaded" in said
    assert advice in said


def test_without_a_network_that_way_works_and_says_what_stood_in(data, offline):
    arguments = [*DETECTOR, "--gan", "plain", "--size", 8, "--kimg", 0.1, "--count", 6]
    assert "weight-free ones stand in" in riceleaf("run", data, "--out", "out", *arguments, **offline).stderr
    assert "Diagnoses are in" in riceleaf("detect", data / "blast/drawn_000.png", **offline).stdout
    assert "could not be downloaded" in riceleaf("fetch", "field", fails=True, **offline).stderr
