"""`train_config` and the input readers."""

import functools
from pathlib import Path
from typing import Any

from detect_tf import augment
from detect_tf.pipeline_config import schema, settings
from detect_tf.pipeline_config.schedules import SCHEDULES
from detect_tf.pipeline_config.translate.checks import Refused, required
from riceleaf_tools.util import protos


def training(config: Any) -> settings.Training:
    train = config.train_config
    epochs = config.train_input_reader.num_epochs
    if train.alternating_training and config.model.HasField("ssd"):
        raise Refused("alternating_training", "is for Faster R-CNN only")
    if not (train.num_steps or epochs):
        raise Refused("train_config", "needs num_steps, or num_epochs in train_input_reader")
    optimizers = [(0.0, train.optimizer), *((stage.from_share, stage.optimizer) for stage in train.later_stage)]
    stages = [_stage(start, optimizer, train.gradient_clipping_by_norm) for start, optimizer in optimizers]
    augmentations = [
        augment.STEPS[name](**{field.name: value for field, value in options.ListFields()})
        for name, options in map(protos.chosen, train.data_augmentation_options)
        if name
    ]
    averages = config.eval_config.use_moving_averages and train.optimizer.use_moving_average
    return settings.Training(
        batch_size=train.batch_size,
        steps=train.num_steps,
        epochs=epochs,
        stages=tuple(sorted(stages, key=lambda stage: stage.start)),
        augmentations=augmentations,
        backbone_rate=train.backbone_rate,
        average_decay=train.optimizer.moving_average_decay if averages else 0.0,
        alternating=train.alternating_training,
        first_input_only_from=train.first_input_only_from_share,
        mixed_precision=train.use_bfloat16,
        fine_tune=Path(train.fine_tune_checkpoint).expanduser() if train.fine_tune_checkpoint else None,
    )


def _stage(start: float, optimizer: Any, clip: float) -> settings.Stage:
    chosen = [(field.name, value) for field, value in optimizer.ListFields() if field.message_type]
    if len(chosen) != 1:
        known = ", ".join(name for name in schema.OPTIMIZER if name.endswith("_optimizer"))
        raise Refused("optimizer", f"needs exactly one of: {known}")
    [(kind, given)] = chosen
    name, options = _keras_optimizer(kind, given)
    schedule, rate = required(given, "learning_rate")
    options["global_clipnorm"] = clip or None
    return settings.Stage(start, name, options, functools.partial(SCHEDULES[schedule], rate))


def _keras_optimizer(kind: str, given: Any) -> tuple[str, dict[str, Any]]:
    if kind == "momentum_optimizer":
        return "SGD", {"momentum": given.momentum_optimizer_value}
    if kind == "adam_optimizer":
        return "Adam", {"epsilon": given.epsilon, "weight_decay": given.weight_decay or None}
    if kind == "rms_prop_optimizer":
        return "RMSprop", {"momentum": given.momentum_optimizer_value, "rho": given.decay, "epsilon": given.epsilon}
    return "Adagrad", {}


def inputs(reader: Any) -> settings.Inputs:
    paths = reader.tf_record_input_reader.input_path
    weights = reader.sample_from_datasets_weights
    if weights and (len(weights) != len(paths) or not sum(weights)):
        raise Refused(
            "sample_from_datasets_weights", f"needs a weight for each of the {len(paths)} input_paths, not all 0"
        )
    return settings.Inputs(
        Path(reader.label_map_path), tuple(map(Path, paths)), tuple(weights), reader.crop_if_boxes_are_tiny
    )
