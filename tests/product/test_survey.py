"""`riceleaf survey`, on drawn sheets whose right answers are known."""

import csv
import re
from datetime import date

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import contents
from PIL import ExifTags, Image
from sheets import ByColour, sheet

import riceleaf
from riceleaf import loading
from riceleaf.cli import cli
from riceleaf.tasks import survey_photos
from riceleaf_tools.inference.diagnosis import Diagnosis
from riceleaf_tools.inference.model import Model
from riceleaf_tools.severity.segmenter import Segmenter
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images


class ByBrown:
    """Unsure of a leaf that is a little brown. It can be made to fail after some photos."""

    classes = ("healthy", "brown_spot")
    trained_on = ()
    calls_left = 1000

    def diagnose(self, pixels):
        if not self.calls_left:
            raise KeyboardInterrupt
        self.calls_left -= 1
        brown = (pixels[..., 0] > pixels[..., 1].astype(int) + 20).mean() / 0.24
        chance = 0.1 if brown < 0.01 else 0.55 if brown < 0.08 else 0.9
        return Diagnosis.from_probabilities(self.classes, np.array([1 - chance, chance]), 0.7)


@pytest.fixture(autouse=True)
def classifier(monkeypatch):
    classifier = ByBrown()
    monkeypatch.setattr(loading, "load", lambda path: Model(None, classifier, path=path))
    monkeypatch.setattr(Segmenter, "load", ByColour)
    return classifier


@pytest.fixture
def trial(tmp_path):
    return tmp_path / "trial"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def shoot(folder, severities):
    for seed, (name, severity) in enumerate(severities.items()):
        files.write(folder / name, images.png(sheet(*np.atleast_1d(severity), seed=seed, ruled=True)))


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_the_command_writes_every_table_with_the_right_figures(trial, out):
    shoot(
        trial, {"P10/a.png": 0, "P10/b.png": 5, "P10/c.png": 20, "P10/d.png": 40, "P2/e.png": (10, 30), "P2/f.png": ()}
    )
    said = CliRunner().invoke(cli, ["survey", str(trial), "--out", str(out), "--pixels-per-mm", "4"])
    assert said.exit_code == 0, said.output
    assert "1 photo(s) have no severity" in said.output

    photos = table(out / "photos.csv")
    assert list(photos[0])[:5] == ["file", "plot", "answer", "class", "severity"]
    assert [float(row["severity"]) for row in photos[:5]] == pytest.approx([0, 5, 20, 40, 20], abs=0.5)
    assert [row["grade"] for row in photos] == ["", "", "6", "7", "6", ""]
    assert (photos[5]["file"], photos[5]["severity"], photos[5]["why_no_severity"][:9]) == ("P2/f.png", "", "No single")
    assert [float(row["severity"]) for row in table(out / "leaves.csv")[4:]] == pytest.approx([10, 30], abs=0.5)
    lesion = next(row for row in table(out / "lesions.csv") if row["file"] == "P10/d.png")
    sizes = [float(lesion[name]) for name in ("length_mm", "width_mm", "area_mm2")]
    assert sizes == pytest.approx([30, 24, 720], rel=0.03)

    second, tenth = table(out / "plots.csv")
    assert (second["plot"], second["leaves"], second["unmeasured"]) == ("P2", "2", "1")
    figures = [
        float(tenth[name]) for name in ("incidence", "incidence_min", "incidence_max", "symptomatic", "severity")
    ]
    assert figures == pytest.approx([200 / 3, 50, 75, 75, 16.25], abs=0.3)
    assert float(table(out / "diseases.csv")[1]["severity"]) == pytest.approx(30, abs=0.5)

    mask = np.array(Image.open(out / "masks/P10/d.png.png"))
    assert mask.shape == (300, 400)
    assert [mask[50, 200], mask[200, 200], mask[200, 350]] == [2, 1, 0]


def test_audpc_follows_uneven_dates_and_a_leaf_counts_once_on_each(trial, out):
    for day, severity in {"2026-03-01": 10, "2026-03-11": 30, "2026-03-15": 30}.items():
        shoot(trial / "A" / day, {"one.png": severity, "copy.png": 0, "other.png": severity + 20})
        Image.open(trial / "A" / day / "one.png").rotate(90, expand=True).save(trial / "A" / day / "copy.png")
    plots = riceleaf.survey(trial, out).plots
    assert [(row["date"].day, row["photos"], row["reshoots"]) for row in plots] == [(1, 2, 1), (11, 2, 1), (15, 2, 1)]
    assert [row["audpc"] for row in plots] == [None, pytest.approx(300, abs=4), pytest.approx(460, abs=5)]


def test_a_reshoot_is_found_but_like_leaves_on_one_ruled_sheet_stay_apart(trial, out):
    shoot(trial, dict.fromkeys(["a.png", "b.png", "c.png"], 20))
    turn = cv2.getRotationMatrix2D((200, 150), 17, 0.9)
    again = cv2.warpAffine(sheet(20, seed=1), turn, (400, 300), borderMode=cv2.BORDER_REPLICATE)
    files.write(trial / "d.jpg", images.jpeg((0.9 * again).astype(np.uint8), 85))
    photos = riceleaf.survey(trial, out).photos
    assert [{row["file"], row["same_leaf_as"]} for row in photos if row["same_leaf_as"]] == [{"b.png", "d.jpg"}]
    assert riceleaf.survey(trial, out, find_reshoots=False).plots[0]["photos"] == 4


def test_a_csv_names_plots_leaves_and_treatments_and_its_text_stays_text(trial, out, tmp_path):
    shoot(trial, {"a.png": 20, "b.png": 22, "c.png": 40})
    plot = "=<b>Lô $1$"
    rows = f"file,plot,date,leaf,variety,severity\na,{plot},30,x,IR64,1\nb,{plot},30,x,IR64,2\nc,{plot},40,x,IR64,3"
    files.write(tmp_path / "t.csv", rows)
    first, last = riceleaf.survey(str(trial), str(out), plots=str(tmp_path / "t.csv")).plots
    assert (first["photos"], first["variety"], last["your_severity"]) == (1, "IR64", "3")
    assert last["audpc"] == pytest.approx(305, abs=8)
    assert (out / "plots.csv").read_bytes().startswith(b"\xef\xbb\xbfplot,")
    assert table(out / "plots.csv")[0]["plot"] == f"'{plot}"
    assert "<b>Lô" not in (out / "survey.html").read_text(encoding="utf-8")


def test_cameras_date_photos_when_asked(trial, out):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:03:14 09:30:00"
    shoot(trial, {"b.png": 0})
    Image.fromarray(sheet(10, seed=5)).save(trial / "a.jpg", exif=exif)
    assert [row["date"] for row in riceleaf.survey(trial, out, camera_dates=True).photos] == [date(2026, 3, 14), None]


def test_a_model_without_a_healthy_class_gives_only_bounds(trial, out, classifier):
    classifier.classes = ("blast", "brown_spot")
    shoot(trial, {"a.png": 5, "b.png": 40})
    [plot] = riceleaf.survey(trial, out).plots
    assert (plot["incidence"], plot["incidence_min"], plot["incidence_max"]) == (None, 50, 100)


def test_the_page_shows_the_least_certain_mask_first(trial, out):
    shoot(trial, {"a.png": 20, "c #1.png": 30})
    vague = sheet(0, seed=9)
    vague[50:150, 140:260] = (100, 95, 40)
    files.write(trial / "b.png", images.png(vague))
    riceleaf.survey(trial, out)
    links = re.findall(r'<a href="(.*?)"', (out / "survey.html").read_text(encoding="utf-8"))
    assert links[0] == "overlays/b.png.jpg"
    assert "overlays/c%20%231.png.jpg" in links


def test_a_stopped_survey_goes_on_where_it_was(trial, out, tmp_path, classifier):
    shoot(trial, {f"{n}.png": 10 * n for n in range(5)})
    classifier.calls_left = 3
    with pytest.raises(KeyboardInterrupt):
        riceleaf.survey(trial, out)
    journal = out / survey_photos.JOURNAL
    journal.write_bytes(journal.read_bytes()[:-40])
    classifier.calls_left = 3
    assert riceleaf.survey(trial, out).reused == 2
    classifier.calls_left = 5
    riceleaf.survey(trial, tmp_path / "whole")
    assert contents(out) == contents(tmp_path / "whole")
    assert riceleaf.survey(trial, out).earlier is None


def test_changed_photos_and_models_are_measured_anew_and_earlier_results_are_kept(trial, out, tmp_path):
    shoot(trial, {"a.png": 10, "b.png": 20})
    riceleaf.survey(trial, out)
    before = (out / "photos.csv").read_bytes()
    shoot(trial, {"a.png": 50})
    again = riceleaf.survey(trial, out)
    assert (again.reused, round(again.photos[0]["severity"])) == (1, 50)
    assert (again.earlier / "photos.csv").read_bytes() == before
    (out / "plots.csv").write_text("my notes")
    assert (riceleaf.survey(trial, out).earlier / "plots.csv").read_text() == "my notes"
    files.write(tmp_path / "other.onnx", "other weights")
    assert riceleaf.survey(trial, out, model=tmp_path / "other.onnx").reused == 0


def test_a_bad_photo_is_named_and_the_rest_are_surveyed(trial, out):
    shoot(trial, {f"{'n' * 250}.png": 10})
    files.write(trial / "broken.jpg", b"\xff\xd8 nothing")
    said = CliRunner().invoke(cli, ["survey", str(trial), "--out", str(out)])
    assert isinstance(said.exception, UserError)
    assert "broken.jpg" in str(said.exception)
    assert len(table(out / "photos.csv")) == 1


def test_nothing_of_the_users_is_overwritten(trial, out):
    shoot(trial, {"a.png": 10})
    files.write(out / "plots.csv", "file,plot\na.png,1")
    for place, options, message in [
        (trial, {}, "among the photos"),
        (out, {}, "is not this command's own"),
        (out, {"plots": out / "plots.csv"}, "where one of the results goes"),
    ]:
        with pytest.raises(UserError, match=message):
            riceleaf.survey(trial, place, **options)
    assert [path.name for path in contents(out)] == ["plots.csv"]
