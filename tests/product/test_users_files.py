"""No command loses a user's file. The commands that need a framework are in tests/faults."""

import pytest
from click.testing import CliRunner
from commands import QUICK, call, prepare
from helpers import STORED
from meddling import check_a_repeat_loses_nothing, check_files_in_its_way_stay

from riceleaf.cli import cli
from riceleaf_tools.util.errors import UserError


def run(arguments):
    if arguments[0] in ("survey", "label"):
        arguments = [*arguments, "--model", STORED / "export_1/model.onnx"]  # Tiny.
    try:
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    except UserError as error:
        return str(error)
    assert result.exit_code == 0, result.output
    return None


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", QUICK)
def test_dropped_and_edited_files_outlast_a_repeat(name, seed, tmp_path):
    prepare(name, STORED / "leaves", out := tmp_path / "out")
    assert run(call(name, STORED / "leaves", out)) is None
    check_a_repeat_loses_nothing(name, STORED / "leaves", out, seed, run, tries=6)


@pytest.mark.parametrize("name", QUICK)
def test_a_users_file_under_an_outputs_name_stays(name, tmp_path):
    check_files_in_its_way_stay(name, STORED / "leaves", tmp_path / "out", 0, run)
