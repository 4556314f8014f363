"""No command loses a user's file. The quick commands are in tests/product."""

import subprocess

import pytest
from commands import CALLS, QUICK
from helpers import command_line
from meddling import check_a_repeat_loses_nothing


def run(arguments):
    result = subprocess.run(command_line(*arguments), capture_output=True, text=True, check=False, timeout=500)
    assert "Traceback" not in result.stderr, result.stderr
    return result.stderr if result.returncode else None


@pytest.mark.parametrize("name", [name for name in CALLS if name not in QUICK])
def test_dropped_and_edited_files_outlast_a_repeat(name, data, tmp_path):
    check_a_repeat_loses_nothing(name, data, tmp_path / "out", 0, run, tries=2)
