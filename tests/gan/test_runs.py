import os
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import read_csv, riceleaf, save, texture

from gan_torch import checkpoint
from gan_torch.metrics import features, quality
from gan_torch.photos import Batches, RealPhotos
from gan_torch.sampling import export, streams
from gan_torch.settings import PRESETS, Filter, Settings
from gan_torch.training import job as training
from gan_torch.training import losses, monitor, snapshots
from riceleaf_tools.data import dataset, fingerprints, splits
from riceleaf_tools.formats import voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images, sharpness
from riceleaf_tools.vision.boxes import Boxes, orient

SMALL = Settings(
    size=16, channel_base=256, channel_max=24, latent=32, batch=8, learning_rate=0.01, ada_kimg=5, judge="random"
)


@pytest.fixture(scope="module")
def run(leaf_photos, tmp_path_factory):
    training.train(leaf_photos, folder := tmp_path_factory.mktemp("gan"), SMALL, kimg=0.32)
    return folder


@pytest.mark.parametrize(
    ("settings", "kimg"),
    [(replace(SMALL, size=8, r1_scale=0.02), 5), (replace(PRESETS["cpu"], size=8, batch=4, judge="random"), 1.2)],
    ids=["on pixels", "projected"],
)
def test_the_gan_learns_each_classs_colour(tmp_path, settings, kimg):
    colours = {"blue": (40, 60, 200), "red": (200, 50, 40)}
    for offset, (name, colour) in enumerate(colours.items()):
        for index in range(8):
            save(
                tmp_path / f"data/{name}/{index}.png",
                (texture(8 * offset + index, 32, 32) // 5 + colour).astype(np.uint8),
            )
    splits.assign(data := dataset.load([tmp_path / "data"]))
    training.train(data.photos, tmp_path / "run", settings, kimg)
    _, generator = checkpoint.load_generator(tmp_path / "run")
    for label, colour in enumerate(colours.values()):
        mean = np.mean(streams.untruncated(generator, label, 32), (0, 1, 2))
        assert np.abs(mean - 25 - colour).max() < 35, mean


def test_a_longer_run_goes_on_from_a_shorter_one_bit_for_bit(run, leaf_photos, tmp_path):
    training.train(leaf_photos, tmp_path, SMALL, kimg=0.104)
    training.train(leaf_photos, tmp_path, SMALL, kimg=0.32)
    assert_same_state(tmp_path, run)


def assert_same_state(*runs):
    a, b = map(checkpoint.load, runs)
    torch.testing.assert_close([a.weights, a.optimizers, a.best], [b.weights, b.optimizers, b.best], atol=0, rtol=0)


def test_a_killed_run_equals_an_unbroken_one_bit_for_bit(leaves, tmp_path):
    arguments = ["gan", "train", leaves, "--preset", "demo", "--size", 8, "--kimg", 2.1, "--out"]
    with subprocess.Popen([sys.executable, "-m", "riceleaf", *map(str, arguments), tmp_path / "killed"]) as job:
        while job.poll() is None and not (tmp_path / "killed" / checkpoint.STATE).exists():
            time.sleep(0.01)
        job.kill()
    assert 0 < checkpoint.load(tmp_path / "killed").header.kimg < 2
    for name in ("killed", "unbroken"):
        riceleaf(*arguments, tmp_path / name)
    assert checkpoint.load(tmp_path / "killed").best
    assert_same_state(tmp_path / "killed", tmp_path / "unbroken")


def test_two_torchrun_ranks_equal_one_process_that_takes_the_batch_in_two_parts(leaves, tmp_path):
    """Each rank computes half of every gradient from its own weights, so these would differ had the ranks parted."""
    arguments = ["gan", "train", leaves, "--preset", "demo", "--size", 8, "--kimg", 0.3, "--out"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        launch = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    both = riceleaf(
        *launch, "-m", "riceleaf", *arguments, tmp_path / "two", module="torch.distributed.run", env=one_thread
    )
    assert both.stderr.count("has trained for 0.3 kimg") == 1
    riceleaf(*arguments, tmp_path / "one", "--part", 8, env=one_thread)
    assert_same_state(tmp_path / "two", tmp_path / "one")


def test_the_best_snapshot_is_the_one_that_generates(leaf_photos, tmp_path, monkeypatch):
    scores, seen = iter([3.0, 1.0] + [2.0] * 8), []

    def judge(_, generator):
        seen.append(checkpoint.on_cpu(generator.state_dict()))
        return next(scores)

    monkeypatch.setattr(snapshots.Scorer, "__call__", judge)
    monkeypatch.setattr(monitor, "SCORING_KIMG", 0.01)
    training.train(leaf_photos, tmp_path, SMALL, kimg=0.16)
    header, generator = checkpoint.load_generator(tmp_path)
    assert (len(seen), header.best["kimg"]) == (10, 0.032)
    torch.testing.assert_close(generator.cpu().state_dict(), seen[1], atol=0, rtol=0)


def test_a_run_that_has_not_learnt_its_classes_does_not_generate(leaf_photos, tmp_path, monkeypatch):
    def stop(*arguments):
        save_state(*arguments)
        raise KeyboardInterrupt

    save_state = checkpoint.save
    monkeypatch.setattr(checkpoint, "save", stop)
    with pytest.raises(KeyboardInterrupt):
        training.train(leaf_photos, tmp_path, replace(SMALL, gradual_classes=True), kimg=0.16)
    with pytest.raises(UserError, match="before it had learnt the classes"):
        checkpoint.load_generator(tmp_path)


def test_a_warm_start_draws_a_known_class_as_its_source_did(run, leaf_photos, tmp_path):
    names = {"blast": "tungro", "blight": None, "brown_spot": "Brown Spot"}
    others = [replace(photo, image_class=names[photo.image_class]) for photo in leaf_photos if names[photo.image_class]]
    training.train(others, tmp_path, replace(SMALL, learning_rate=0), kimg=0.008, start_from=run)
    (_, old), (header, new) = checkpoint.load_generator(run), checkpoint.load_generator(tmp_path)
    assert header.classes == ["Brown Spot", "tungro"]
    z = torch.randn(4, 32).to(old.device)
    w = [g.mapping(z, torch.full([4], label).to(z.device)) for g, label in ((old, 2), (new, 0), (new, 1))]
    torch.testing.assert_close(w[0], w[1], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(w[1], w[2], atol=1e-2)
    torch.testing.assert_close(old.synthesis.state_dict(), new.synthesis.state_dict())
    assert set(checkpoint.load_photos(tmp_path).digests) == set(checkpoint.load_photos(run).digests)


def test_a_warm_start_that_would_leak_or_does_not_fit_is_refused(run, leaf_photos, tmp_path):
    first = next(photo for photo in leaf_photos if photo.split == "train")
    moved = [replace(photo, split="test") if photo is first else photo for photo in leaf_photos]
    with pytest.raises(UserError, match=r"1 photo\(s\) now held out"):
        training.train(moved, tmp_path, SMALL, kimg=0.008, start_from=run)
    for other in (replace(SMALL, size=32), replace(SMALL, size=8), replace(SMALL, latent=16)):
        with pytest.raises(UserError, match="other shapes"):
            training.train(leaf_photos, tmp_path, other, kimg=0.008, start_from=run)


def test_batches_show_each_distinct_photo_equally_in_eight_orientations():
    pixels = np.array([texture(0, 8, 8)] * 5 + [texture(1, 8, 8)])
    real = RealPhotos(pixels, np.zeros(6, int), np.array([0] * 5 + [1]), ["all"], [])
    batches = Batches(real, replace(SMALL, orientations=8, distinct=True), seed=0)
    shown = Counter(picture.numpy().tobytes() for step in range(400) for picture in batches[step][0])
    assert shown.keys() == {orient(picture, turn).tobytes() for picture in pixels[4:] for turn in range(8)}
    assert 150 < min(shown.values()) <= max(shown.values()) < 250


def test_export_drops_samples_that_are_training_photos(run, tmp_path):
    export.generate(run, tmp_path / "first", 12, Filter(0, truncations=(1.0,)))
    made = [images.read(path).pixels for path in sorted(tmp_path.glob("first/blast/*.png"))]
    real = checkpoint.load_photos(copied := shutil.copytree(run, tmp_path / "run"))
    real.pixels[real.originals[0]] = orient(made[0], 5)  # As if the GAN had learnt it by heart.
    checkpoint.save_photos(copied, real)
    for keep in (False, True):
        yields = export.generate(copied, tmp_path / "again", 12, Filter(0, keep, (1.0,)))
        again = [images.read(path).pixels for path in tmp_path.glob("again/blast/*.png")]
        assert yields[0].copies > 0
        assert any(np.array_equal(pixels, made[0]) for pixels in again) == keep


def test_lesions_go_from_the_gan_into_labelled_photos(leaves, leaf_photos, tmp_path):
    settings = replace(SMALL, lesions=True, simultaneous=True, path_length_every=0, r1_scale=0.02)
    training.train(leaf_photos, tmp_path / "run", settings, kimg=4)
    export.generate(tmp_path / "run", tmp_path / "lesions", 60, Filter(0))
    riceleaf("blend", leaves, "--lesions", tmp_path / "lesions", "--out", tmp_path / "blended", "--count", 6)
    splits.assign(both := dataset.load([leaves, tmp_path / "blended"]))
    assert [photo.split for photo in both.labelled if photo.generator] == ["train"] * 6
    said = riceleaf(
        "blend",
        leaves,
        "--lesions",
        tmp_path / "lesions",
        "--out",
        tmp_path / "x",
        "--count",
        6,
        "--seed",
        1,
        fails=True,
    )
    assert "now held out" in said.stderr


def test_only_training_photos_reach_the_gan(run, leaf_photos):
    assert checkpoint.load_photos(run).digests == fingerprints.identities(p for p in leaf_photos if p.split == "train")


def test_other_data_or_settings_are_not_resumed(run, leaf_photos):
    with pytest.raises(UserError, match="other photos"):
        training.train([photo for photo in leaf_photos if photo.image_class != "blast"], run, SMALL)
    with pytest.raises(UserError, match=r"another preset or size \(16 px\)"):
        training.train(leaf_photos, run, replace(SMALL, size=32))


def test_a_sheet_that_the_user_drew_on_is_not_replaced(run, leaf_photos, tmp_path):
    sheet = save(shutil.copytree(run, tmp_path / "run") / "samples.png", texture(0))
    drawn_on = sheet.read_bytes()
    with pytest.raises(UserError, match=r"samples\.png: has changed since"):
        training.train(leaf_photos, sheet.parent, SMALL, kimg=0.4)
    assert sheet.read_bytes() == drawn_on


def test_photos_without_a_class_are_named_and_so_is_the_device(leaf_photos, tmp_path, capsys):
    first = next(photo for photo in leaf_photos if photo.split == "train")
    bare = dataset.Photo(first.path, first.root, first.size, first.digest, None, split="train")
    training.train([bare if photo is first else photo for photo in leaf_photos], tmp_path, SMALL, kimg=0.008)
    said = capsys.readouterr().err
    assert f"leaves out 1 training photos that have no class, such as {first.path}" in said
    assert "The GAN trains on the " in said


def test_a_gan_whose_loss_is_not_finite_stops_and_keeps_its_last_good_checkpoint(
    run, leaf_photos, tmp_path, monkeypatch
):
    shutil.copytree(run, copy := tmp_path / "run")
    monkeypatch.setattr(losses, "generator_loss", lambda logits: logits.mean() * torch.nan)
    with pytest.raises(UserError, match=r"diverged at 0\.\d kimg"):
        training.train(leaf_photos, copy, SMALL, kimg=0.64)
    assert (copy / checkpoint.STATE).read_bytes() == (run / checkpoint.STATE).read_bytes()


def test_export_tops_up_each_class_with_images_that_pass(run, tmp_path):
    export.generate(run, tmp_path / "all", 90, Filter(0))
    rows = read_csv(tmp_path / "all/manifest.csv")
    threshold = min(np.median([float(row["variance"]) for row in rows[k : k + 30]]) for k in (0, 30, 60))
    yields = export.generate(run, out := tmp_path / "sharp", 31, Filter(threshold))
    assert [len(list((out / got.name).glob("*.png"))) for got in yields] == [11, 10, 10]
    assert sum(got.tried for got in yields) > 31
    rows = read_csv(out / "manifest.csv")
    assert {row["truncation"] for row in rows} == {"0.25", "0.5", "0.75", "1.0"}
    for row in (row for row in rows if row["kept"] == "1"):
        assert sharpness.variance(images.read(out / row["file"]).pixels) > threshold
    read_back = dataset.load([out]).photos
    assert len(read_back) == 31
    assert all(photo.generator and photo.image_class == photo.path.parent.name for photo in read_back)


def test_a_class_that_yields_nothing_ends_with_a_message(run, tmp_path):
    result = riceleaf("gan", "generate", run, "--out", tmp_path, "--count", 3, "--threshold", 1e9, fails=True)
    assert "blast: only 0 of the 1 wanted passed in 200 tries" in result.stderr


def test_a_new_export_keeps_what_a_person_labelled(run, tmp_path):
    export.generate(run, tmp_path, 6, Filter(0))
    corrected, proposed = sorted(tmp_path.glob("blast/*.png"))
    boxes = Boxes.of([[1, 1, 9, 9]], ["blast"])
    files.write(corrected.with_suffix(".xml"), voc.dumps(corrected, (16, 16), boxes))
    files.write(proposed.with_suffix(".xml"), voc.dumps(proposed, (16, 16), boxes, Proposal(0.1, True, "")))
    own = save(tmp_path / "blast/1_0123456789.png", texture(0))
    export.generate(run, tmp_path, 6, Filter(0), seed=1)
    assert [path.exists() for path in (corrected, own, proposed)] == [True, True, False]
    assert list(tmp_path.glob("*/*.xml")) == [corrected.with_suffix(".xml")]


def test_metrics_per_class_see_that_training_helps(run, leaf_photos, tmp_path):
    early = quality.measure(run, features.random())["rows"]
    assert [row["class"] for row in early] == ["blast", "blight", "brown_spot", "all classes"]
    assert all(0 <= row["recall_before_filter"] <= 1 for row in early)
    assert "recall_after_filter" not in quality.measure(run, features.random(), Filter(1e9))["rows"][0]
    training.train(leaf_photos, longer := shutil.copytree(run, tmp_path / "run"), SMALL, kimg=3)
    assert quality.measure(longer, features.random())["rows"][-1]["fid"] < early[-1]["fid"] / 2


def test_a_folder_without_classes_trains_from_the_command_line(tmp_path):
    for index in range(5):
        save(tmp_path / f"data/{index}.jpg", texture(index))
    riceleaf("gan", "train", tmp_path / "data", "--out", tmp_path / "run", "--size", 16, "--kimg", 0.05)
    riceleaf("gan", "generate", tmp_path / "run", "--out", tmp_path / "made", "--count", 3, "--threshold", 0)
    assert [images.read(path).size for path in tmp_path.glob("made/all/*.png")] == [(16, 16)] * 3
    assert (tmp_path / "run/samples.png").exists()
    assert "weight-free" in riceleaf("gan", "metrics", tmp_path / "run", "--features", "random").stdout
