"""Between a stop and a resume, the data or the settings change, or a file is cut short."""

import json
import shutil

import pytest
from commands import MODEL, call, outcome
from helpers import STORED, contents, riceleaf

from detect_tf import checkpoint
from riceleaf_tools.formats import tfrecord

pytestmark = pytest.mark.slow


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("name", ["train", "gan train"])
def test_other_data_or_another_seed_is_refused_and_the_first_training_can_still_go_on(name, data, tmp_path):
    riceleaf(*call(name, data, out := tmp_path / "out"))
    before, fewer = (
        contents(out),
        shutil.copytree(data, tmp_path / "fewer", ignore=shutil.ignore_patterns("*_00[0-2].*")),
    )
    assert "trained on other photos or labels" in riceleaf(*call(name, fewer, out), fails=True).stderr
    assert "begun with --seed 0, not 1" in riceleaf(*call(name, data, out), "--seed", 1, fails=True).stderr
    assert contents(out) == before
    longer = ["--steps", 42] if name == "train" else ["--kimg", 1.1]
    assert "Resuming" in riceleaf(*call(name, data, out), *longer).stderr


def test_an_edited_config_is_neither_overwritten_nor_taken_for_trained(data, tmp_path):
    riceleaf(*(arguments := call("train", data, out := tmp_path / "out")))
    text = (
        (path := out / "pipeline.config").read_text().replace("learning_rate_base: 0.003", "learning_rate_base: 0.001")
    )
    path.write_text(text)
    assert "pipeline.config: was edited" in riceleaf(*arguments, fails=True).stderr
    assert "finished under another train_config" in riceleaf(*arguments, "--config", path, fails=True).stderr
    assert "with a changed train_config" in riceleaf(*arguments, "--config", path, "--steps", 42).stderr
    assert path.read_text() == text


def test_a_run_mends_a_cut_record_names_a_cut_checkpoint_and_starts_anew_on_other_labels(tmp_path):
    data, out = shutil.copytree(STORED / "leaves", tmp_path / "photos"), tmp_path / "out"
    riceleaf(*(arguments := call("run", data, out)))
    first, arm = outcome("run", out), out / "arms/template_standard"
    trained = (arm / checkpoint.LAST).read_bytes()

    record = out / "tfrecords/train.record"
    offsets = [offset for offset, _ in tfrecord.read(record)]
    record.write_bytes(record.read_bytes()[: offsets[5]])  # Between two photos, where no checksum fails.
    cut(arm / checkpoint.LAST)
    said = riceleaf(*arguments, fails=True).stderr
    assert "train.record is damaged, so it is written anew" in said
    assert "last.safetensors: not a checkpoint, or damaged" in said.splitlines()[-1]
    (arm / checkpoint.LAST).write_bytes(trained)
    assert "Resuming arms/template_standard" not in riceleaf(*arguments).stderr
    assert outcome("run", out) == first

    for path in data.glob("blight/*.xml"):
        path.write_text(path.read_text().replace(">blight</name>", ">streak</name>"))
    riceleaf(*arguments)
    assert (out / "earlier/template_standard_1" / checkpoint.LAST).read_bytes() == trained
    assert checkpoint.read_header(out / checkpoint.BEST).classes == ["blast", "brown_spot", "streak"]
    assert "streak" in [row["class"] for row in json.loads((out / "gan/metrics.json").read_text())["rows"]]
    assert "would be overwritten" in riceleaf(*call("train", data, out), fails=True).stderr


@pytest.mark.parametrize("file", [checkpoint.LAST, checkpoint.BEST])
def test_a_cut_checkpoint_is_named_and_the_other_is_kept(file, data, tmp_path):
    cut((out := shutil.copytree(MODEL, tmp_path / "out")) / file)
    before = contents(out)
    for arguments in (
        call("train", data, out),
        ["detect", data, "--model", out / file],
        ["evaluate", out / file, data],
    ):
        assert f"{file}: not a checkpoint, or damaged" in riceleaf(*arguments, fails=True, cwd=tmp_path).stderr
    assert contents(out) == before


@pytest.mark.parametrize("file", ["checkpoint.pt", "photos.pt"])
def test_a_cut_gan_is_named(file, tmp_path):
    cut((run := shutil.copytree(STORED / "gan_1/demo", tmp_path / "run")) / file)
    for arguments in (
        ["generate", run, "--count", 1, "--out", tmp_path / "out"],
        ["metrics", run, "--features", "random"],
    ):
        assert f"{file}: damaged" in riceleaf("gan", *arguments, fails=True).stderr


@pytest.mark.parametrize("file", ["model.onnx", "model.tflite", "saved_model/saved_model.pb"])
def test_a_cut_export_is_named(file, data, tmp_path):
    cut((exports := shutil.copytree(STORED / "export_1", tmp_path / "exports")) / file)
    said = riceleaf(
        "detect", data, "--model", model := exports / file.partition("/")[0], fails=True, cwd=tmp_path
    ).stderr
    assert said.startswith(f"error: {model}")
    assert "damaged" in said


def test_a_cut_record_is_named_and_train_writes_it_anew(data, tmp_path):
    riceleaf(*(arguments := call("train", data, out := tmp_path / "out")))
    first, flags = (
        outcome("train", out),
        ["--pipeline_config_path", out / "pipeline.config", "--model_dir", tmp_path / "m"],
    )
    for split in ("train", "test"):
        cut(out / f"tfrecords/{split}.record")
    assert "train.record: damaged, cut short" in riceleaf(*flags, module="detect_tf.model_main", fails=True).stderr
    assert "test.record: damaged, cut short" in riceleaf("evaluate", out, fails=True).stderr
    riceleaf(*arguments)
    assert outcome("train", out) == first


@pytest.mark.parametrize("name", ["train", "run"])
def test_a_loss_that_overflows_stops_the_command_and_no_such_weights_are_stored(name, data, tmp_path):
    text = (MODEL / "template.config").read_text().replace("learning_rate_base: 0.003", "learning_rate_base: 1e30")
    (config := tmp_path / "wild.config").write_text(text)
    arguments = [config if word == MODEL / "template.config" else word for word in call(name, data, tmp_path / "out")]
    assert "stopped being finite" in riceleaf(*arguments, fails=True).stderr.splitlines()[-1]
    [last] = tmp_path.rglob(checkpoint.LAST)
    assert all((abs(array) < float("inf")).all() for array in checkpoint.read_arrays(last).values())
