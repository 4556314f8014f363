"""What users stored in any format version still opens, and means what it meant. See recipes/stored_samples.py."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from helpers import STORED, read_csv, riceleaf, versions

from detect_tf import checkpoint, exporter_main, models
from riceleaf_tools.data import dataset, records, split_files, splits
from riceleaf_tools.formats import label_map
from riceleaf_tools.inference import model_card
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images


def assert_finds(model, expected):
    xyxy, names, scores = json.loads(expected.read_text())
    [found] = models.load(model).detect([images.read(STORED / "leaves/blast/drawn_000.png").pixels])
    assert found.names[:3].tolist() == names
    np.testing.assert_allclose(found.xyxy[:3], xyxy, atol=0.05)
    np.testing.assert_allclose(found.scores[:3], scores, atol=1e-3)


@pytest.mark.parametrize("name", ["ssd_demo", "frcnn_light"])
@pytest.mark.parametrize("folder", versions("detector", checkpoint.FORMAT))
def test_a_checkpoint_finds_what_it_found(folder, name):
    assert_finds(folder / name, folder / name / "found.json")


@pytest.mark.parametrize("folder", versions("detector", checkpoint.FORMAT))
def test_a_training_goes_on_from_its_checkpoint(folder, tmp_path):
    out = shutil.copytree(folder / "ssd_demo", tmp_path / "model")
    given = ["--split", STORED / "split_1/split.csv", "--config", out / "template.config", "--steps", 302]
    assert "at step 300" in riceleaf("train", STORED / "leaves", "--out", out, *given).stderr
    before, after = (checkpoint.read_header(place / checkpoint.LAST) for place in (folder / "ssd_demo", out))
    assert (after.step, after.validations[:-1]) == (302, before.validations)
    assert after.validations[-1]["mAP50"] == pytest.approx(before.validations[-1]["mAP50"], abs=0.1)


@pytest.mark.parametrize("folder", versions("detector", checkpoint.FORMAT))
def test_records_hold_their_photos_and_boxes(folder):
    classes, leaves = label_map.read(folder / "tfrecords/label_map.pbtxt"), dataset.load([STORED / "leaves"]).photos
    stored = {e.digest: e for path in folder.glob("tfrecords/*.record") for e in records.read(path, classes)}
    for photo in leaves:
        example = stored[photo.digest]
        assert np.array_equal(example.read_pixels(), images.read(photo.path).pixels)
        assert example.boxes.names.tolist() == photo.boxes.names.tolist()
        np.testing.assert_allclose(example.boxes.resized((1, 1), example.size).xyxy, photo.boxes.xyxy, atol=1e-4)


@pytest.mark.parametrize("name", exporter_main.KINDS.values())
@pytest.mark.parametrize("folder", versions("export", model_card.FORMAT))
def test_an_export_finds_what_it_found(folder, name):
    assert_finds(folder / name, folder / "found.json")


@pytest.mark.parametrize("folder", versions("split", split_files.FORMAT))
def test_a_split_keeps_every_photo_in_its_place(folder):
    path = folder / "split.csv"
    for way in ({"given": [path]}, {"earlier": path, "seed": 5}):
        splits.assign(data := dataset.load([STORED / "leaves"]), **way)
        assert {p.name: p.split for p in data.photos} == {row["file"]: row["split"] for row in read_csv(path)}


def test_a_newer_format_is_refused(tmp_path):
    metadata = {"kind": "riceleaf detector", "format": str(checkpoint.FORMAT + 1)}
    safetensors.numpy.save_file({}, tmp_path / checkpoint.BEST, metadata)
    with pytest.raises(UserError, match="comes from a newer riceleaf"):
        models.load(tmp_path)
    (path := tmp_path / "split.csv").write_text((STORED / "split_1/split.csv").read_text().replace(",1\n", ",99\n"))
    with pytest.raises(UserError, match="comes from a newer riceleaf"):
        splits.assign(dataset.load([STORED / "leaves"]), [path])
