"""Measuring leaves, grading them, and the statistics of plots."""

from datetime import date
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sheets import BROWN, GREEN, PAPER, ByColour, sheet, spotted_leaf
from statsmodels.stats import proportion, weightstats

from riceleaf_tools.severity import dates, grades, measuring, overlay, statistics, trial
from riceleaf_tools.severity.segmenter import Segmenter
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images


@settings(max_examples=10)
@given(st.lists(st.integers(0, 100), min_size=1, max_size=5), st.sampled_from([(400, 300), (333, 777), (1500, 1100)]))
def test_each_leaf_of_a_sheet_is_measured_apart_and_in_order(severities, size):
    found = measuring.measure(ByColour(), sheet(*severities, size=size))
    assert [leaf.severity for leaf in found.leaves] == pytest.approx(severities, abs=1)
    assert found.severity == pytest.approx(np.mean(severities), abs=1.5)
    assert sum(leaf.area for leaf in found.leaves) == pytest.approx(0.24 * np.prod(size), rel=0.05)


def test_a_photo_pools_its_leaves_by_area():
    pixels = np.full((300, 400, 3), PAPER, np.uint8)
    pixels[50:250, 40:70] = BROWN
    pixels[50:250, 200:290] = GREEN
    assert measuring.measure(ByColour(), pixels).severity == pytest.approx(25, abs=0.7)


def test_small_lesions_on_a_narrow_leaf_are_found_and_sized_in_the_whole_photos_pixels():
    pixels = np.full((1500, 2000, 3), PAPER, np.uint8)
    pixels[700:760, 100:1900] = GREEN
    for x in range(200, 1800, 100):
        pixels[727:733, x : x + 6] = BROWN
    cv2.ellipse(pixels, ((1050, 730), (48, 20), 30), BROWN, cv2.FILLED)
    [leaf] = measuring.measure(ByColour(), pixels, size=(4000, 3000)).leaves
    assert len(leaf.lesions) == 17
    assert leaf.lesions[0, :2] == pytest.approx((2101, 1461), abs=3)
    assert leaf.lesions[0, 2:] == pytest.approx((np.pi * 49 * 21, 98, 42), rel=0.07)
    assert leaf.area == pytest.approx(3600 * 120, rel=0.03)


def test_a_lesions_paper_white_centre_is_leaf_and_a_scrap_is_not():
    probabilities = np.zeros((100, 100, 2), np.float32)
    probabilities[10:90, 10:60, 0] = 1
    probabilities[40:50, 30:40] = (0, 1)
    probabilities[5:10, 80:85] = 1
    [leaf] = measuring.from_probabilities(probabilities, (100, 100)).leaves
    assert (leaf.area, leaf.severity) == (4000, 2.5)


def test_doubt_lowers_the_certainty_and_then_withholds_the_severity():
    probabilities = np.zeros((100, 100, 2), np.float32)
    assert measuring.from_probabilities(probabilities, (100, 100)).reason == measuring.NO_LEAF
    probabilities[:, :30, 0] = 1
    assert measuring.from_probabilities(probabilities, (100, 100)).certainty == 1
    probabilities[:20, :, 1] = 0.4
    assert measuring.from_probabilities(probabilities, (100, 100)).certainty < 0.5
    probabilities[:, 30:, 0] = 0.4
    found = measuring.from_probabilities(probabilities, (100, 100))
    assert (found.severity, found.reason) == (None, measuring.UNCLEAR_LEAF)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9000), (5000, 2)])
def test_photos_of_any_shape_get_an_answer(shape):
    pixels = np.full((*shape, 3), GREEN, np.uint8)
    found = measuring.measure(ByColour(), pixels)
    assert found.severity == 0
    assert max(overlay.draw(pixels, found).shape) <= overlay.SIDE


@pytest.mark.parametrize("spots", [0, 6])
def test_the_included_segmenter_measures_a_drawn_leaf_however_it_is_saved(spots):
    pixels, truth = spotted_leaf(spots)
    found = measuring.measure(Segmenter.load(), pixels)
    assert (len(found.leaves), found.lesion_count) == (1, spots)
    assert found.severity == pytest.approx(truth, rel=0.25, abs=0.2)
    for changed in (
        np.rot90(pixels),
        images.resize(pixels, 960, 720),
        images.decode(images.jpeg(pixels, 60), "").pixels,
    ):
        assert measuring.measure(Segmenter.load(), changed).severity == pytest.approx(found.severity, abs=1)


def test_the_included_segmenter_finds_no_leaf_on_bare_paper():
    assert measuring.measure(Segmenter.load(), sheet()).reason == measuring.NO_LEAF


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bacterial_blight", {0.9: None, 1: 1, 5.4: 1, 5.5: 3, 12: 3, 13: 5, 25: 5, 26: 7, 50: 7, 51: 9, 100: 9}),
        ("BrownSpot", {0: None, 0.9: 1, 1: 2, 3: 2, 4: 3, 6: 4, 11: 5, 16: 6, 26: 7, 51: 8, 76: 9}),
        ("Rice_Blast", {3: None, 4: 5, 10: 5, 11: 6, 26: 7, 51: 8, 75: 8, 76: 9}),
        ("leaf_scald", {0.5: 1, 1: 3, 6: 5, 26: 7, 51: 9}),
        ("tungro", {30: None}),
        ("narrow_brown_spot", {30: None}),
        ("sheath_blight", {30: None}),
    ],
)
def test_grades(name, expected):
    assert {severity: grades.grade(name, severity) for severity in expected} == expected


@given(st.integers(0, 50), st.integers(1, 50))
def test_incidence_has_wilsons_interval(count, others):
    expected = proportion.proportion_confint(count, count + others, method="wilson")
    assert statistics.proportion(count, count + others)[1:] == pytest.approx(100 * np.array(expected), abs=1e-9)


@given(st.lists(st.integers(0, 100), min_size=2, max_size=20))
def test_mean_severity_has_students_interval(values):
    expected = np.clip(weightstats.DescrStatsW(values).tconfint_mean(), 0, 100)
    assert statistics.mean_percentage(values)[1:] == pytest.approx(expected, abs=1e-6)


def test_concordance_falls_with_a_shift_that_correlation_ignores():
    values = np.array([-1.0, 1.0])
    assert statistics.concordance(values, values) == 1
    assert statistics.concordance(values, values + 1) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("name", "plot", "day"),
    [
        ("a.jpg", "trial", None),
        ("block 1/P2/a.jpg", "block 1/P2", None),
        ("P2/2026-03-14/a.jpg", "P2", date(2026, 3, 14)),
        ("20260314/P2/a.jpg", "P2", date(2026, 3, 14)),
        ("P2_2026_03_14/a.jpg", "P2", date(2026, 3, 14)),
        ("20269999/a.jpg", "20269999", None),
    ],
)
def test_folders_give_plots_and_dates(name, plot, day):
    assert trial.by_folders(Path("trial"), name) == trial.Placement(plot, day)


@pytest.mark.parametrize(
    "cells",
    [
        ("2026-03-04", "2026-03-14T09:30:00Z"),
        ("04/03/2026", "14/03/2026"),
        ("3/4/26", "3/14/26 9:30 AM"),
        ("4-Mar-26", "March 14, 2026"),
        ("20260304", "14.03.2026"),
    ],
)
def test_dates_as_people_write_them(cells):
    assert list(dates.of_column(Path("t.csv"), dict(enumerate(cells))).values()) == [date(2026, 3, d) for d in (4, 14)]


def placed(tmp_path, text, **options):
    (path := tmp_path / "t.csv").write_text(text, encoding="utf-8")
    placements = {name: trial.by_folders(tmp_path, name) for name in ("x/a.jpg", "y/a.jpg", "y/Đạo.jpg")}
    return trial.with_sheet(placements, path, **options)


def test_the_users_csv_overrules_the_folders(tmp_path):
    text = "File;Plot;Date;Pixels_per_mm;Variety\nC:\\trial\\x\\A.JPG;007;03/04/2026;11,8;IR64\nđạo;;NA;;\n"
    found = placed(tmp_path, text, date_order="day-first")
    assert found["x/a.jpg"] == trial.Placement("007", date(2026, 4, 3), "", 11.8, {"variety": "IR64"}, True)
    assert (found["y/Đạo.jpg"].plot, found["y/Đạo.jpg"].is_listed, found["y/a.jpg"].is_listed) == ("y", True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,plot\na.jpg,1", "line 2: a.jpg could be x/a.jpg or y/a.jpg"),
        ("file,plot\nx/b.jpg,1", "line 2: x/b.jpg is not one of the photos"),
        ("file,plot\nx/a.jpg,1\nx/a.jpg,2", "line 3: x/a.jpg has an earlier row"),
        ("file,Plot ID\nx/a.jpg,1", "Name it plot"),
        ("file,plot\n", "has no rows"),
        ("file,date\nx/a.jpg,03/04/2026", "line 2: '03/04/2026' could be either"),
        ("file,date\nx/a.jpg,13/04/2026\ny/a.jpg,04/13/2026", "line 3: '04/13/2026' is not a date"),
        ("file,date\nx/a.jpg,30\ny/a.jpg,2026-03-14", "the same kind"),
        ("file,pixels_per_mm\nx/a.jpg,0", "line 2: pixels_per_mm must be"),
    ],
)
def test_a_csv_that_could_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        placed(tmp_path, text)
