"""The manual's commands, run as they stand, but shortened and on drawn leaves."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, STORED

from detect_tf import exporter_main, model_main
from riceleaf.cli import cli
from riceleaf_tools.vision import images, video

pytestmark = pytest.mark.slow
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "annotations/README.md"]
TINY = STORED / "detector_1/ssd_demo/template.config"
DETECTOR = "--config my.config --steps 30"
SHORTER = {  # The last value of an option counts.
    "riceleaf demo": "--minutes 0.1",
    "riceleaf run": f"{DETECTOR} --preset demo --size 8 --kimg 0.1 --count 6",
    "riceleaf study": f"{DETECTOR} --preset demo --folds 2 --seeds 1 --arm standard",
    "riceleaf train --start-from": "--steps 2",
    "riceleaf train": DETECTOR,
    "riceleaf gan train": "--size 16 --kimg 1.5",
    "riceleaf gan generate": "--count 60 --threshold 0",
    "riceleaf adapt": f"--model {STORED / 'colours.onnx'}",
    "riceleaf blend": "--count 6",
    "riceleaf serve": "--host 127.0.0.1 --port 0",
}
# These install, or need a screen, a camera, a network or other machines.
ELSEWHERE = re.compile(
    r"^(python install.py|pip|make|source|tensorboard|torchrun|TF_CONFIG)|^riceleaf (annotate|fetch)|camera|slurm"
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def lines(page):
    return [line.partition(" #")[0] for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_links_files_and_options_exist(page):
    text = page.read_text()
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert heading in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]
    for path in re.findall(r"`((?:tools|riceleaf|detect_tf|gan_torch|benchmarks|recipes|tests)/[\w/.]*)[` ]", text):
        assert (ROOT / path).exists()
    programs = {"riceleaf": cli, "detect_tf.model_main": model_main.main, "detect_tf.exporter_main": exporter_main.main}
    for words in map(shlex.split, lines(page)):
        for name in programs.keys() & set(words):
            command, rest = programs[name], words[words.index(name) + 1 :]
            while hasattr(command, "commands"):
                command = command.commands[rest.pop(0)]
            command.make_context(name, ["1" if word in ("N", "STEPS", "KIMG") else word for word in rest])


@pytest.fixture
def desk(leaves, tmp_path):
    """A folder with what the manual takes a reader to have."""
    folder, pixels = tmp_path / "mes données", images.read(leaves / "blast/drawn_000.png").pixels
    for name in ("PHOTOS", "more_photos", "data/field"):
        shutil.copytree(leaves, folder / name, ignore=shutil.ignore_patterns("*_01?.*"))
    for name in ("leaf.jpg", "my_leaf.jpg"):
        (folder / name).write_bytes(images.jpeg(pixels))
    for name in ("TRIAL", "NEW_PHOTOS"):
        shutil.copytree(leaves, folder / name, ignore=shutil.ignore_patterns("*.xml", "*[1-9].png"))
    video.record(folder / "walk.mp4", 30, iter([pixels] * 5))
    (folder / "my.config").write_text(
        TINY.read_text().replace("num_classes: 4", "num_classes: 3").replace("1000", "50")
    )
    return folder


@pytest.mark.parametrize(
    "names",
    [
        "../README start run",  # These repeat each other's longest commands, which are run once.
        "study",
        "gan",
        "detect",
        "splits",
        "evaluate",
        "python",
        "page",
        "configs",
        "data",
        "check",
        "adapt",
        "label",
        "survey",
        "train",
    ],
)
def test_its_commands_run(names, desk):
    pages, address = [ROOT / f"docs/{name}.md" for name in names.split()], ""
    options = {"cwd": desk, "text": True, "env": os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}}
    if names in ("detect", "page"):
        shutil.copytree(STORED / "detector_1/ssd_demo", desk / "runs/field")
        shutil.copytree(STORED / "detector_1/tfrecords", desk / "runs/field/tfrecords")
    runnable = dict.fromkeys(line.strip() for page in pages for line in lines(page) if not ELSEWHERE.search(line))
    programs = [code for page in pages for code in blocks(page, "python")]
    assert runnable or programs
    with contextlib.ExitStack() as servers:
        for line in runnable:
            more = next((more for start, more in SHORTER.items() if line.startswith(start)), "")
            words = shlex.split(f"{line} {more}".replace("http://127.0.0.1:8000/", address))
            if words[:2] == ["riceleaf", "serve"]:
                server = servers.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, **options))
                servers.callback(server.terminate)
                [address] = re.findall(r"http\S+", server.stdout.readline())
                continue
            words += ["--insecure", "--fail", "--noproxy", "*"] * (words[0] == "curl")  # Our own certificate.
            result = subprocess.run(words, capture_output=True, check=False, **options)
            assert result.returncode == 0, f"{line}\n{result.stderr}"
    for code in programs:
        subprocess.run([sys.executable, "-c", code], check=True, **options)
    for promised in re.findall(r"# Writes (\S+)", "".join(page.read_text() for page in pages)):
        assert (desk / promised).exists()


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    source = tmp_path / "source"
    for name in ("riceleaf", "tools", "gan_torch", "detect_tf", "annotations"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for path in (ROOT / "pyproject.toml", ROOT / "README.md", *ROOT.glob("requirements-*.txt")):
        shutil.copy(path, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", source], cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("*.whl")
    assert wheel.name in (ROOT / "docs/start.md").read_text()
    packages = [source / name for name in ("riceleaf", "tools/riceleaf_tools", "gan_torch", "detect_tf")]
    paths = [path.relative_to(folder.parent) for folder in packages for path in folder.rglob("*") if path.is_file()]
    assert {path.as_posix() for path in paths} <= set(zipfile.ZipFile(wheel).namelist())
