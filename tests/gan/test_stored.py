"""GANs stored in any format version still draw and train. See recipes/stored_samples.py."""

import shutil

import pytest
import torch
from helpers import STORED, versions

from gan_torch import checkpoint
from gan_torch.training import job
from riceleaf_tools.data import dataset, splits
from riceleaf_tools.vision import images

pytestmark = [
    pytest.mark.parametrize("folder", versions("gan", checkpoint.FORMAT)),
    pytest.mark.parametrize("name", ["demo", "cpu"]),
]


def test_a_generator_draws_what_it_drew(folder, name):
    header, generator = checkpoint.load_generator(folder / name)
    generator.cpu().synthesis.precision = None
    torch.manual_seed(0)
    drawn = generator(torch.arange(3), torch.ones(3), torch.zeros(header.settings.latent)).flatten(0, 1)
    assert abs(drawn.int().numpy() - images.read(folder / name / "drawn.png").pixels).max() <= 1
    assert checkpoint.load_photos(folder / name).classes == header.classes == ["blast", "blight", "brown_spot"]


def test_a_training_goes_on_from_its_checkpoint(folder, name, tmp_path):
    before = checkpoint.load(run := shutil.copytree(folder / name, tmp_path / "run")).header
    splits.assign(data := dataset.load([STORED / "leaves"]), [STORED / "split_1/split.csv"])
    after = job.train(data.photos, run, before.settings, kimg=before.kimg + 0.012)
    assert (after.step, after.curve[: len(before.curve)]) == (before.step + 2, before.curve)
