import functools
import itertools
import sys
from importlib.util import find_spec

import cv2
import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import texture
from no_torchvision import STAND_INS
from scipy import linalg

from gan_torch.devices import best_device
from gan_torch.metrics import distances, features
from gan_torch.networks import projected
from gan_torch.networks.dinov2 import Dinov2
from gan_torch.sampling.copies import Originals
from riceleaf_tools.util import hub
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import orient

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
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    with pytest.raises(UserError, match="--features random"):
        features.pretrained()


def test_near_copies_are_found_in_any_orientation_and_light_and_other_pictures_are_not():
    real = np.array([texture(seed, 64, 64) for seed in range(40)])
    originals = Originals(real)
    altered = [
        orient(cv2.GaussianBlur(pixels, (0, 0), 1.5), turn % 8) * 0.8 + (20, 0, 30) for turn, pixels in enumerate(real)
    ]
    samples = (np.array(altered) + rng.normal(0, 4, real.shape)).clip(0, 255).astype(np.uint8)
    for index, (sample, match) in enumerate(zip(samples, originals.nearest(samples), strict=True)):
        assert (match.index, match.is_copy) == (index, True)
        assert np.corrcoef(orient(sample, match.orientation)[..., 1].ravel(), real[index][..., 1].ravel())[0, 1] > 0.8
    assert not any(match.is_copy for match in originals.nearest(np.array([texture(s, 64, 64) for s in range(40, 140)])))


@pytest.fixture
def without_torchvision(monkeypatch):
    if not find_spec("torchvision"):
        for name, module in STAND_INS.items():
            monkeypatch.setitem(sys.modules, name, module)


def downloaded(name):
    try:
        return safetensors.torch.load_file(hub.weights(name, ""))
    except UserError as error:
        pytest.skip(str(error))


def test_dinov2_features_equal_timms(without_torchvision):
    timm, weights = pytest.importorskip("timm"), downloaded(features.DINOV2)
    names = {"attention.output.dense": "attn.proj", "layer_scale": "ls", "lambda1": "gamma", "encoder.layer": "blocks"}
    names |= {
        "embeddings.patch_embeddings.projection": "patch_embed.proj",
        "embeddings.position_embeddings": "pos_embed",
    }
    names |= {"embeddings.": "", "layernorm": "norm", "attention.attention.query": "attn.qkv"}
    theirs = {}
    for name, tensor in weights.items():
        if "query" in name:
            tensor = torch.cat([weights[name.replace("query", part)] for part in ("query", "key", "value")])
        theirs[functools.reduce(lambda text, pair: text.replace(*pair), names.items(), name)] = tensor
    model = timm.create_model("vit_small_patch14_dinov2", dynamic_img_size=True).eval()
    assert not model.load_state_dict(theirs, strict=False).missing_keys
    image = torch.from_numpy(texture(0, 518, 518)).permute(2, 0, 1)[None] / 255
    mean, spread = (
        torch.tensor(x)[:, None, None] for x in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    )
    with torch.no_grad():  # At its own size, where the two need not interpolate positions, which they do differently.
        torch.testing.assert_close(
            Dinov2(weights, 518)(2 * image - 1)[:, 0], model((image - mean) / spread), atol=2e-3, rtol=0
        )


def test_the_projected_discriminators_features_equal_timms(without_torchvision):
    timm, weights = pytest.importorskip("timm"), downloaded(projected.RESNET)
    model = timm.create_model("resnet18", features_only=True).eval()
    assert not model.load_state_dict(weights, strict=False).missing_keys
    image = torch.from_numpy(texture(0, 64, 64)).permute(2, 0, 1)[None] / 255
    mean, spread = (
        torch.tensor(x)[:, None, None] for x in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    )
    ours = projected.ResNet()(2 * image - 1, torch.float32)
    torch.testing.assert_close(ours, model((image - mean) / spread)[1 : 1 + len(ours)], atol=1e-3, rtol=1e-3)


def test_standard_fid_is_torch_fidelitys_own_from_a_file_of_weights(without_torchvision, tmp_path, monkeypatch):
    """With random weights: the real ones are not on a model hub."""
    fidelity = pytest.importorskip("torch_fidelity.feature_extractor_inceptionv3")
    with monkeypatch.context() as untrained:
        untrained.setattr(fidelity, "load_state_dict_from_url", lambda *_, **__: None)
        untrained.setattr(fidelity.FeatureExtractorInceptionV3, "load_state_dict", lambda *_, **__: None)
        network = fidelity.FeatureExtractorInceptionV3("theirs", ["2048"])
    for weight in (weight for weight in network.parameters() if weight.ndim == 4):
        torch.nn.init.kaiming_normal_(weight)
    torch.save(network.state_dict(), path := tmp_path / "weights.pth")
    pictures = [texture(seed, 40, 40) for seed in range(2)]
    [expected] = network(torch.from_numpy(np.array(pictures)).permute(0, 3, 1, 2))
    np.testing.assert_allclose(features.standard(path)(pictures), expected.numpy(), rtol=1e-2, atol=1e-3)
    assert not np.allclose(*expected)

    for content in ({"code": print}, {"other": torch.ones(1)}, [1]):
        torch.save(content, path)
        with pytest.raises(UserError, match=r"weights\.pth: damaged, or other weights"):
            features.standard(path)
    with pytest.raises(UserError, match=r"gone\.pth: No such file"):
        features.standard(tmp_path / "gone.pth")
