"""`adapt`, on a diagnoser that sees only colours, so that the right answers are known."""

import json
import shutil

import colour_diagnoser
import numpy as np
import pytest
from helpers import STORED, as_boxes, contents, read_csv, save, texture, versions
from helpers import riceleaf as command
from sklearn.metrics import confusion_matrix
from spots import BLUE, GREEN, RED

import riceleaf
from riceleaf.tasks import adaptation
from riceleaf_tools.adaptation import assessment, examples, fitting
from riceleaf_tools.data import fingerprints
from riceleaf_tools.inference import adapted, exported
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

YELLOW, WHITE, SOIL = (255, 255, 0), (255, 255, 255), (170, 90, 60)
SPOTS = {"Rice_Blast": RED, "tungro": BLUE, "yellows": YELLOW}
BOX = (30, 30, 60, 60)


def leaf(seed, colour, ground=GREEN):
    """The spot is in another place each time, so that no two are one scene."""
    pixels = (np.array(ground) + (texture(seed, 96, 96) - 128.0) / 5).clip(0, 255).astype(np.uint8)
    left, top = np.random.default_rng(seed).integers(5, 70, 2)
    pixels[top : top + 14, left : left + 14] = colour
    return pixels


def sort_into(folder, spots=SPOTS, count=6, first=0, ground=GREEN):
    for number, (name, colour) in enumerate(spots.items()):
        for index in range(count):
            save(folder / name / f"{index}.png", leaf(first + 100 * number + index, colour, ground))
    return folder


@pytest.fixture
def data(tmp_path):
    return sort_into(tmp_path / "photos")


@pytest.fixture
def adapt(tmp_path):
    base = colour_diagnoser.write(tmp_path / "base.onnx")
    return lambda data, model=base, out="model", **options: riceleaf.adapt(data, tmp_path / out, model=model, **options)


def notes(result):
    return {"/".join(row["file"].split("/")[-2:]): row["note"] for row in read_csv(result.model / "photos.csv")}


def test_it_learns_the_folders_and_gives_the_three_answers(adapt, data):
    before = contents(data)
    result = adapt(data)
    assert (result.classes, result.accuracy) == (list(SPOTS), 1)
    model = riceleaf.load(result)
    for name, colour in SPOTS.items():
        answer = model(leaf(999, colour))
        assert (answer.answer, answer.name) == ("diagnosed", name)
    answers = set()
    for blue in range(0, 256, 8):  # Somewhere between a red spot and a blue one.
        both = leaf(999, (255 - blue, 0, blue))
        answers.add(model(both).answer)
    assert answers == {"diagnosed", "unsure"}
    assert model(leaf(999, RED, SOIL)).diagnosis.reason == "not_rice"
    assert contents(data) == before


def test_rice_gets_the_included_boxes_under_the_users_names_and_another_crop_gets_none(adapt, data, tmp_path):
    model = riceleaf.load(adapt(data))
    included = exported.load(exported.SHIPPED).header.classes
    assert model.detector.header.classes == [
        name.replace("blast", "Rice_Blast") if name == "blast" else name for name in included
    ]
    model = riceleaf.load(adapt(sort_into(tmp_path / "beet", ground=SOIL), out="beet model"))
    assert model.detector is None
    assert model(leaf(999, BLUE, SOIL)).name == "tungro"
    assert model(leaf(999, BLUE)).diagnosis.reason == "unlike_training"


def test_the_report_names_the_mislabelled_photo_the_confusion_and_the_thin_class(adapt, tmp_path):
    data = sort_into(tmp_path / "photos", count=12)
    sort_into(data, {"<b>=white": WHITE}, count=3, first=500)
    save(data / "tungro/stray.png", leaf(777, RED))
    result = adapt(data)
    scores = json.loads((result.model / "scores.json").read_text())
    assert scores["mislabelled"] == [(data / "tungro/stray.png").as_posix()]
    assert scores["needs_more_photos"] == ["<b>=white"]
    rows = read_csv(result.model / "photos.csv")
    truth, guesses = ([row[key] for row in rows] for key in ("class", "guess"))
    assert scores["confusion"] == confusion_matrix(truth, guesses, labels=result.classes).tolist()
    assert scores["accuracy_interval"][0] < scores["accuracy"] == 39 / 40 < scores["accuracy_interval"][1]
    page = (result.model / "report.html").read_text()
    for text in (page, str(result)):
        assert "stray.png looks like Rice_Blast" in text
        assert "tungro for Rice_Blast (1)" in text
    assert "<b>=white" not in page


def test_every_photo_is_learnt_from_or_named(adapt, data):
    save(data / "loose.png", leaf(900, RED))
    save(data / "tungro/turned.png", np.rot90(images.read(data / "tungro/1.png").pixels).copy())
    shutil.copy(data / "tungro/2.png", data / "yellows/twice.png")
    save(data / "rare/only.png", leaf(901, WHITE))
    result = adapt(data)
    noted = {name: note for name, note in notes(result).items() if note}
    copy = "tungro/1.png" if "tungro/1.png" in noted else "tungro/turned.png"
    assert noted == {
        "photos/loose.png": f"left out: {assessment.NO_CLASS}",
        copy: f"left out: {assessment.COPY}",
        "tungro/2.png": f"left out: {assessment.CONFLICT}",
        "yellows/twice.png": f"left out: {assessment.CONFLICT}",
        "rare/only.png": f"not scored: {assessment.ONLY_SCENE}",
    }
    assert len(notes(result)) == 22
    assert result.assessment.scores["photos"] == 17


def test_photos_that_the_base_saw_are_learnt_from_but_not_scored(adapt, data, tmp_path):
    seen = [fingerprints.of_pixels(images.read(path).pixels[::-1].copy()) for path in data.glob("*/[01].png")]
    first = adapt(data, colour_diagnoser.write(tmp_path / "seen.onnx", seen))
    assert (len(first.assessment.photos), first.assessment.scores["photos"]) == (18, 12)
    again = adapt(data, first, "again")
    assert again.accuracy is None
    assert "not measured" in str(again)
    assert riceleaf.load(again)(leaf(999, YELLOW)).name == "yellows"
    later = riceleaf.load(adapt(sort_into(tmp_path / "later", first=1000), first, "later model"))
    assert set(later.trained_on) > set(riceleaf.load(first).trained_on)


def test_the_users_val_and_test_folders_are_not_learnt_from(adapt, tmp_path):
    for first, split in enumerate(["train", "valid", "test"]):
        sort_into(tmp_path / "set" / split, count=3, first=1000 * first)
    result = adapt(tmp_path / "set")
    assert {photo.folder_split for photo in result.assessment.photos} == {"train"}
    assert list(result.assessment.left_out.values()) == [assessment.HELD_OUT] * 18
    assert len(adapt(tmp_path / "set", resplit=True).assessment.photos) == 27


@pytest.mark.parametrize("box_class", ["Rice_Blast", "blast", "lesion"])
def test_folders_stay_classes_when_a_few_photos_have_boxes(box_class, adapt, data):
    save(data / "Rice_Blast/boxed.png", leaf(900, RED), [(box_class, *BOX)])
    result = adapt(data)
    assert [name.lower()[-5:] for name in result.classes] == ["blast", "ungro", "llows"]
    assert len(result.assessment.photos) == 19


def test_a_close_up_holds_all_the_boxes_and_little_else():
    pixels = np.zeros((200, 100, 3), np.uint8)
    pixels[0:10, 40:50] = pixels[50:60, 80:100] = 255
    close = examples.close_up(pixels, as_boxes([("a", 40, 0, 50, 10), ("a", 80, 50, 100, 60)]))
    assert (close.shape, close.sum()) == ((90, 75, 3), pixels.sum())


def made_up(inputs, copies=0):
    """With `copies` identical further views of each photo."""
    view_of = np.repeat(np.arange(len(inputs)), copies)
    return examples.Examples(inputs, inputs[view_of], view_of, inputs, np.zeros(len(inputs)), 0, inputs.shape[1] - 2)


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_cannot_be_learnt_score_as_chance_however_well_their_scenes_can(seed):
    rng = np.random.default_rng(seed)
    scenes = np.repeat(np.arange(100), 3)
    inputs = rng.normal(size=(100, 300))[scenes] + rng.normal(0, 0.05, (300, 300))
    base = adapted.Head.of_diagnoser(["x", "y"], 300)
    fitted = fitting.fit(made_up(inputs, 2), scenes % 2, scenes, ["a", "b"], base, np.ones(300, bool))
    assert np.mean(fitted.held_out.argmax(1) == scenes % 2) < 0.65
    assert np.mean(fitted.held_out.max(1)) < adaptation.MIN_CONFIDENCE


def test_what_the_base_knows_counts_for_the_classes_that_it_has():
    base = adapted.Head.of_diagnoser(["healthy", "blast", "tungro"], 5)
    prior = fitting.prior_head(base, ["LeafBlast", "new", "normal"])
    np.testing.assert_allclose(prior.logits(np.array([9, 9, -3, -1, 0])), [1, 0, -1])


def test_the_same_photos_under_other_names_give_the_same_model(adapt, data, tmp_path):
    first = adapt(data)
    for number, path in enumerate(sorted(data.glob("*/*.png"))):
        path.rename(path.with_stem(f"x{99 - number}"))
    second = adapt(data, out="second")
    assert (first.model / adapted.HEAD_FILE).read_bytes() == (second.model / adapted.HEAD_FILE).read_bytes()


def test_mistakes_get_a_message(adapt, data, tmp_path):
    with pytest.raises(UserError, match="no usable photo has a class"):
        adapt(data / "tungro")
    with pytest.raises(UserError, match="is among the photos"):
        adapt(data, out="photos/tungro")
    for detector in (STORED / "detector_1/ssd_demo", STORED / "export_1/model.onnx"):
        with pytest.raises(UserError, match="use `riceleaf train --start-from`"):
            adapt(data, detector)
    trained = shutil.copytree(STORED / "detector_1/ssd_demo", tmp_path / "trained")
    with pytest.raises(UserError, match="holds a trained detector"):
        adapt(data, out=trained)
    model = adapt(data).model
    shutil.copy(trained / "best.safetensors", model)
    with pytest.raises(UserError, match="holds two models"):
        riceleaf.load(model)
    (model / "best.safetensors").unlink()
    for name, said in ((adapted.BASE_FILE, "missing, damaged"), (adapted.HEAD_FILE, "damaged, or not made")):
        (model / name).write_bytes((model / name).read_bytes()[:-9])
        with pytest.raises(UserError, match=f"{name}: {said}"):
            riceleaf.load(model)


def test_from_folders_to_a_diagnosis_in_two_commands_on_the_included_model(tmp_path):
    sort_into(tmp_path / "photos", {"red": RED, "blue": BLUE}, count=3)
    save(tmp_path / "new.png", leaf(999, BLUE))
    assert "Learnt 2 classes from 6 photos" in command("adapt", "photos", "--out", "mine", cwd=tmp_path).stdout
    command("detect", "new.png", "--model", "mine", "--diagnoses", "said.csv", cwd=tmp_path)
    assert read_csv(tmp_path / "said.csv")[0]["class"] == "blue"


@pytest.mark.parametrize("folder", versions("adapted", adapted.FORMAT))
def test_stored_models_say_what_they_said(folder):
    results = riceleaf.load(folder)(STORED / "leaves")
    said = json.loads((folder / "found.json").read_text())
    assert [result.name for result in results] == [name for name, _ in said]
    assert [result.confidence for result in results] == pytest.approx([chance for _, chance in said], abs=1e-3)
