"""A detector whose right answers are known: it boxes red and blue squares, as far as its input shows them."""

import json
from unittest import mock

import cv2
import numpy as np
from click.testing import CliRunner

from riceleaf import loading
from riceleaf.cli import cli
from riceleaf_tools.inference.diagnosis import NOT_RICE, Diagnosis
from riceleaf_tools.inference.model import Model
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.inference.settings import Frame, Selection

RED, BLUE, GREEN = (255, 0, 0), (0, 0, 255), (40, 140, 40)


def picture(width, height, *spots):
    """Each spot is (colour, xmin, ymin, xmax, ymax)."""
    pixels = np.full((height, width, 3), GREEN, np.uint8)
    for colour, x0, y0, x1, y1 in spots:
        pixels[y0:y1, x0:x1] = colour
    return pixels


def searcher(classes=("red", "blue")):
    """Red scores 0.9 and blue 0.6."""

    def predict(batch):
        boxes, scores, row = np.zeros((1, 512, 1, 4), np.float32), np.zeros((1, 512, 2), np.float32), 0
        for column, (channel, score) in enumerate([(0, 0.9), (2, 0.6)]):
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(
                (batch[0, ..., channel] > 160).view(np.uint8)
            )[2][1:257]:
                boxes[0, row], scores[0, row, column], row = (x, y, x + width, y + height), score, row + 1
        return boxes, scores

    header = Header("", list(classes), [], min_score=0.5, calibration=[0.0, 2.0, -1.0])
    return Predictor(header, Frame((128, 128), 128), Selection(0, 0.3, 99, 99), predict)


class Colours:
    """A classifier whose probabilities are the shares of the red and the blue pixels. Without green it is not rice."""

    classes = ("red", "blue", "healthy")
    trained_on = ()

    def __init__(self):
        self.calls = 0

    def diagnose(self, pixels):
        self.calls += 1
        areas = np.array([(pixels[..., 0] > 160).sum(), (pixels[..., 2] > 160).sum(), 1])
        has_green = (np.abs(pixels.astype(int) - GREEN).max(2) < 30).any()
        return Diagnosis.from_probabilities(self.classes, areas / areas.sum(), 0.7, "" if has_green else NOT_RICE)


def model(classes=("red", "blue"), classifier=None):
    return Model(searcher(classes), classifier)


def detect(*arguments, model=None, fails=False):
    """The command, in this process and with a model whose answers are known."""
    with mock.patch.object(loading, "load", return_value=model or Model(searcher())):
        said = CliRunner().invoke(cli, ["detect", *map(str, arguments)], catch_exceptions=False)
    assert bool(said.exit_code) == fails
    return said


def run(tmp_path, *arguments, model=None):
    detect(*arguments, "--out", tmp_path / "out", "--json", tmp_path / "found.json", model=model)
    return json.loads((tmp_path / "found.json").read_text())
