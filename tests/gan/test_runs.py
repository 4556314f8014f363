import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import read_csv, riceleaf, save, texture

from gan_torch import checkpoint, export, features, metrics, sampling, training
from gan_torch.settings import PRESETS, Settings
from gan_torch.trainer import Trainer
from tools import dataset, files, photos, sharpness, splits, voc
from tools.boxes import Boxes
from tools.errors import UserError
from tools.labels import Proposal

SMALL = Settings(size=16, channel_base=256, channel_max=24, latent=32, batch=8, learning_rate=0.01, ada_kimg=5)


@pytest.fixture(scope="module")
def run(leaf_photos, tmp_path_factory):
    training.train(leaf_photos, folder := tmp_path_factory.mktemp("gan"), SMALL, kimg=0.32)
    return folder


def test_the_gan_learns_each_classs_colour(tmp_path):
    colours = {"blue": (40, 60, 200), "red": (200, 50, 40)}
    for offset, (name, colour) in enumerate(colours.items()):
        for index in range(8):
            save(
                tmp_path / f"data/{name}/{index}.png",
                (texture(8 * offset + index, 32, 32) // 5 + colour).astype(np.uint8),
            )
    splits.assign(data := dataset.load([tmp_path / "data"]))
    training.train(data.photos, tmp_path / "run", replace(SMALL, size=8, r1_scale=0.02), kimg=5)
    _, generator = checkpoint.load_generator(tmp_path / "run")
    for label, colour in enumerate(colours.values()):
        mean = np.mean(sampling.untruncated(generator, label, 32), (0, 1, 2))
        assert np.abs(mean - 25 - colour).max() < 35, mean


def test_the_papers_256_px_gan_takes_a_step_with_both_regularisers():
    torch.manual_seed(0)
    trainer = Trainer(replace(PRESETS["paper"], batch=4), 4, torch.device("cpu"))
    before = {name: parameter.clone() for name, parameter in trainer.named_parameters()}
    trainer.step(0, torch.rand(4, 3, 256, 256) * 2 - 1, torch.arange(4))
    assert all(parameter.isfinite().all() for parameter in trainer.parameters())
    assert not [name for name, parameter in trainer.named_parameters() if torch.equal(parameter, before[name])]
    assert trainer.mean_path_length > 0


def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(run, leaf_photos, tmp_path):
    training.train(leaf_photos, tmp_path, SMALL, kimg=0.104)
    training.train(leaf_photos, tmp_path, SMALL, kimg=0.32)
    (_, *resumed), (_, *unbroken) = checkpoint.load(tmp_path), checkpoint.load(run)
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)


def test_only_training_photos_reach_the_gan(run, leaf_photos):
    assert set(checkpoint.load_photos(run).digests) == {p.digest for p in leaf_photos if p.split == "train"}


def test_other_data_or_settings_are_not_resumed(run, leaf_photos):
    with pytest.raises(UserError, match="other photos"):
        training.train([photo for photo in leaf_photos if photo.subject != "blast"], run, SMALL)
    with pytest.raises(UserError, match=r"another preset or size \(16 px\)"):
        training.train(leaf_photos, run, replace(SMALL, size=32))


def test_a_cut_checkpoint_is_named(run, tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes((run / "checkpoint.pt").read_bytes()[:9999])
    result = riceleaf("gan", "generate", tmp_path, "--out", tmp_path / "made", "--count", 1, fails=True)
    assert "checkpoint.pt: damaged" in result.stderr


def test_export_tops_up_each_class_with_images_that_pass(run, tmp_path):
    export.generate(run, tmp_path / "all", 90, threshold=0)
    rows = read_csv(tmp_path / "all/manifest.csv")
    threshold = min(np.median([float(row["variance"]) for row in rows[k : k + 30]]) for k in (0, 30, 60))
    yields = export.generate(run, out := tmp_path / "sharp", 31, threshold)
    assert [len(list((out / got.name).glob("*.png"))) for got in yields] == [11, 10, 10]
    assert sum(got.tried for got in yields) > 31
    rows = read_csv(out / "manifest.csv")
    assert {row["truncation"] for row in rows} == {"0.25", "0.5", "0.75", "1.0"}
    for row in (row for row in rows if row["kept"] == "1"):
        assert sharpness.variance(photos.read(out / row["file"]).pixels) > threshold
    read_back = dataset.load([out]).photos
    assert len(read_back) == 31
    assert all(photo.generator and photo.subject == photo.path.parent.name for photo in read_back)


def test_a_class_that_yields_nothing_ends_with_a_message(run, tmp_path):
    result = riceleaf("gan", "generate", run, "--out", tmp_path, "--count", 3, "--threshold", 1e9, fails=True)
    assert "blast: only 0 of the 1 wanted passed in 200 tries" in result.stderr


def test_a_new_export_keeps_what_a_person_labelled(run, tmp_path):
    export.generate(run, tmp_path, 6, threshold=0)
    corrected, proposed = sorted(tmp_path.glob("blast/*.png"))
    boxes = Boxes.of([[1, 1, 9, 9]], ["blast"])
    files.write(corrected.with_suffix(".xml"), voc.dumps(corrected, (16, 16), boxes))
    files.write(proposed.with_suffix(".xml"), voc.dumps(proposed, (16, 16), boxes, Proposal(0.1, True, "")))
    own = save(tmp_path / "blast/1_0123456789.png", texture(0))
    export.generate(run, tmp_path, 6, threshold=0, seed=1)
    assert [path.exists() for path in (corrected, own, proposed)] == [True, True, False]
    assert list(tmp_path.glob("*/*.xml")) == [corrected.with_suffix(".xml")]


def test_metrics_per_class_see_that_training_helps(run, leaf_photos, tmp_path):
    early = metrics.measure(run, features.random())["rows"]
    assert [row["class"] for row in early] == ["blast", "blight", "brown_spot", "all classes"]
    training.train(leaf_photos, longer := shutil.copytree(run, tmp_path / "run"), SMALL, kimg=3)
    assert metrics.measure(longer, features.random())["rows"][-1]["fid"] < early[-1]["fid"] / 2


def test_a_folder_without_classes_trains_from_the_command_line(tmp_path):
    for index in range(5):
        save(tmp_path / f"data/{index}.jpg", texture(index))
    riceleaf("gan", "train", tmp_path / "data", "--out", tmp_path / "run", "--size", 16, "--kimg", 0.05)
    riceleaf("gan", "generate", tmp_path / "run", "--out", tmp_path / "made", "--count", 3, "--threshold", 0)
    assert [photos.read(path).size for path in tmp_path.glob("made/all/*.png")] == [(16, 16)] * 3
    assert (tmp_path / "run/samples.png").exists()
    assert "weight-free" in riceleaf("gan", "metrics", tmp_path / "run", "--features", "random").stdout
