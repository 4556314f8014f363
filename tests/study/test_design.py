"""Folds, arms and timing, without training."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import read_csv, riceleaf
from hypothesis import given
from hypothesis import strategies as st

from detect_tf.modeling import detector
from detect_tf.pipeline_config import config
from riceleaf.pipeline import workflow
from riceleaf.pipeline.plan import CLEAN, EXPLORE, FIRST_PAPER, SECOND_PAPER, Arm, Gan, Plan, Training
from riceleaf.pipeline.presets import PRESETS
from riceleaf.stages.__main__ import own_gpu
from riceleaf.study import arms, folds, leaky, tables, timing
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes


def made_up(sizes):
    """A scene of each size, in three classes."""
    return [
        Photo(Path(f"{scene}_{n}"), Path(), (9, 9), f"{scene}_{n}", Boxes.of([[0, 0, 5, 5]], [name]), name, scene=scene)
        for scene, size in enumerate(sizes)
        for name in ["abc"[scene % 3]]
        for n in range(size)
    ]


def of(part, split, key="scene"):
    return [getattr(photo, key) for photo in part if photo.split == split]


@given(st.lists(st.integers(1, 4), min_size=45, max_size=70), st.integers(2, 5), st.integers(0, 99))
def test_each_photo_is_held_out_once_and_no_scene_has_two_roles(sizes, count, seed):
    divided = folds.divide(every := made_up(sizes), CLEAN, count, None, seed)
    assert Counter(d for part in divided.values() for d in of(part, "test", "digest")) == Counter(
        p.digest for p in every
    )
    for part in divided.values():
        assert len({(photo.scene, photo.split) for photo in part}) == len(sizes)
        assert abs(len(of(part, "test")) - len(every) / count) <= 4
        assert set(of(part, "train", "image_class")) == set("abc")


def test_few_photos_are_of_distinct_scenes_and_leave_the_held_out_ones_alone():
    every = made_up([3] * 60)
    whole, few = (folds.divide(every, CLEAN, 3, count, 0) for count in (None, 4))
    for name, part in few.items():
        assert Counter(of(part, "train", "image_class")) == dict.fromkeys("abc", 4)
        assert len(set(of(part, "train"))) == 12
        assert all(of(part, split, "digest") == of(whole[name], split, "digest") for split in ("val", "test"))


def test_a_users_folds_are_kept_and_a_scene_that_they_cut_is_not_trained_on():
    every = [replace(photo, fold=str(photo.scene // 3 % 2)) for photo in made_up([2] * 60)]
    every[1] = replace(every[1], fold="1")
    for fold, part in enumerate(folds.divide(every, CLEAN, None, None, 0).values()):
        assert of(part, "test", "digest") == [photo.digest for photo in every if photo.fold == str(fold)]
        assert [photo.split for photo in part if photo.scene == 0] == ["test"]


def test_exploring_never_touches_a_test_photo_or_its_scene():
    every = [replace(p, split=("train", "train", "val", "test")[p.scene % 4]) for p in made_up([2] * 24)]
    every[7] = replace(every[7], split="train")
    [part] = folds.divide(every, EXPLORE, None, None, 0).values()
    assert {photo.scene for photo in part} == {scene for scene in range(24) if scene % 4 != 3}


def test_too_many_folds_are_refused():
    with pytest.raises(UserError, match="fewer --folds"):
        folds.divide(made_up([1] * 6), CLEAN, 5, None, 0)


@pytest.mark.parametrize(("protocol", "share", "copies"), [(FIRST_PAPER, 0.7, 8), (SECOND_PAPER, 0.5, 7)])
def test_the_papers_orders_train_on_copies_of_their_test_photos(leaf_photos, tmp_path, protocol, share, copies):
    made = leaky.ORDERS[protocol].copy_then_split(leaf_photos, tmp_path, 0)
    assert len(of(made, "train")) == round(share * copies * 60)
    assert len(set(of(made, "test")) & set(of(made, "train"))) >= 0.9 * len(set(of(made, "test")))
    originals = {photo.scene: photo for photo in leaf_photos}

    def boxed(photo):
        x0, y0, x1, y1 = photo.boxes.xyxy[0].round().astype(int)
        colour = images.read(photo.path).pixels[y0:y1, x0:x1].mean((0, 1))
        return colour / colour.sum()

    for copy in made[::9]:
        assert boxed(copy) == pytest.approx(boxed(originals[copy.scene]), abs=0.03)


def test_arms_that_differ_only_in_training_share_their_images():
    texts = ["gan_lesions:share=0.3", " GAN-lesions: finish=.5, share=0.1", "gan_lesions:filter=0", "none", "standard"]
    built, sources = arms.build([arms.Choice.parse(text) for text in texts], PRESETS["cpu"], None)
    assert list(built)[:3] == ["standard", "gan_lesions_share0.3", "gan_lesions_share0.1_finish0.5"]
    assert built["gan_lesions_share0.1_finish0.5"] == Arm("synthetic_gan_lesions", synthetic_fraction=0.1, finish=0.5)
    assert (built["none"], built["standard"]) == (Arm(augment=False), Arm())
    assert [(source.threshold, source.keep_copies) for source in sources.values()] == [(None, False), (-1, True)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--arm", "gan_lesion"], "Did you mean gan_lesions"),
        (["--arm", "gan_filtered:shar=0.5"], "Did you mean share"),
        (["--arm", "gan_filtered:share=50%"], "share must be 0.01 to 0.99"),
        (["--arm", "standard:share=0.5"], "takes no options"),
        (["--profile", "slrum"], "Did you mean slurm"),
        (["--folds", "1"], "2<=x<=50"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(leaves, tmp_path, options, message):
    assert message in riceleaf("study", leaves, "--out", tmp_path / "out", *options, fails=True).stderr
    assert not (tmp_path / "out").exists()


def test_backbones_and_widths_change_the_config(leaf_photos):
    on_two = workflow.detectors(["ssd_resnet18"], None, ["mobilenet_v3", "zf"])
    backbones = [config.parse(text, "").model.backbone for text in on_two.values()]
    assert [(b.name, b.neck, bool(b.pretrained)) for b in backbones] == [
        ("mobilenet_v3", "pyramid", True),
        ("zf", "pyramid", False),
    ]
    for text in workflow.detectors(["ssd_resnet18", "frcnn_resnet18"], None, ["vgg16", "mobilenet_v3"]).values():
        fitted = config.with_fitted_anchors(config.parse(text, ""), Boxes.join([p.boxes for p in leaf_photos]))
        assert len(detector.build(fitted).anchors)
    narrow = config.parse(workflow.detectors(["frcnn_zf_paper"], 0.25)["frcnn_zf_paper"], "").model
    assert (narrow.backbone.width, narrow.head_units) == (0.25, 1024)
    with pytest.raises(UserError, match="pretrained weights"):
        workflow.detectors(["ssd_resnet18"], 0.5)


@pytest.mark.parametrize("minutes", [60, 600])
def test_minutes_are_filled_but_not_passed(tmp_path, minutes):
    divided = folds.divide(made_up([2] * 60), CLEAN, 3, None, 0)
    built, sources = arms.build([arms.Choice.parse("gan_filtered")], PRESETS["cpu"], None)
    trainings = {f"{name}_{arm}": Training(name, arm, 0) for name in ("quick", "slow") for arm in built}
    steps = {"quick": None, "slow": None}
    plan = Plan([], dict.fromkeys(divided, CLEAN), steps, {"gan": Gan("cpu")}, sources, built, trainings, jobs=2)
    paces = [{"start": 20, "step": step, "photo": 0.03, "length": 8000} for step in (0.1, 0.4)]
    paces.append({"start": 5, "kimg": 8, "picture": 0.1, "length": 100})
    for path, pace in zip(timing.pace_files(plan), paces, strict=True):
        files.write_json(tmp_path / path, pace)
    fitted = (clock := timing.Clock(tmp_path, plan, divided)).fit(plan, minutes)
    assert 0.85 * minutes < timing.wall_minutes(clock.jobs(fitted), 2) < minutes
    assert fitted.steps["quick"] == pytest.approx(4 * fitted.steps["slow"], abs=4)


def test_jobs_take_an_idle_gpu_before_they_share_one(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})

    def taken():
        return os.environ["CUDA_VISIBLE_DEVICES"]

    with own_gpu(["2", "5"], tmp_path):
        assert taken() == "2"
        with own_gpu(["2", "5"], tmp_path):
            assert taken() == "5"
            with own_gpu(["2", "5"], tmp_path):
                assert taken() == "2"
        with own_gpu(["2", "5"], tmp_path):
            assert taken() == "5"


def test_class_names_stay_text_in_latex_and_spreadsheets(tmp_path):
    tables.Table("AP", ["arm", "=50% & \\x"], [["@a_b", 0.25]]).save(tmp_path / "t", "first_paper", "Inflated.")
    assert read_csv(tmp_path / "t.csv") == [{"protocol": "first_paper", "arm": "'@a_b", "'=50% & \\x": "0.25"}]
    latex = (tmp_path / "t.tex").read_text()
    assert all(text in latex for text in (r"=50\% \& \textbackslash{}x", r"@a\_b", r"\caption{AP. Inflated.}"))
