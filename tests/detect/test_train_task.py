"""`riceleaf train`, as the function that it calls."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import STORED, edited
from jobs import job

from detect_tf import checkpoint
from detect_tf.modeling import detector
from detect_tf.training import notes
from riceleaf.cli import cli
from riceleaf.tasks import training
from riceleaf_tools.data import records
from riceleaf_tools.data.dataset import DataOptions
from riceleaf_tools.inference import exported
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

EARLIER = STORED / "detector_1/ssd_demo"


def test_a_start_with_other_classes_and_photos_that_have_only_a_class(leaves, tmp_path, capsys):
    shutil.copytree(leaves / "blast", tmp_path / "data/blast")
    for xml in (tmp_path / "data/blast").glob("*.xml"):
        xml.write_text(xml.read_text().replace("<name>blast<", "<name>Rice_Blast<"))
    unboxed = sorted((tmp_path / "data/blast").glob("*.xml"))[:5]
    for xml in unboxed:
        xml.unlink()
    result = training.train(DataOptions([tmp_path / "data"]), tmp_path / "out", steps=2, start_from=EARLIER)
    said = capsys.readouterr().err
    assert (result.classes, result.steps) == (["Rice_Blast"], 2)
    assert "which knows blast, blight, brown_spot\n" in said
    assert "5 photos have no boxes" in said
    learnt = records.read(tmp_path / "out/tfrecords/train.record", result.classes)
    assert all(len(example.boxes) for example in learnt)

    before = detector.Detector.load(EARLIER)
    after = detector.Detector.load(result.folder)
    assert set(before.header.trained_on) <= set(after.header.trained_on)
    pictures = [example.read_pixels() for example in learnt[:3]]
    for old, new in zip(before.detect(pictures), after.detect(pictures), strict=True):
        np.testing.assert_allclose(new.xyxy[0], old.xyxy[old.names == "blast"][0], atol=6)

    with pytest.raises(UserError, match="overwritten by the training that starts from it"):
        training.train(DataOptions([tmp_path / "data"]), result.folder, start_from=result.folder)


def test_an_export_is_no_start(leaves, tmp_path):
    with pytest.raises(UserError, match="is an export, but this needs a checkpoint"):
        training.train(DataOptions([leaves]), tmp_path, start_from=STORED / "export_1/model.onnx")


def test_a_short_training_says_so_and_no_evaluation_is_suggested_without_test_photos(leaves, tmp_path):
    rows = [f"{path.relative_to(leaves).as_posix()},train\n" for path in leaves.rglob("*.png")]
    (tmp_path / "split.csv").write_text("file,split\n" + "".join(rows))
    words = [leaves, "--split", tmp_path / "split.csv", "--out", tmp_path / "out", "--config", "ssd_demo", "--steps", 1]
    result = CliRunner().invoke(cli, ["train", *map(str, words)])
    assert "stopped far too early, after 1 of" in result.stderr
    assert "Next: riceleaf detect" in result.stdout


@pytest.mark.parametrize(
    ("step", "score", "photos", "expected"),
    [
        (399, 0.5, 80, True),
        (400, 0.5, 80, False),
        (50, 0.95, 80, False),
        (999, 0.5, 8000, True),
        (8000, 0, 10**6, False),
    ],
)
def test_what_counts_as_far_too_short(step, score, photos, expected):
    header = checkpoint.Header("", [], [], step=step, validations=[{"mAP50": score}])
    assert notes.is_too_short(header, 8000, photos / 8) == expected


def test_a_users_own_records_are_not_replaced(leaves, tmp_path):
    (tmp_path / "tfrecords").mkdir()
    (tmp_path / "tfrecords/train.record").write_text("mine")
    with pytest.raises(UserError, match=r"train\.record: is not this command's own"):
        training.train(DataOptions([leaves]), tmp_path, "ssd_demo", steps=1)
    assert (tmp_path / "tfrecords/train.record").read_text() == "mine"


def test_every_box_of_a_crowded_photo_is_learnt_and_a_limit_on_proposals_is_named(leaf_photos, tmp_path, capsys):

    corners = np.stack(np.meshgrid(np.arange(20), np.arange(20)), -1).reshape(-1, 2) * 6
    crowded = replace(leaf_photos[0], boxes=Boxes.of(np.hstack([corners, corners + 5]), ["blast"] * 400))
    batch, _ = job(tmp_path, edited("frcnn_light", depth_multiplier=0.25), [crowded]).feed.batch(0)
    assert (batch["ids"] > 0).sum() == 400
    assert "A photo has 400 boxes. All are learnt, but this Faster R-CNN finds at most 100" in capsys.readouterr().err


def test_a_start_from_the_included_detector_has_its_weights_and_its_photos(leaves, tmp_path):
    shipped = exported.load(exported.SHIPPED)
    pixels = images.resize(images.read(leaves / "blast/drawn_000.png").pixels, 256, 256)[None]
    scores = detector.Detector.load(exported.SHIPPED).predict(pixels)[1]
    assert np.corrcoef(scores.ravel(), shipped.predict(pixels)[1].ravel())[0, 1] > 0.98

    source = DataOptions([leaves / "blast"])
    result = training.train(source, tmp_path, steps=1, start_from="included")
    assert result.classes == ["blast"]
    assert set(shipped.header.trained_on) < set(checkpoint.read_header(tmp_path / checkpoint.BEST).trained_on)
    before = checkpoint.read_arrays(exported.SHIPPED)["head1_classes/kernel"]
    after = checkpoint.read_arrays(tmp_path / checkpoint.BEST)["head1_classes/kernel"]
    np.testing.assert_allclose(after[..., 0], before[..., shipped.header.classes.index("blast")], atol=1e-3)
