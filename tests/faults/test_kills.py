"""Each long job is killed at random moments, and ends as an unbroken one does."""

import contextlib
import os
import random
import signal
import subprocess
import time

import pytest
from commands import TRAININGS, call, outcome, prepare
from helpers import command_line, contents, riceleaf
from meddling import check_a_repeat_loses_nothing

from riceleaf_tools.util import folders
from riceleaf_tools.util.errors import UserError

IMAGE_SETS = ["convert", "filter", "blend", "gan generate"]
KILLS = 3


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


@pytest.mark.parametrize("name", [*TRAININGS, "records", "detect", "label", *IMAGE_SETS])
def test_a_job_that_is_killed_and_repeated_ends_as_an_unbroken_one(name, leaves, tmp_path):
    unbroken, killed, photos = tmp_path / "a/out", tmp_path / "b/out", contents(leaves)
    for out in (unbroken, killed):
        prepare(name, leaves, out)
    with writing(call(name, leaves, unbroken), unbroken) as job:
        started = time.time()
    assert job.returncode == 0
    seconds, rng = max(path.stat().st_mtime for path in unbroken.rglob("*")) - started, random.Random(name)

    for attempt in range(KILLS):
        with writing(call(name, leaves, killed), killed) as job:
            time.sleep(rng.uniform(0.1, 0.7) * max(seconds, 0))
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if attempt % 2 else os.kill)(job.pid, signal.SIGKILL)  # Alone, or with all that it started.
        if name in IMAGE_SETS:  # A part of a set never passes for the whole.
            with contextlib.suppress(UserError):
                count = sum(path.parent != killed for path in folders.walk(killed))
                assert count in (0, sum(path.parent != unbroken for path in folders.walk(unbroken)))
                if count:
                    break
    if name != "convert" or (killed / folders.UNFINISHED).exists() or not contents(killed):
        riceleaf(*call(name, leaves, killed))
    assert outcome(name, killed) == outcome(name, unbroken)
    assert not list(killed.rglob(".partial-*"))
    assert contents(leaves) == photos
    if name in TRAININGS:  # Here, since it saves training them once more.
        check_a_repeat_loses_nothing(name, leaves, killed)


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
