import itertools

import huggingface_hub
import numpy as np
import pytest
import torch
from helpers import texture
from scipy import linalg

from gan_torch import distances, features
from gan_torch.trainer import best_device
from tools.errors import UserError

rng = np.random.default_rng(0)


def test_fid_equals_the_textbook_formula():
    real, fake = rng.normal(size=(300, 12)) @ rng.normal(size=(12, 12)), rng.normal(1, 2, (200, 12))
    a, b = np.cov(real.T), np.cov(fake.T)
    expected = np.square(real.mean(0) - fake.mean(0)).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert distances.fid(real, fake) == pytest.approx(expected)


def test_fid_has_its_closed_form_with_fewer_images_than_features():
    real = rng.normal(size=(40, 2048))
    real -= real.mean(0)
    assert distances.fid(real, 3 * real + 0.5) == pytest.approx(2048 * 0.25 + (3 - 1) ** 2 * real.var(0, ddof=1).sum())
    assert distances.fid(real, real) == pytest.approx(0, abs=1e-6)


def test_kid_equals_its_definition():
    real, fake = rng.normal(size=(9, 5)), rng.normal(1, 1, (9, 5))

    def mean(pairs):
        return np.mean([(x @ y / 5 + 1) ** 3 for x, y in pairs])

    within = mean(itertools.permutations(real, 2)) + mean(itertools.permutations(fake, 2))
    assert distances.kid(real, fake) == pytest.approx(within - 2 * mean(itertools.product(real, fake)))


def test_kid_is_unbiased_on_small_sets():
    # For N(0, 1) against N(m, 1) in one dimension, (xy + 1)³ gives MMD² = 3m² + 3m⁴ + (m³ + 3m)².
    for m in (0.0, 0.5):
        estimates = [distances.kid(rng.normal(0, 1, (60, 1)), rng.normal(m, 1, (90, 1)), 5) for _ in range(300)]
        assert np.mean(estimates) == pytest.approx(3 * m**2 + 3 * m**4 + (m**3 + 3 * m) ** 2, abs=0.1 + m)


def test_a_dropped_mode_halves_recall_but_not_precision():
    real = rng.normal(size=(400, 2)) + np.repeat([[0, 0], [50, 0]], 200, axis=0)
    scores = distances.scores(real, rng.normal(size=(400, 2)))
    assert scores["precision"] > 0.93
    assert 0.45 < scores["recall"] <= 0.5


def test_random_features_tell_a_change_of_colour_from_another_sample():
    extract = features.random()
    real, again = (extract([texture(seed) for seed in range(first, first + 40)]) for first in (0, 40))
    darker = extract([texture(seed) // 2 for seed in range(40, 80)])
    assert distances.fid(real, darker) > 10 * distances.fid(real, again)


def test_inception_features_equal_torchvisions():
    try:
        network = features.pretrained().network
    except UserError as error:
        pytest.skip(str(error))
    ours = network(torch.sin(torch.arange(3 * 299 * 299) / 50).reshape(1, 3, 299, 299).to(best_device()))
    # From torchvision 0.29's Inception3 with the same weights: the means of eight runs of 256 features.
    theirs = [0.262411, 0.190734, 0.192650, 0.184526, 0.272694, 0.265423, 0.270361, 0.346277]
    assert ours.reshape(8, 256).mean(1).tolist() == pytest.approx(theirs, abs=1e-3)


def test_no_download_is_a_clear_error(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    with pytest.raises(UserError, match="--features random"):
        features.pretrained()
