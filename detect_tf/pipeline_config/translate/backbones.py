"""`feature_extractor`, and the `Hyperparams` that style a group of layers."""

import re
from dataclasses import replace
from typing import Any

from detect_tf.pipeline_config import settings
from detect_tf.pipeline_config.settings import TIMM_TRUNKS, TRUNKS
from detect_tf.pipeline_config.translate.checks import Refused
from riceleaf_tools.util import protos

ACTIVATIONS = {"RELU": "relu", "RELU_6": "relu6", "SWISH": "silu", "NONE": None}


def style(hyperparams: Any) -> settings.Style:
    made = settings.Style(
        initializer=_initializer(hyperparams.initializer),
        activation=ACTIVATIONS[protos.enum_name(hyperparams, "activation")],
    )
    if hyperparams.regularizer.ListFields():  # The API's regulariser is weight × Σw² / 2.
        made = replace(made, l2=hyperparams.regularizer.l2_regularizer.weight / 2)
    if hyperparams.HasField("batch_norm"):
        norm = hyperparams.batch_norm
        options = {"momentum": norm.decay, "epsilon": norm.epsilon, "center": norm.center, "scale": norm.scale}
        made = replace(made, batch_norm=options)
    return made


def _initializer(initializer: Any) -> str | dict[str, Any]:
    kind, given = protos.chosen(initializer)
    if kind is None:
        return "he_normal"
    if kind == "variance_scaling_initializer":
        shape = "uniform" if given.uniform else "truncated_normal"
        options = {"scale": given.factor, "mode": protos.enum_name(given, "mode").lower(), "distribution": shape}
        return {"class_name": "VarianceScaling", "config": options}
    name = "TruncatedNormal" if kind == "truncated_normal_initializer" else "RandomNormal"
    return {"class_name": name, "config": {"mean": given.mean, "stddev": given.stddev}}


def trunk(extractor_type: str, detector: str) -> tuple[str, bool]:
    """The trunk that a feature extractor's `type` names, and whether it has a pyramid."""
    found = re.fullmatch(rf"{detector}_({'|'.join(TRUNKS)})(?:_v1)?(_fpn)?_keras", extractor_type)
    if not found:
        advice = f"Use {detector}_NAME_keras or {detector}_NAME_fpn_keras, with NAME one of: {', '.join(TRUNKS)}"
        raise Refused("type", f"{extractor_type!r} is not supported. {advice}", extractor_type)
    return found[1], bool(found[2])


def for_ssd(ssd: Any, maps: int) -> settings.Backbone:
    extractor = ssd.feature_extractor
    made = _backbone(extractor, "ssd", maps, plain_neck="extras", norm_trains=not ssd.freeze_batchnorm)
    return replace(made, separable_neck=extractor.use_depthwise)


def for_faster_rcnn(extractor: Any, maps: int) -> settings.Backbone:
    """With anchors on several `maps`, those are the pyramid's levels."""
    made = _backbone(extractor, "faster_rcnn", maps, plain_neck="single", norm_trains=extractor.batch_norm_trainable)
    if made.norm_trains and not made.style.batch_norm:
        made = replace(made, style=replace(made.style, batch_norm={"momentum": 0.97}))
    if maps > 1 and made.neck == "pyramid":
        return made
    return replace(made, strides=(extractor.first_stage_features_stride,))


def _backbone(extractor: Any, detector: str, maps: int, plain_neck: str, norm_trains: bool) -> settings.Backbone:
    name, has_pyramid = trunk(extractor.type, detector)
    fpn = extractor.fpn
    max_level = fpn.max_level
    if has_pyramid and maps > 1 and not fpn.HasField("max_level"):
        max_level = fpn.min_level + maps - 1
    if extractor.pretrained_weights and name not in TIMM_TRUNKS:
        raise Refused("pretrained_weights", f"exist only for {', '.join(TIMM_TRUNKS)}")
    if extractor.frozen_stride and not extractor.pretrained_weights:
        raise Refused("frozen_stride", "needs pretrained_weights")
    if extractor.last_stride not in (16, 32):
        raise Refused("last_stride", "must be 16 or 32")
    if not 2 <= fpn.min_level <= max_level <= 7:
        raise Refused("fpn", "needs levels from 2 to 7")
    return settings.Backbone(
        name,
        style(extractor.conv_hyperparams),
        width=extractor.depth_multiplier,
        min_depth=extractor.min_depth,
        neck="pyramid" if has_pyramid else plain_neck,
        strides=tuple(2**level for level in range(fpn.min_level, max_level + 1)) if has_pyramid else (),
        pyramid_depth=fpn.additional_layer_depth,
        pretrained=extractor.pretrained_weights,
        norm_trains=norm_trains,
        frozen_stride=extractor.frozen_stride,
        last_stride=extractor.last_stride,
    )
