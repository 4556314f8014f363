"""The GAN of lesions that comes with riceleaf."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED, needs_shared, riceleaf

from gan_torch import checkpoint
from gan_torch.networks.generator import Generator
from gan_torch.sampling import streams
from gan_torch.settings import PRESETS, choose
from gan_torch.training.warm_start import INCLUDED, Start, included_if_fit
from riceleaf_tools import SHIPPED_WEIGHTS
from riceleaf_tools.data import dataset
from riceleaf_tools.vision import tissue


def test_the_shipped_weights_keep_to_their_sizes():
    assert INCLUDED.stat().st_size <= 4e6
    assert sum(path.stat().st_size for path in SHIPPED_WEIGHTS.iterdir()) <= 40e6


def test_it_draws_dark_brown_spots_and_pale_hispa_scars_on_leaves():
    start = Start.read(INCLUDED)
    generator = Generator(start.settings, len(start.classes)).requires_grad_(False)
    generator.load_state_dict(start.generator)
    lighter = {}
    for name in ("brown_spot", "hispa"):
        colours = tissue.lab(np.mean(streams.untruncated(generator, start.classes.index(name), 48), 0))
        middle, rim = colours[24:40, 24:40].mean((0, 1)), colours[:4].mean((0, 1))
        assert tissue.leafiness(rim) > tissue.leafiness(middle) + 10
        lighter[name] = middle[0] - rim[0]
    assert lighter["brown_spot"] < -3 < 3 < lighter["hispa"]


def test_a_run_starts_from_it_only_for_its_settings_and_a_class_that_it_knows(leaf_photos):
    assert included_if_fit(leaf_photos, PRESETS["lesions"]) == INCLUDED
    assert included_if_fit(leaf_photos, choose("lesions", 32)) is None
    assert included_if_fit(leaf_photos, PRESETS["cpu"]) is None
    rusts = {"blast": "rust", "blight": "smut", "brown_spot": "mildew"}
    renamed = [replace(photo, boxes=photo.boxes.renamed(rusts)) for photo in leaf_photos]
    assert included_if_fit(renamed, PRESETS["lesions"]) is None


@needs_shared
@pytest.mark.parametrize(("split", "start"), [("train", INCLUDED), ("val", None), ("test", None)])
def test_a_run_starts_afresh_if_it_holds_out_a_photo_that_it_saw(split, start, leaf_photos, tmp_path):
    (tmp_path / "seen.jpg").write_bytes((SHARED / "data/sources/hasan/blast/000.jpg").read_bytes())
    [seen] = dataset.load([tmp_path]).photos
    assert included_if_fit([*leaf_photos, replace(seen, split=split)], PRESETS["lesions"]) == start


def test_a_training_from_it_has_its_weights_and_remembers_its_photos(leaves, tmp_path):
    said = riceleaf("gan", "train", leaves, "--start-from", "included", "--kimg", 0.01, "--out", tmp_path).stderr
    assert "Starting from the included GAN" in said
    start, trained = Start.read(INCLUDED), checkpoint.load(tmp_path)
    assert trained.header.settings == PRESETS["lesions"]
    assert set(start.digests) < set(checkpoint.load_photos(tmp_path).digests)
    name = "synthesis.convs.1.weight"
    assert np.corrcoef(start.generator[name].ravel(), trained.generator[name].ravel())[0, 1] > 0.99
