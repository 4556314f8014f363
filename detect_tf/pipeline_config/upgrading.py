"""The configs inside older checkpoints, rewritten to mean today what they meant then."""

from typing import Any

from detect_tf.pipeline_config import schema
from riceleaf_tools.util import protos

FORMAT = 2


def from_format_1(text: str, source: str) -> str:
    """Four defaults were not the Object Detection API's."""
    config = protos.parse(text, schema.Config(), source)
    kind, model = protos.chosen(config.model)
    if kind == "ssd" and model.box_predictor.HasField("weight_shared_convolutional_box_predictor"):
        _set_default(model.box_predictor.weight_shared_convolutional_box_predictor, "share_prediction_tower", True)
    _set_default(config.train_config, "use_bfloat16", True)
    for name, options in map(protos.chosen, config.train_config.data_augmentation_options):
        if name == "random_scale_crop_and_pad_to_square":
            _set_default(options, "log_uniform", True)
        elif name == "random_jpeg_quality":
            _set_default(options, "min_jpeg_quality", 30)
    return schema.as_text(config)


def _set_default(message: Any, field: str, value: Any) -> None:
    if not message.HasField(field):
        setattr(message, field, value)
