"""GANs stored in any format version still draw and train. See recipes/stored_samples.py."""

import shutil

import pytest
import torch
from helpers import STORED, versions

from gan_torch import checkpoint
from gan_torch.settings import Engine
from gan_torch.training import job
from gan_torch.training.trainer import Trainer
from riceleaf_tools.data import dataset, splits
from riceleaf_tools.vision import images

every_format = pytest.mark.parametrize("folder", versions("gan", checkpoint.FORMAT))
both_kinds = pytest.mark.parametrize("name", ["demo", "cpu"])


@every_format
@both_kinds
def test_a_generator_draws_what_it_drew(folder, name):
    header, generator = checkpoint.load_generator(folder / name)
    generator.cpu().synthesis.precision = None
    torch.manual_seed(0)
    drawn = generator(torch.arange(3), torch.ones(3), torch.zeros(header.settings.latent)).flatten(0, 1)
    assert abs(drawn.int().numpy() - images.read(folder / name / "drawn.png").pixels).max() <= 1
    assert checkpoint.load_photos(folder / name).classes == header.classes == ["blast", "blight", "brown_spot"]


@every_format
@both_kinds
def test_a_training_goes_on_from_its_checkpoint(folder, name, tmp_path):
    before = checkpoint.load(run := shutil.copytree(folder / name, tmp_path / "run")).header
    splits.assign(data := dataset.load([STORED / "leaves"]), [STORED / "split_1/split.csv"])
    after = job.train(data.photos, run, before.settings, kimg=before.kimg + 0.012)
    assert (after.step, after.curve[: len(before.curve)]) == (before.step + 2, before.curve)


@both_kinds
def test_the_loss_scales_of_format_1_go_to_the_same_phases_under_their_new_names(name, tmp_path):
    content = torch.load(STORED / "gan_1" / name / checkpoint.STATE, weights_only=True)
    scales = {"fool": 2.0, "even_paths": 4.0, "tell_apart": 8.0, "flatten": 16.0, "contest": 32.0}
    for phase, scale in scales.items():
        content["optimizers"][phase] = torch.GradScaler("cpu", scale).state_dict()
    torch.save(content, tmp_path / checkpoint.STATE)
    stored = checkpoint.load(tmp_path)
    trainer = Trainer(stored.header.settings, 3, engine=Engine("float16"))
    trainer.restore(stored.weights, stored.optimizers)
    expected = {"joint_main": 32} if name == "cpu" else {"g_main": 2, "g_path_length": 4, "d_main": 8, "d_r1": 16}
    assert {phase: scaler.get_scale() for phase, scaler in trainer.scalers.items()} == expected
