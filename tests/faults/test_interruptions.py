"""A job is killed, runs out of room, meets its twin or finds a user's files, and ends as an unbroken one does."""

import contextlib
import functools
import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from commands import CALLS, GAN, QUICK, TRAININGS, call, outcome, prepare
from helpers import STORED, command_line, contents, riceleaf
from meddling import check_a_repeat_loses_nothing

from riceleaf_tools.util import folders
from riceleaf_tools.util.errors import UserError

pytestmark = pytest.mark.slow
IMAGE_SETS = ["convert", "filter", "blend", "gan generate"]
COSTLY = [*TRAININGS, "detect", "survey", "adapt", "evaluate"]  # These get fewer photos.
KILLS = 3
# Room enough to begin, and too little to end.
KILOBYTES = {"check": 4, "records": 200, "train": 500, "run": 3200, "study": 1300}


@contextlib.contextmanager
def writing(arguments, out):
    """The command, from when it first touches `out`."""
    before = out.exists() and out.stat().st_mtime_ns
    with subprocess.Popen(command_line(*arguments), start_new_session=True) as job:
        patience = time.monotonic() + 5
        while job.poll() is None and (out.exists() and out.stat().st_mtime_ns) == before:
            if before and time.monotonic() > patience:
                break
            time.sleep(0.001)
        yield job


def each(names):
    """One command's tests go to one worker, so that they share its unbroken run."""
    return pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names])


@pytest.fixture(scope="session")
def unbroken(leaves, tmp_path_factory):
    """For a command's name: its photos, its finished work, and the seconds from its first write to its last."""

    @functools.cache
    def run(name):
        data, out = STORED / "leaves" if name in COSTLY else leaves, tmp_path_factory.mktemp("unbroken") / "out"
        data = shutil.copytree(data, out.with_name("photos"))
        before[data] = contents(data)
        prepare(name, data, out)
        with writing(call(name, data, out), out) as job:
            started = time.time()
        assert job.returncode == 0
        return data, out, max(path.stat().st_mtime for path in out.rglob("*")) - started

    before = {}
    yield run
    assert before == {data: contents(data) for data in before}


@each([*TRAININGS, "records", "detect", "label", *IMAGE_SETS])
def test_a_job_that_is_killed_and_repeated_ends_as_an_unbroken_one(name, unbroken, tmp_path):
    data, whole, seconds = unbroken(name)
    prepare(name, data, killed := tmp_path / "out")
    rng = random.Random(name)
    for attempt in range(KILLS):
        with writing(call(name, data, killed), killed) as job:
            time.sleep(rng.uniform(0.1, 0.7) * max(seconds, 0))
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if attempt % 2 else os.kill)(job.pid, signal.SIGKILL)  # Alone, or with all that it started.
        if name in IMAGE_SETS:  # A part of a set never passes for the whole.
            with contextlib.suppress(UserError):
                count = sum(path.parent != killed for path in folders.walk(killed))
                assert count in (0, sum(path.parent != whole for path in folders.walk(whole)))
                if count:
                    break
    if name != "convert" or (killed / folders.UNFINISHED).exists() or not contents(killed):
        riceleaf(*call(name, data, killed))
    assert outcome(name, killed) == outcome(name, whole)
    assert not list(killed.rglob(".partial-*"))


@each(CALLS)
def test_a_full_disk_is_named_and_the_job_ends_rightly_once_there_is_room(name, unbroken, disk, tmp_path):
    data, whole, _ = unbroken(name)
    prepare(name, data, disk.seen / "out")
    disk.leave_free(KILOBYTES.get(name, 32))
    arguments = call(name, data, disk.path / "out")
    said = riceleaf(*arguments, inside=disk.inside, fails=True).stderr.splitlines()[-1]
    assert "No space left on device" in said
    assert "/disk/out" in said
    assert ".partial-" not in said
    disk.leave_free(1 << 20)
    riceleaf(*arguments, inside=disk.inside)
    subprocess.run([*disk.inside, "cp", "-r", disk.path / "out", tmp_path / "copy"], check=True)
    assert outcome(name, tmp_path / "copy") == outcome(name, whole)


@each(["records", "train", "onnx"])
def test_two_jobs_that_start_together_leave_the_result_of_one(name, unbroken, tmp_path):
    data, whole, _ = unbroken(name)
    both = [subprocess.Popen(command_line(*call(name, data, tmp_path / "both")), stderr=subprocess.PIPE) for _ in "ab"]
    ends = [(job.communicate()[1], job.returncode) for job in both]
    assert all(b"another job is writing here" in said for said, failed in ends if failed)
    assert outcome(name, tmp_path / "both") == outcome(name, whole)


@each([name for name in CALLS if name not in QUICK])
def test_dropped_and_edited_files_outlast_a_repeat(name, unbroken, tmp_path):
    """tests/product has the quick commands."""
    data, whole, _ = unbroken(name)
    check_a_repeat_loses_nothing(name, data, shutil.copytree(whole, tmp_path / "out"))


def test_gan_metrics_leaves_an_edited_result(tmp_path):
    arguments = ["gan", "metrics", shutil.copytree(GAN, tmp_path / "gan"), "--features", "random"]
    riceleaf(*arguments)
    (result := tmp_path / "gan/metrics.json").write_text("my remarks")
    assert "metrics.json: has changed since" in riceleaf(*arguments, fails=True).stderr
    assert result.read_text() == "my remarks"


@pytest.mark.parametrize("name", ["label", "filter"])
def test_what_a_killed_job_half_wrote_is_cleared_away(name, data, tmp_path):
    prepare(name, data, out := tmp_path / "out")
    riceleaf(*call(name, data, out))
    for file in (".partial-0123abcd.xml", ".partial-notes.txt"):
        (out / "blast" / file).touch()
    riceleaf(*call(name, data, out))
    assert [path.name for path in out.rglob(".partial-*")] == [".partial-notes.txt"]


def test_an_unfinished_set_is_refused_as_data_and_an_edit_in_it_is_not_overwritten(data, tmp_path):
    riceleaf(*(arguments := call("convert", data, out := tmp_path / "out")))
    (out / folders.UNFINISHED).touch()
    assert "has not finished. Repeat that command" in riceleaf("check", out, cwd=tmp_path, fails=True).stderr
    (edited := out / "blast/drawn_003.xml").write_text("mine")
    assert "drawn_003.xml: has changed since" in riceleaf(*arguments, fails=True).stderr
    assert edited.read_text() == "mine"
