"""`import riceleaf`."""

import io
import re
import subprocess
import sys

import numpy as np
import pytest
import spots
from helpers import STORED, save, texture
from PIL import ExifTags, Image
from spots import BLUE, RED, picture

import riceleaf
from riceleaf_tools.data import records
from riceleaf_tools.formats import label_map
from riceleaf_tools.inference import familiarity
from riceleaf_tools.inference.familiarity import Familiarity
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import drawing, images

ILL = picture(128, 96, (RED, 20, 10, 60, 40))


def turned_for_storage(pixels):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels)).save(content := io.BytesIO(), "PNG", exif=exif)
    return Image.open(content)


FORMS = {
    "array": lambda _: ILL,
    "path": lambda folder: save(folder / "a.png", ILL),
    "text": lambda folder: str(save(folder / "a.png", ILL)),
    "bytes": lambda _: images.png(ILL),
    "open file": lambda _: io.BytesIO(images.png(ILL)),
    "PIL": lambda _: Image.fromarray(ILL).convert("P"),
    "PIL with EXIF": lambda _: turned_for_storage(ILL),
    "floats to 1": lambda _: ILL / 255,
    "floats to 255": lambda _: ILL.astype(np.float32),
    "integers": lambda _: ILL.astype(int),
    "16 bits": lambda _: ILL.astype(np.uint16) * 257,
    "RGBA": lambda _: np.dstack([ILL, np.full(ILL.shape[:2], 255, np.uint8)]),
    "view": lambda _: ILL[..., ::-1].copy()[..., ::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_photo_in_any_form_gives_the_same_result(tmp_path, form):
    result = spots.model()(FORMS[form](tmp_path))
    assert (result.answer, result.name, result.size) == ("diagnosed", "red", (128, 96))
    assert result.boxes.xyxy.round(3).tolist() == [[20, 10, 60, 40]]
    assert result.plot().getpixel((18, 30)) == drawing.colour(0)


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (ILL.transpose(2, 0, 1), r"not \[3, 96, 128\]"),
        (np.stack([ILL, ILL]), "as a list"),
        (ILL / 128 - 1, "must run from 0 to 1"),
        (ILL * np.nan, "must run from 0 to 1"),
        (ILL > 0, "must hold numbers"),
        (ILL[:0], r"not \[0, 128, 3\]"),
        (b"text", "not a photo"),
        ("nowhere.jpg", "nowhere.jpg"),
        (None, "not NoneType"),
    ],
    ids=range(9),
)
def test_what_is_no_photo_gets_a_clear_error(photo, message):
    with pytest.raises((UserError, TypeError, FileNotFoundError), match=message):
        spots.model()(photo)


def test_a_list_or_a_folder_gives_a_list_in_order(tmp_path):
    save(tmp_path / "b/1.png", picture(64, 64, (BLUE, 8, 8, 24, 24)))
    save(tmp_path / "a.png", ILL)
    model = spots.model()
    first, second = model(tmp_path)
    assert [(result.file, result.name) for result in (first, second)] == [("a.png", "red"), ("b/1.png", "blue")]
    assert [result.name for result in model([picture(9, 9), tmp_path, ILL])] == [None, "red", "blue", "red"]
    assert [result.name for result in model(tmp_path.glob("*.png"))] == ["red"]
    assert model([]) == []
    box = {"class": "red", "score": 0.9, "xmin": 20, "ymin": 10, "xmax": 60, "ymax": 40}
    assert first.box_rows() == [{"file": "a.png"} | box]
    assert list(first.row().values())[:3] == ["a.png", "diagnosed", "red"]
    assert images.decode(first._repr_jpeg_(), "shown").size == (128, 96)


def test_importing_loads_nothing_heavy_and_a_users_own_tools_does_no_harm(tmp_path):
    (tmp_path / "tools.py").write_text("MINE = 1")
    save(tmp_path / "noise.png", texture(0))
    script = (
        "import sys, riceleaf, tools; assert tools.MINE; assert not {'numpy', 'click', 'PIL'} & set(sys.modules);"
        "result = riceleaf.load()('noise.png'); print(result.answer, *result.size)"
    )
    said = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert re.fullmatch(r"(diagnosed|unsure|unfamiliar) 160 120\n", said.stdout), said.stderr


def test_checking_training_and_scoring_return_their_results(tmp_path):
    found = riceleaf.check(str(STORED / "leaves"), tmp_path / "check")
    assert (found.photos, found.faults) == (len(list(STORED.glob("leaves/*/*.png"))), [])
    assert (tmp_path / "check/check.html").exists()

    config = STORED / "detector_1/ssd_demo/template.config"
    training = riceleaf.train([STORED / "leaves"], tmp_path / "model", config=config, steps=2, seed=1)
    model = riceleaf.load(training)
    assert (training.steps, model.classes) == (2, sorted(found.classes))
    assert model(np.random.default_rng(0).random((96, 96, 3))).answer == "unfamiliar"
    report = riceleaf.evaluate(model, on="val")
    assert report.scores["mean"]["AP50"] == pytest.approx(training.scores["mAP50"], abs=1e-3)
    assert "unfamiliar" not in [answer.answer for answer in report.answers]

    with pytest.raises(TypeError, match="Did you mean skip_bad"):
        riceleaf.check(STORED / "leaves", skipbad=True)
    with pytest.raises(riceleaf.UserError, match="minutes must be a number above 0"):
        riceleaf.train(STORED / "leaves", tmp_path / "other", minutes=-1)


def test_a_released_model_still_answers():
    result = riceleaf.load(STORED / "export_1/model.onnx")(STORED / "leaves/blast/drawn_000.png")
    assert (result.answer, result.name) == ("diagnosed", "blast")


@pytest.mark.parametrize("count", [6, 40, 600])
def test_few_of_a_users_own_photos_are_unfamiliar_and_all_from_elsewhere_are(count):
    rng = np.random.default_rng(count)
    places = rng.normal(size=(3, 384))

    def photos(which, count):
        rows = places[rng.choice(which, count)] + rng.uniform(0.3, 0.7, (count, 1)) * rng.normal(size=(count, 384))
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    with_reshoots = np.repeat(photos([0, 1], count), 2, axis=0)
    known = Familiarity.from_json(Familiarity.of(with_reshoots, np.arange(2 * count) // 2).as_json())
    assert np.mean([known.knows(row) for row in photos([0, 1], 500)]) >= 0.97
    assert not any(known.knows(row) for row in photos([2], 100))


def test_a_users_model_calls_strange_photos_unfamiliar_and_keeps_their_boxes():
    folder = STORED / "detector_1/tfrecords"
    classes = label_map.read(folder / "label_map.pbtxt")
    training, validation = (records.read(folder / f"{split}.record", classes) for split in ("train", "val"))
    stored = familiarity.measure(training, validation)
    model = Model(spots.searcher(), is_familiar=familiarity.judge(stored))
    assert "unfamiliar" not in [model(example.read_pixels()).answer for example in validation]
    strange = np.random.default_rng(0).integers(0, 150, ILL.shape, np.uint8)
    strange[10:40, 20:60] = RED
    result = model(strange)
    assert (result.answer, result.confidence, result.as_json()["diagnosis"]) == ("unfamiliar", None, None)
    assert result.counts == {"red": 1}
    assert model.judge(strange, result.candidates) == result.diagnosis
    assert familiarity.judge(stored | {"diagnoser": "other weights"}) is None
