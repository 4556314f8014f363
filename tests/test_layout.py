import ast
import graphlib
import itertools
import subprocess
import sys
from collections import defaultdict

import click
import pytest
from helpers import CASES, ROOT, riceleaf

from detect_tf import exporter_main, model_main
from riceleaf.cli import cli
from riceleaf_tools.util import files

FRAMEWORKS = {"torch", "tensorflow", "keras", "jax"}
PACKAGES = {
    "riceleaf_tools": ROOT / "tools/riceleaf_tools",
    "gan_torch": ROOT / "gan_torch",
    "detect_tf": ROOT / "detect_tf",
    "riceleaf": ROOT / "riceleaf",
}
# What each folder may not import. The rule of the nearest folder counts.
FORBIDDEN = {
    "riceleaf_tools": FRAMEWORKS | {"riceleaf", "gan_torch", "detect_tf"},
    "gan_torch": FRAMEWORKS - {"torch"} | {"riceleaf", "detect_tf"},
    "detect_tf": FRAMEWORKS - {"keras"} | {"riceleaf", "gan_torch"},
    "detect_tf.engines": {"torch", "riceleaf", "gan_torch"},
    "riceleaf": FRAMEWORKS,
}


def imports(packages):
    """For each module, the modules that it imports anywhere: at its top, in a function, or for type checking."""
    paths = {
        ".".join([package, *path.relative_to(folder).with_suffix("").parts]): path
        for package, folder in packages.items()
        for path in folder.rglob("*.py")
    }

    def module(name):
        """The file that a dotted name is found in, or another project's top-level name."""
        if found := next((file for file in (name, f"{name}.__init__") if file in paths), None):
            return found
        return module(name.rpartition(".")[0]) if "." in name else name

    graph = {}
    for name, path in paths.items():
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        assert not any(node.level for node in nodes if isinstance(node, ast.ImportFrom)), f"{path}: a relative import"
        plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        named = [f"{node.module}.{a.name}" for node in nodes if isinstance(node, ast.ImportFrom) for a in node.names]
        graph[name] = set(map(module, plain + named)) - {name}
    return graph


def cycle(graph):
    """A cycle among the files and folders that share a folder, or None. Any cycle of modules makes one."""
    siblings = defaultdict(set)
    for importer, imported in graph.items():
        for other in imported & graph.keys():
            ours = importer.split(".")
            theirs = other.split(".")
            depth = next(n for n in itertools.count(1) if ours[:n] != theirs[:n])
            siblings[".".join(ours[:depth])].add(".".join(theirs[:depth]))
    try:
        graphlib.TopologicalSorter(siblings).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


@pytest.fixture(scope="module")
def graph():
    return imports(PACKAGES)


def test_imports_point_one_way(graph):
    for name, imported in graph.items():
        folder = max((folder for folder in FORBIDDEN if name.startswith(f"{folder}.")), key=len)
        assert not {other.partition(".")[0] for other in imported} & FORBIDDEN[folder], name


def test_no_modules_or_folders_import_each_other(graph):
    assert cycle(graph) is None


def test_a_cycle_between_folders_is_seen_though_no_modules_form_one(tmp_path):
    for name, text in {"a/x": "from p.b import x", "a/y": "", "b/x": "", "b/y": "def f():\n import p.a.y"}.items():
        files.write(tmp_path / f"{name}.py", text)
    assert set(cycle(imports({"p": tmp_path}))) == {"p.a", "p.b"}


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
