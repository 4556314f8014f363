"""Which photos `evaluate` scores, and what it says of them. The detector finds red and blue squares."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import spots
from click.testing import CliRunner
from helpers import STORED, read_csv, save, texture

from riceleaf import loading
from riceleaf.cli import cli
from riceleaf.tasks import cases, evaluation
from riceleaf_tools.data import dataset, fingerprints, records, splits
from riceleaf_tools.data.dataset import DataOptions
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

SQUARE = (96, 64, 160, 128)


def leaf(seed, colour="red"):
    """The square has texture too, or every photo would share its keypoints."""
    pixels = texture(seed, 256, 256)
    pixels[..., ::2] //= 2
    pixels[64:128, 96:160, {"red": 0, "blue": 2}[colour]] = 255
    return pixels


def boxed(folder, seeds, name="red", colour="red"):
    return [save(folder / f"{seed}.jpg", leaf(seed, colour), [(name, *SQUARE)]) for seed in seeds]


def identities(paths):
    return sorted(map(fingerprints.of_file, paths))


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    def call(*folders, trained=(), validated=(), model=None, on=None, out=None, **options):
        detector = spots.searcher()
        detector.header = replace(detector.header, trained_on=list(trained), validated_on=list(validated))
        monkeypatch.setattr(loading, "load", lambda _: model or Model(detector))
        return evaluation.evaluate(tmp_path / "model/m.onnx", DataOptions(folders, **options), on, out)

    return call


def scored(report):
    return sorted(answer.file for answer in report.answers)


def test_training_photos_are_known_with_a_comment_or_resized_flipped_or_turned(tmp_path, evaluate):
    paths = boxed(data := tmp_path / "data", range(6))
    trained = identities(paths[:4])
    files.write(paths[0], b"\xff\xd8\xff\xfe\x00\x04hi" + paths[0].read_bytes()[2:])
    for path, pixels in zip(paths[1:4], (leaf(1)[::-1], np.rot90(leaf(2)), leaf(3)[::2, ::2]), strict=True):
        save(path, pixels, [("red", 1, 1, 9, 9)])
    assert scored(evaluate(data, trained=trained)) == ["4.jpg", "5.jpg"]
    with pytest.raises(UserError, match=r"every photo is left out: 6 as the model was trained .* --on train"):
        evaluate(data, trained=identities(paths))


def test_validation_photos_crops_and_reshoots_are_left_out_and_on_chooses_them(tmp_path, evaluate):
    paths = boxed(data := tmp_path / "data", range(6))
    history = {"trained": identities(paths[:2]), "validated": identities(paths[2:4])}
    save(data / "0_crop.jpg", leaf(0)[30:, 40:], [("red", 56, 34, 120, 98)])
    save(data / "2_zoom.jpg", images.resize(leaf(2)[:192, :192], 256, 256), [("red", 128, 85, 213, 171)])
    report = evaluate(data, **history)
    assert scored(report) == ["4.jpg", "5.jpg"]
    assert report.scores["left_out"] == {cases.TRAINED: 3, cases.VALIDATED: 3}
    assert {"file": "0_crop.jpg", "reason": cases.TRAINED} in read_csv(report.folder / "left_out.csv")
    assert scored(evaluate(data, on="val", **history)) == ["2.jpg", "2_zoom.jpg", "3.jpg"]
    assert scored(evaluate(data, on="train", **history)) == ["0.jpg", "0_crop.jpg", "1.jpg"]


def test_a_crop_is_known_by_the_models_records_when_its_photo_is_not_in_data(tmp_path, evaluate):
    boxed(tmp_path / "old", range(4))
    photos = [replace(photo, split="train") for photo in dataset.load([tmp_path / "old"]).photos]
    records.write_splits(tmp_path / "model/tfrecords", photos)
    boxed(data := tmp_path / "data", [7])
    save(data / "crop.jpg", leaf(0)[30:, 40:], [("red", 56, 34, 120, 98)])
    assert scored(evaluate(data, trained=[photo.digest for photo in photos])) == ["7.jpg"]


def test_each_distinct_photo_counts_once_in_folders_and_in_records(tmp_path, evaluate):
    boxed(data := tmp_path / "data", [0])
    [wrong] = boxed(data, [1], colour="blue")
    for number in range(5):
        save(data / f"copy{number}.jpg", leaf(0)[:, ::-1], [("red", 96, 64, 160, 128)])
    splits.find_groups(found := dataset.load([data]))
    records.write_splits(tmp_path / "model/tfrecords", [replace(photo, split="test") for photo in found.photos])
    for report in (evaluate(data), evaluate()):
        assert (report.scores["photos"], report.scores["diagnosis"]) == (2, 0.5)
        assert report.scores["left_out"] == {cases.COPY: 5}
        assert [(a.file, a.truth, a.guess) for a in report.answers if not a.is_right] == [(wrong.name, "red", "blue")]


def test_the_denominator_is_the_photos_that_have_a_known_class(tmp_path, evaluate):
    boxed(data := tmp_path / "data", range(3))
    boxed(data, [3], colour="blue")
    boxed(data, range(4, 12), name="rust")
    save(data / "empty.jpg", texture(50) // 2, [])
    report = evaluate(data)
    assert "Right diagnosis: 75.0% (30% to 95%), 3 of 4 photos with a class" in report.table()
    assert (report.scores["photos"], report.scores["left_out"]) == (5, {cases.UNKNOWN_CLASS: 8})


def test_each_splits_scores_are_kept_and_named_and_other_results_move_to_earlier(tmp_path, evaluate):
    trained = identities(boxed(data := tmp_path / "data", range(5))[:3])
    top = tmp_path / "model/evaluation"
    for on in ("train", "test", "train", "test"):
        evaluate(data, trained=trained, on=on)
    boxed(tmp_path / "new", [9])
    evaluate(tmp_path / "new")
    stored = {path.parent.relative_to(top).as_posix(): files.read_json(path) for path in top.rglob("scores.json")}
    assert {place: (scores["split"], scores["data"], scores["photos"]) for place, scores in stored.items()} == {
        ".": ("test", ["new"], 1),
        "train": ("train", ["data"], 3),
        "earlier/1": ("test", ["data"], 2),
    }
    files.write(top / "photos.csv", "my notes")
    with pytest.raises(UserError, match=r"photos\.csv: has changed"):
        evaluate(data)
    assert (top / "photos.csv").read_text() == "my notes"


def test_the_users_own_test_folder_is_what_is_scored(tmp_path, evaluate):
    boxed(tmp_path / "data/train", range(3))
    boxed(tmp_path / "data/valid", [3])
    assert scored(evaluate(tmp_path / "data")) == ["valid/3.jpg"]
    boxed(tmp_path / "data/test", [4])
    assert scored(evaluate(tmp_path / "data")) == ["test/4.jpg"]


@pytest.mark.parametrize("kind", ["detector", "classifier"])
def test_class_folders_are_scored_with_precision_recall_and_f1(tmp_path, evaluate, kind):
    for seed, (folder, colour) in enumerate([("Red", "red")] * 3 + [("blue", "red"), ("blue", "blue")]):
        pixels = leaf(seed, colour)
        pixels[64:128, 96:160] = {"red": spots.RED, "blue": spots.BLUE}[colour]
        save(tmp_path / f"data/{folder}/{seed}.png", pixels)
    report = evaluate(tmp_path / "data", model=Model(None, spots.Colours()) if kind == "classifier" else None)
    red, blue = (report.scores["diagnoses"]["classes"][name] for name in ("red", "blue"))
    assert [red[key] for key in ("precision", "recall", "f1")] == pytest.approx([3 / 4, 1, 6 / 7])
    assert [blue[key] for key in ("precision", "recall", "f1")] == pytest.approx([1, 1 / 2, 2 / 3])
    assert "mean" not in report.scores
    assert [row["file"] for row in read_csv(report.folder / "photos.csv") if row["right"] == "0"] == ["blue/3.png"]


def test_the_releases_model_leaves_out_what_its_records_show_that_it_saw(tmp_path):
    model = shutil.copytree(STORED / "detector_1/tfrecords", tmp_path / "model/tfrecords").parent
    shutil.copy(STORED / "export_1/model.onnx", model)
    for path in (data := shutil.copytree(STORED / "leaves", tmp_path / "data")).glob("*/*.png"):
        files.write(path, images.png(images.read(path).pixels, {"note": "saved again"}))
    said = CliRunner().invoke(cli, ["evaluate", str(model / "model.onnx"), str(data)], catch_exceptions=False)
    test = {row["file"] for row in read_csv(STORED / "split_1/split.csv") if row["split"] == "test"}
    assert {row["file"] for row in read_csv(model / "evaluation/photos.csv")} == test
    assert json.loads((model / "evaluation/scores.json").read_text())["split"] == "test"
    assert f"{len(test)} distinct photos, test split" in said.stdout
