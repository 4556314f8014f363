"""Other systems and GPUs, as far as they can be made up here."""

import json
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import huggingface_hub
import pytest
from helpers import ROOT, riceleaf

import install
from detect_tf import start_quietly
from detect_tf.pipeline_config import config
from riceleaf.pipeline import lifeline, presets
from riceleaf_tools.inference import exported
from riceleaf_tools.util import gpus, hub, shell
from riceleaf_tools.util.gpus import Card

H100 = Card("H100", (9, 0), 580)
V100 = Card("V100", (7, 0), 580)


@pytest.mark.parametrize(
    ("system", "cards", "index", "tensorflow_cuda", "on_cpu"),
    [
        ("Linux", [], None, False, (True, True)),
        ("Darwin", [], None, False, (True, True)),
        ("Linux", [H100], None, True, (False, False)),
        ("Linux", [V100], "cu126", True, (False, False)),
        ("Linux", [Card("T4", (7, 5), 535)], "cu126", True, (False, False)),
        ("Linux", [Card("T4", (7, 5), 510)], None, False, (True, True)),
        ("Linux", [Card("RTX 5090", (12, 0), 570)], None, True, (False, True)),
        ("Windows", [H100], "cu130", False, (True, False)),
    ],
)
def test_the_builds_fit_the_card_and_its_driver(system, cards, index, tensorflow_cuda, on_cpu):
    machine = install.Machine(system, cards)
    detectors, gan = install.detector_steps(machine), install.gan_steps(machine)
    assert ("tensorflow[and-cuda]" in detectors.installs[0]) == tensorflow_cuda
    assert [step[-1] for step in gan.installs] == [*([install.TORCH_INDEX + index] if index else []), ".[gan]"]
    assert tuple("on the CPU: " in steps.note for steps in (detectors, gan)) == on_cpu
    python = Path(install.commands("gan", gan, system)[-1][0])
    assert python.parts[-3:] == ("gan", "Scripts" if system == "Windows" else "bin", "python")


@pytest.mark.parametrize(
    ("python", "system", "processor", "words"),
    [
        ((3, 11), "Linux", "x86_64", "python3.14 install.py"),
        ((3, 15), "Windows", "AMD64", "py -3.14 install.py"),
        ((3, 14), "Darwin", "x86_64", "Intel Mac"),
    ],
)
def test_a_machine_without_builds_is_told_so_before_anything_is_installed(python, system, processor, words):
    assert words in install.refusal(python, system, processor)
    assert install.refusal((3, 14), system, "arm64") is None


def test_the_installer_needs_no_package(tmp_path):
    command = [sys.executable, "-I", "-S", ROOT / "install.py", "--dry-run"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "--editable .[det]" in said
    assert "The GAN will train on the " in said


@pytest.mark.parametrize(
    ("printed", "cards"), [("Tesla V100, SXM2, 7.0, 535.104.05", [Card("Tesla V100, SXM2", (7, 0), 535)]), ("?", [])]
)
def test_cards_are_read_from_the_drivers_list(monkeypatch, printed, cards):
    monkeypatch.setattr(gpus, "QUERY", [sys.executable, "-c", f"print({printed!r})"])
    assert gpus.cards() == cards


def test_a_job_ends_with_its_command_and_leaves_standard_input_alone(tmp_path):
    """On Windows, a thread that reads standard input hangs the process."""
    job = "from riceleaf.pipeline import lifeline; lifeline.end_with_the_command(); print(input(), flush=True); input()"
    with lifeline.held(tmp_path) as environment:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-c", job], env=environment, **pipes)
        os.write(process.stdin.fileno(), b"all of it\n")
        assert process.stdout.readline().strip() == b"all of it"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(3 * lifeline.POLL_SECONDS)
    with process, lifeline.held(tmp_path):  # The next attempt does not keep it alive.
        assert process.wait(20) == 1


def test_suggested_paths_suit_cmd_exe(monkeypatch):
    assert shell.quote("my run") == "'my run'"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        quoted = [shell.quote(PureWindowsPath(path)) for path in ("runs/field", "runs/l'été & co")]
    assert quoted == ["runs\\field", '"runs\\l\'été & co"']


def test_the_default_weights_are_fetched_at_a_fixed_revision(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, revision: revision)
    assert len(hub.weights("timm/resnet18.a1_in1k", "").name) == 40


def test_paper_networks_is_the_papers_pipeline_on_networks_that_train():
    paper = presets.choose("paper", has_gpu=False)
    on_gpu = presets.choose("paper-networks", has_gpu=True)
    on_cpu = presets.choose("paper-networks", has_gpu=False)
    assert [config.locate(name).stem for name in on_cpu.detectors] == ["frcnn_zf", "ssd_vgg16"]
    assert (paper.gan, on_gpu.gan, on_cpu.gan) == ("paper", "paper", "plain")
    for preset in (on_gpu, on_cpu):
        assert (preset.threshold, preset.synthetic_fraction, preset.top_up) == (100, None, False)


@pytest.mark.slow
def test_the_gpu_benchmark_rehearses_a_detector_on_a_cpu(tmp_path):
    riceleaf("--rehearse", "--out", tmp_path, "--part", "speed-detectors", module="benchmarks.gpu", cwd=ROOT)
    assert json.loads((tmp_path / "results.json").read_text())["speed-detectors"]["ssd_light_photos_per_second"] > 0


@pytest.mark.parametrize(("value", "threads"), [("1", 1), ("3,1", 3), ("", 0), ("many", 0)])
def test_a_network_keeps_to_the_users_limit_of_threads(value, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert exported.session(exported.SHIPPED).get_session_options().intra_op_num_threads == threads


@pytest.mark.parametrize(("own", "threads"), [({}, "1"), ({"TF_NUM_INTRAOP_THREADS": "2"}, "2")])
def test_tensorflows_own_limit_of_threads_wins(own, threads, monkeypatch):
    environment = {"OMP_NUM_THREADS": "1", **own}
    monkeypatch.setattr("os.environ", environment)
    monkeypatch.setattr("riceleaf_tools.util.frameworks.load", lambda name: None)
    start_quietly()
    assert environment["TF_NUM_INTRAOP_THREADS"] == threads


def test_a_command_starts_keras_without_its_options_but_can_import_them_later():
    code = """
import sys, detect_tf
from riceleaf_tools.util import frameworks
frameworks.leave_out_options()
detect_tf.start_quietly()
assert "keras" in sys.modules and not sys.modules.keys() & set(frameworks.OPTIONAL)
import scipy.signal, sklearn.cluster
"""
    subprocess.run([sys.executable, "-c", code], check=True)
