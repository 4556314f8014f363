import ast
import subprocess
import sys

import click
import pytest
from helpers import CASES, ROOT, riceleaf

from detect_tf import exporter_main, model_main
from riceleaf.cli import cli

FRAMEWORKS = {"torch", "tensorflow", "keras", "jax"}
ENGINES = {"tensorflow", "jax", "exports"}
FORBIDDEN = {
    "tools/riceleaf_tools": FRAMEWORKS | {"riceleaf", "gan_torch", "detect_tf"},
    "gan_torch": FRAMEWORKS - {"torch"} | {"riceleaf", "detect_tf"},
    "detect_tf": FRAMEWORKS - {"keras"} | {"riceleaf", "gan_torch"},
    "riceleaf": FRAMEWORKS,
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_one_way(package):
    paths = [path for path in (ROOT / package).rglob("*.py") if path.stem not in ENGINES]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert not {name.partition(".")[0] for name in names} & FORBIDDEN[package]


@pytest.mark.parametrize(
    "name", ["--help", "check", "records", "convert --to coco", "filter", "blend --count 1", "detect"]
)
def test_data_commands_load_no_framework(leaves, tmp_path, name):
    arguments, heavy = [*name.split(), leaves, "--out", "out"], FRAMEWORKS | ({"numpy"} if name == "--help" else set())
    command = [sys.executable, "-X", "importtime", "-m", "riceleaf", *arguments]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert not {line.rpartition("|")[2].strip() for line in log.splitlines()} & heavy


def test_help_explains_every_option_and_its_default():
    assert "...\n" not in riceleaf("--help").stdout.partition("Commands:")[2]  # No summary is cut off.
    for command in [
        *cli.commands.values(),
        *cli.commands["gan"].commands.values(),
        model_main.main,
        exporter_main.main,
    ]:
        context = click.Context(command, show_default=True)
        for option in (parameter for parameter in command.params if isinstance(parameter, click.Option)):
            assert option.help, (command.name, option.name)
            assert not option.help.startswith("["), (command.name, option.name)
            is_switch = option.is_flag and not option.secondary_opts
            assert option.required or is_switch or "default: " in option.get_help_record(context)[1], option.name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["records", "nowhere"], "nowhere: no such folder"),
        (["records", "."], "no photos found"),
        (["records", CASES / "yolo", "--spilt", "x"], "--split"),
        (["recrods", CASES / "yolo"], "Did you mean 'records'"),
        (["gan", "trian"], "Did you mean 'train'"),
        (["records", CASES / "yolo", "--out", CASES / "yolo/a.jpg"], "a.jpg: is a file"),
        (["records", CASES / "yolo", "--split", "gone.csv"], "gone.csv: No such file"),
        (["train", CASES / "yolo", "--out", "o", "--config", "ssd_lihgt"], "Did you mean ssd_light"),
        (["train", CASES / "yolo", "--out", "o", "--minutes", "nan"], "not a number"),
        (["detect", CASES / "yolo", "--model", "."], "no trained model"),
        (["evaluate", CASES / "yolo/a.jpg"], "a.jpg: not a checkpoint"),
        (["run", CASES / "yolo", "--out", "o", "--gan-python", "nothing"], "no such Python"),
    ],
)
def test_mistakes_get_a_message(tmp_path, arguments, message):
    said = riceleaf(*arguments, fails=True, cwd=tmp_path).stderr
    assert message in said
