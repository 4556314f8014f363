"""What a run's report advises, and how its tables fare on a phone."""

import shutil

import pytest

from riceleaf.pipeline import advice, workflow
from riceleaf.reports import pages
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.util import files


def test_the_worst_class_is_named_with_its_figures_and_so_is_an_untested_one():
    classes = {
        "blast": {"AP50": 0.8, "photos": 10, "diagnosis": 1.0},
        "blight": {"AP50": 0.31, "photos": 8, "diagnosis": 0.625},
        "hispa": {"AP50": None, "photos": 0, "diagnosis": None},
    }
    said = advice.on_worst_class(classes, {"blast": 50, "blight": 12})
    assert said.action == "Label more photos of blight"
    assert all(words in said.reason for words in ("0.31", "5 of its 8", "12 training", "No test photo shows hispa"))


def test_each_class_without_a_synthetic_image_is_named_with_the_cause():
    yields = [{"name": "a", "kept": 5}, {"name": "b", "kept": 0}, {"name": "c", "kept": 5}]
    assert advice.on_synthetic(["a"], {"a": 5}, yields) is None
    reason = advice.on_synthetic("abcde", {"a": 5}, yields).reason
    assert reason.startswith("No synthetic image of b was trained on: the filter kept none")
    assert "of c was trained on: nothing that the GAN drew could be given boxes" in reason
    assert "of d, e was trained on: the GAN leaves out lesions" in reason


def test_trainings_that_were_far_too_short_are_named():
    assert advice.on_training(Header("", [], [], step=4000)) is None
    assert "only 30 steps" in advice.on_training(Header("", [], [], step=30, too_short=True)).reason
    assert "only 2.0 of the 100 thousand" in advice.on_gan([{"finding": "undecided"}], 2, "cpu").reason
    assert "thousand" not in advice.on_gan([{"finding": "undecided"}], 50, "cpu").reason


def test_a_persons_labels_of_synthetic_images_are_noticed_in_any_format(tmp_path):
    for ours in ("manifest.csv", "blast/1.png", ".provenance/a.json", "earlier/1/a.json"):
        files.write(tmp_path / "synthetic" / ours, "ours")
    seen = {workflow.corrections(tmp_path), files.digest([])}
    assert len(seen) == 1
    for theirs in ("annotations.json", "Annotations/1.xml", "blast/1.txt"):
        files.write(tmp_path / "synthetic" / theirs, theirs)
        seen.add(workflow.corrections(tmp_path))
    assert len(seen) == 4


def test_every_cell_of_a_wide_table_is_on_a_phones_screen_and_stays_text():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    source = """{% extends "base.html" %}{% from "macros.html" import table %}
    {% block body %}{{ table(columns, [cells]) }}{% endblock %}"""
    columns = [f'test "mAP" {number}' for number in range(9)]
    cells = ["<b>ssd_resnet18_standard</b>", *["0.123"] * 8]
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 360, "height": 700})
        page.set_content(pages.environment().from_string(source).render(columns=columns, cells=cells))
        shown = page.locator("td").evaluate_all(
            "cells => cells.map(c => [c.textContent, c.dataset.label, c.getBoundingClientRect().right <= 360])"
        )
    assert shown == [[cell, column, True] for cell, column in zip(cells, columns, strict=True)]
