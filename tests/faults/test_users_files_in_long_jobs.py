"""No command loses a user's file. The quick commands are in tests/product, and test_kills.py has the trainings."""

import pytest
from commands import CALLS, QUICK, TRAININGS, call
from helpers import riceleaf
from meddling import check_a_repeat_loses_nothing


@pytest.mark.parametrize("name", [name for name in CALLS if name not in QUICK + TRAININGS])
def test_dropped_and_edited_files_outlast_a_repeat(name, data, tmp_path):
    riceleaf(*call(name, data, out := tmp_path / "out"))
    check_a_repeat_loses_nothing(name, data, out)
