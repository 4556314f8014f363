import json
import re
import shutil

import numpy as np
import pytest
from helpers import as_boxes, read_csv, riceleaf

from detect_tf.modeling.detector import Detector
from riceleaf_tools.data import dataset, demo_leaves
from riceleaf_tools.formats import voc
from riceleaf_tools.util import files, folders
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import iou


@pytest.fixture(scope="module")
def model(leaves, tmp_path_factory):
    riceleaf("train", leaves, "--out", out := tmp_path_factory.mktemp("model"), "--config", "ssd_demo", "--steps", 250)
    return out


def test_the_trained_model_scores_well_on_photos_that_it_never_saw(model, leaves, tmp_path):
    assert "brown_spot" in riceleaf("evaluate", model).stdout
    own = json.loads((model / "evaluation/scores.json").read_text())
    assert own["photos"] == 9
    assert own["mean"]["AP50"] > 0.7
    assert np.sum(own["photo_confusion"]) == 9
    assert [row["diagnosis"] for row in own["classes"].values()] == [own["photo_confusion"][k][k] / 3 for k in range(3)]
    again = riceleaf("evaluate", model, leaves, "--out", tmp_path)
    assert "42 photos are left out" in again.stderr
    assert "9 distinct photos" in again.stdout


def test_detect_gives_boxes_in_the_photos_own_pixels_and_survives_a_bad_file(model, tmp_path):
    pixels, truth = demo_leaves.leaf("blast", np.random.default_rng(77))
    files.write(tmp_path / "in/sub/large.jpg", images.jpeg(images.resize(pixels, 4096, 2048)))
    files.write(tmp_path / "in/=empty.png", images.png(np.full((128, 128, 3), (70, 150, 60), np.uint8)))
    files.write(tmp_path / "in/broken.jpg", b"no")
    result = riceleaf("detect", "in", "--model", model, "--csv", "found.csv", cwd=tmp_path, fails=True)
    assert "broken.jpg: not a photo" in result.stderr
    assert "=empty.png: unfamiliar" in result.stdout
    empty, best, *_ = read_csv(tmp_path / "found.csv")
    assert (empty["file"], empty["class"], best["file"], best["class"]) == ("'=empty.png", "", "sub/large.jpg", "blast")
    box = np.array([[float(best[corner]) for corner in voc.CORNERS]])
    assert iou(box, truth.resized((128, 128), (4096, 2048)).xyxy).max() > 0.6
    assert images.read(tmp_path / "detections/sub/large.jpg.boxes.jpg").size == (1600, 800)


def test_activation_maps_light_up_the_lesions_of_their_own_class(model, tmp_path):
    pixels, truth = demo_leaves.leaf("blast", np.random.default_rng(77))
    detector = Detector.load(model)
    heats, inside = detector.activation_maps(pixels), np.zeros(pixels.shape[:2], bool)
    for x0, y0, x1, y1 in truth.xyxy.astype(int):
        inside[y0:y1, x0:x1] = True
    own = heats[blast := detector.header.classes.index("blast")]
    assert own[inside].mean() > 5 * own[~inside].mean()
    assert own.max() > 2 * np.delete(heats, blast, 0).max()

    files.write(tmp_path / "leaf.png", images.png(pixels))
    riceleaf("detect", "leaf.png", "--model", model, "--activation-maps", cwd=tmp_path)
    assert images.read(tmp_path / "detections/leaf.png.maps.jpg").size == (4 * 128, 128)


def test_label_proposes_and_a_persons_corrections_survive_a_rerun(model, tmp_path):
    demo_leaves.write(folder := tmp_path / "new", per_class=2, seed=9)
    shutil.move(folder / "blast/drawn_000.xml", kept := folder / "blast/drawn_000.XML")
    for path in folder.glob("*/*.xml"):
        path.unlink()
    riceleaf("label", folder, "--model", model)
    proposed = [photo for photo in dataset.load([folder]).photos if photo.proposal]
    assert len(proposed) == 5
    assert b"verified" not in proposed[0].label_file.read_bytes()
    for photo in proposed:
        assert set(re.findall("<name>(.*?)</name>", photo.label_file.read_text())) == {photo.path.parent.name}

    saved, retyped, verified, broken, _ = (photo.label_file for photo in proposed)
    saved.write_bytes(voc.dumps(proposed[0].path, (128, 128), as_boxes([("blast", 1, 2, 30, 40)])))
    retyped.write_text(retyped.read_text().replace("</xmin>", ".5</xmin>"))
    verified.write_text(verified.read_text().replace("<annotation>", '<annotation verified="yes">'))
    broken.write_text("<annotation>")
    before = {path: path.read_bytes() for path in (kept, saved, retyped, verified, broken)}
    riceleaf("label", folder, "--model", model, "--min-score", 0.999, "--skip-bad")
    assert {path: path.read_bytes() for path in folders.walk(folder) if path.suffix != ".png"} == before
