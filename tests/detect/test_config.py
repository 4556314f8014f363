import pytest
from helpers import edited

from detect_tf.pipeline_config import config
from riceleaf_tools.formats import label_map
from riceleaf_tools.util.errors import UserError


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "batch_size: 8",
            "batchsize: 8",
            "unknown or unsupported field batchsize in train_config. Did you mean batch_size",
        ),
        ("weighted_smooth_l1", "weighted_iou", "unknown or unsupported field weighted_iou"),
        ("SIGMOID", "SIGMOD", "Did you mean SIGMOID"),
        ("SIGMOID", "SOFTMAX", "must be SIGMOID"),
        ("ssd_light_fpn_keras", "ssd_inception_v2", "'ssd_inception_v2' is not supported"),
        ("batch_size: 8", "batch_size: eight", "integer"),
        ("batch_size: 8", "batch_size: 0", "batch_size must be above 0"),
        ("batch_size: 8", "alternating_training: true", "for Faster R-CNN only"),
        ("depth_multiplier: 1", 'pretrained_weights: "timm/x"', "exist only for vgg16"),
        ("depth_multiplier: 1", "frozen_stride: 4", "needs pretrained_weights"),
        ("depth_multiplier: 1", "last_stride: 8", "must be 16 or 32"),
        ("probability: 0.05", "probability: 5", "probability must be at most 1"),
        ("scale_min: 0.7", "scale_min: 1.7", "scale_min is above scale_max"),
        ("gamma: 2", "gamma: nan", "gamma cannot be nan"),
    ],
)
def test_a_bad_field_is_reported_with_its_line(old, new, message):
    text = edited("ssd_light")
    line = text[: text.index(old)].count("\n") + 1
    with pytest.raises(UserError, match=f"^my.config, line {line}: .*{message}"):
        config.parse(text.replace(old, new), "my.config")


@pytest.mark.parametrize("text", ["", "model { ssd {", "model { ssd {} }", "model { faster_rcnn {} }"])
def test_an_incomplete_config_is_refused(text):
    with pytest.raises(UserError, match=r"^my\.config"):
        config.parse(text, "my.config")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_notepad_saves_it(tmp_path, encoding):
    (path := tmp_path / "my.config").write_text(edited("ssd_light"), encoding, newline="\r\n")
    assert config.load(path).model == config.load(config.locate("ssd_light")).model


@pytest.mark.parametrize("name", ["ssd_vgg16_paper", "frcnn_zf_paper"])
def test_the_paper_configs_have_its_schedule_and_augmentation(name):
    training = config.load(config.locate(name)).training
    assert (training.batch_size, training.length(100)) == (1, 200 * 100)
    stages = [(stage.start, stage.optimizer, stage.learning_rate(0)) for stage in training.stages]
    assert stages == [(0, "Adagrad", 0.01), (0.25, "Adagrad", 0.003), (0.5, "Adam", 0.01), (0.75, "Adam", 0.003)]
    kinds = {type(step).__name__ for step in training.augmentations}
    assert kinds >= {"Crop", "HorizontalFlip", "Rotation", "Blur", "Sharpen", "Noise", "Erasing", "Mix"}


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("manual_step_learning_rate { initial_learning_rate: 1 schedule { step: 20 learning_rate: 3 } }", [1, 1, 3, 3]),
        (
            "exponential_decay_learning_rate { initial_learning_rate: 8 decay_steps: 20 decay_factor: 0.5 }",
            [8, 8, 4, 4],
        ),
        ("cosine_decay_learning_rate { learning_rate_base: 2 total_steps: 30 warmup_steps: 10 }", [0.0002, 2, 1, 0]),
    ],
)
def test_learning_rate_schedules(schedule, rates):
    text = edited("frcnn_zf_paper").replace("constant_learning_rate { learning_rate: 0.01 }", schedule)
    rate = config.parse(text, "").training.stages[0].learning_rate
    assert [rate(step) for step in (0, 10, 20, 30)] == pytest.approx(rates)


def test_the_second_papers_config_has_its_recipe():
    training = config.load(config.locate("frcnn_sgd_paper")).training
    [stage], [step] = training.stages, training.augmentations
    assert (training.batch_size, training.steps, training.alternating) == (1, 50965, True)
    assert (stage.optimizer, stage.options["momentum"], stage.learning_rate(0)) == ("SGD", 0.9, 0.0002)
    assert type(step).__name__ == "Sevenfold"


def test_label_maps_keep_any_name_and_refuse_gaps(tmp_path):
    label_map.write(path := tmp_path / "map.pbtxt", names := ['it\'s "x"', "稻瘟病", "a\\b"])
    assert label_map.read(path) == names
    path.write_text("item { id: 2 name: 'b' } item { id: 1, name: 'a' } item { id: 4 name: 'c' }")
    with pytest.raises(UserError, match=r"map\.pbtxt: ids must count up from 1"):
        label_map.read(path)


def test_starting_weights_beside_a_config_are_found_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "earlier").mkdir()
    text = edited("ssd_resnet18").replace("train_config {", 'train_config { fine_tune_checkpoint: "earlier"')
    (path := tmp_path / "my.config").write_text(text)
    moved = config.parse(config.adapted(path), "")
    assert (moved.training.fine_tune, moved.model.backbone.pretrained) == (
        tmp_path / "earlier",
        "timm/resnet18.a1_in1k",
    )
