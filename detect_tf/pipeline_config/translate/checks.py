"""Values that no config may have, and the error that names a field."""

import math
import re
from typing import Any

from detect_tf.pipeline_config import schema
from riceleaf_tools.util import protos

SIGNED = {"mean", "class_prediction_bias_init", "height_offset", "width_offset"}
POSITIVE = re.compile(
    r"(num_classes|height|width|.*batch_size|.*kernel_size|.*_scale|scale_m..|scales|aspect_ratios|base_sizes|num_layers"
    r"|.*crop_size|.*pool_stride|.*max_proposals|.*_candidates|dense_units|max_.*detections.*|decay_steps|delta"
    r"|depth_multiplier|.*_layer_depth|.*predictor_depth|m.._aspect_ratio|m.._area|learning_rate_base"
    r"|anchors_per_shape|size_range|shapes_per_map|scales_per_octave|num_scales)"
)
FRACTION = re.compile(
    r".*(probability|_fraction|_threshold|_iou|_share|_thresh|_covered|_coef|_area)|alpha|decay|moving_average_decay|m.._weight"
)


class Refused(Exception):
    """A field's name, what is wrong with it, and perhaps its value, by which its line is found."""


def required(message: Any, field: str) -> tuple[str, Any]:
    """The name and the value of what is chosen in `field`."""
    name, value = protos.chosen(getattr(message, field))
    if name is None:
        options = ", ".join(option.name for option in getattr(message, field).DESCRIPTOR.fields)
        raise Refused(field, f"needs one of: {options}")
    return name, value


def check_values(message: Any) -> None:
    for field, content in message.ListFields():
        for value in content if field.is_repeated else [content]:
            if field.message_type:
                check_values(value)
            else:
                _check_value(field.name, value)
    for low in (field.name for field in message.DESCRIPTOR.fields if "min" in field.name.split("_")):
        high = low.replace("min", "max")
        if 0 < getattr(message, high, 0) < getattr(message, low):
            raise Refused(low, f"is above {high}", f"{getattr(message, low):g}")


def _check_value(name: str, value: Any) -> None:
    if name in schema.FIXED and value != schema.FIXED[name]:
        raise Refused(name, f"is supported only as {str(schema.FIXED[name]).lower() or 'empty'}", value)
    if name == "metrics_set" and value != "coco_detection_metrics":
        raise Refused(name, "is supported only as coco_detection_metrics", value)
    if isinstance(value, str):
        return
    if not math.isfinite(value) or (value < 0 and name not in SIGNED):
        raise Refused(name, f"cannot be {value:g}", f"{value:g}")
    if value == 0 and POSITIVE.fullmatch(name):
        raise Refused(name, "must be above 0", f"{value:g}")
    if value > 1 and FRACTION.fullmatch(name):
        raise Refused(name, "must be at most 1", f"{value:g}")
