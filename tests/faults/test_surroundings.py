"""A full disk, a read-only one, another job in the folder, and no network."""

import os
import subprocess

import pytest
from commands import CALLS, DETECTOR, call, outcome, prepare
from helpers import command_line, contents, riceleaf

from riceleaf_tools.util import folders

# Room enough to begin, and too little to end.
KILOBYTES = {"check": 4, "records": 200, "train": 2600, "run": 3200, "study": 3600}


@pytest.mark.parametrize("name", CALLS)
def test_a_full_disk_is_named_and_the_job_ends_rightly_once_there_is_room(name, leaves, disk, tmp_path):
    out = tmp_path / "roomy/out"
    prepare(name, leaves, disk.seen / "out")
    disk.leave_free(KILOBYTES.get(name, 32))
    arguments = call(name, leaves, disk.path / "out")
    said = riceleaf(*arguments, inside=disk.inside, fails=True).stderr.splitlines()[-1]
    assert "No space left on device" in said
    assert "/disk/out" in said
    assert ".partial-" not in said
    disk.leave_free(1 << 20)
    riceleaf(*arguments, inside=disk.inside)
    prepare(name, leaves, out)
    riceleaf(*call(name, leaves, out))
    subprocess.run([*disk.inside, "cp", "-r", disk.path / "out", tmp_path / "copy"], check=True)
    assert outcome(name, tmp_path / "copy") == outcome(name, out)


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
def test_a_second_job_in_a_folder_is_refused_before_it_writes(name, leaves, tmp_path):
    prepare(name, leaves, out := tmp_path / "out")
    with folders.held(out):
        before = contents(out)
        assert f"{out}: another job is writing here" in riceleaf(*call(name, leaves, out), fails=True).stderr
        assert contents(out) == before


@pytest.mark.parametrize("name", ["records", "train", "onnx"])
def test_two_jobs_that_start_together_leave_the_result_of_one(name, data, tmp_path):
    both = [subprocess.Popen(command_line(*call(name, data, tmp_path / "both")), stderr=subprocess.PIPE) for _ in "ab"]
    ends = [(job.communicate()[1], job.returncode) for job in both]
    assert all(b"another job is writing here" in said for said, failed in ends if failed)
    riceleaf(*call(name, data, tmp_path / "one"))
    assert outcome(name, tmp_path / "both") == outcome(name, tmp_path / "one")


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
    assert "Diagnoses are in" in riceleaf("detect", data, **offline).stdout
    assert "could not be downloaded" in riceleaf("fetch", "field", fails=True, **offline).stderr
