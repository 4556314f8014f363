"""From the messages of a parsed `pipeline.config` to typed settings."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import augment
from detect_tf.pipeline_config import schema, settings
from detect_tf.pipeline_config.schedules import SCHEDULES
from detect_tf.pipeline_config.settings import TIMM_TRUNKS, TRUNKS
from riceleaf_tools.util import protos

MAX_SIDE = 4096


class Refused(Exception):
    """A field's name, and what is wrong with it."""


def pipeline(config: Any, text: str, source: str) -> settings.Pipeline:
    kind, model = _required(config, "model")
    return settings.Pipeline(
        text,
        source,
        _ssd(model) if kind == "ssd" else _faster_rcnn(model),
        _training(config),
        _inputs(config.train_input_reader),
        _inputs(config.eval_input_reader[0]) if config.eval_input_reader else None,
    )


def _required(message: Any, field: str) -> tuple[str, Any]:
    name, value = protos.chosen(getattr(message, field))
    if name is None:
        options = ", ".join(f.name for f in getattr(message, field).DESCRIPTOR.fields)
        raise Refused(field, f"needs one of: {options}")
    return name, value


def _style(hyperparams: Any) -> settings.Style:
    kind, given = protos.chosen(hyperparams.initializer)
    initializer: str | dict[str, Any] = "he_normal"
    if kind == "variance_scaling_initializer":
        shape = "uniform" if given.uniform else "truncated_normal"
        options = {"scale": given.factor, "mode": protos.enum_name(given, "mode").lower(), "distribution": shape}
        initializer = {"class_name": "VarianceScaling", "config": options}
    elif kind:
        name = "TruncatedNormal" if kind == "truncated_normal_initializer" else "RandomNormal"
        initializer = {"class_name": name, "config": {"mean": given.mean, "stddev": given.stddev}}
    norm = hyperparams.batch_norm
    return settings.Style(
        # The API's regulariser is weight × Σw² / 2.
        hyperparams.regularizer.l2_regularizer.weight / 2 if hyperparams.regularizer.ListFields() else 0.0,
        initializer,
        {"RELU": "relu", "RELU_6": "relu6", "SWISH": "silu", "NONE": None}[protos.enum_name(hyperparams, "activation")],
        {"momentum": norm.decay, "epsilon": norm.epsilon, "center": norm.center, "scale": norm.scale}
        if hyperparams.HasField("batch_norm")
        else None,
    )


def _backbone(extractor: Any, detector: str, norm_trains: bool) -> settings.Backbone:
    found = re.fullmatch(rf"{detector}_({'|'.join(TRUNKS)})(?:_v1)?(_fpn)?_keras", extractor.type)
    if not found:
        advice = f"Use {detector}_NAME_keras or {detector}_NAME_fpn_keras, with NAME one of: {', '.join(TRUNKS)}"
        raise Refused("type", f"{extractor.type!r} is not supported. {advice}", extractor.type)
    style, (name, pyramid), fpn = _style(extractor.conv_hyperparams), found.groups(), extractor.fpn
    if extractor.pretrained_weights and name not in TIMM_TRUNKS:
        raise Refused("pretrained_weights", f"exist only for {', '.join(TIMM_TRUNKS)}")
    if extractor.frozen_stride and not extractor.pretrained_weights:
        raise Refused("frozen_stride", "needs pretrained_weights")
    if extractor.last_stride not in (16, 32):
        raise Refused("last_stride", "must be 16 or 32")
    if not 2 <= fpn.min_level <= fpn.max_level <= 7:
        raise Refused("fpn", "needs levels from 2 to 7")
    neck, strides = "extras", tuple(2**level for level in range(fpn.min_level, fpn.max_level + 1))
    if detector == "faster_rcnn":
        neck, strides = "single", (extractor.first_stage_features_stride,)
        if norm_trains and not style.batch_norm:
            style = dataclasses.replace(style, batch_norm={"momentum": 0.97})
    return settings.Backbone(
        name,
        style,
        width=extractor.depth_multiplier,
        min_depth=extractor.min_depth,
        neck="pyramid" if pyramid else neck,
        strides=strides,
        pyramid_depth=fpn.additional_layer_depth,
        pretrained=extractor.pretrained_weights,
        norm_trains=norm_trains,
        frozen_stride=extractor.frozen_stride,
        last_stride=extractor.last_stride,
    )


def _frame(model: Any) -> settings.Frame:
    kind, resizer = _required(model, "image_resizer")
    fixed = kind == "fixed_shape_resizer"
    sides = (resizer.width, resizer.height) if fixed else (resizer.min_dimension, resizer.max_dimension)
    if not 32 <= min(sides) <= max(sides) <= MAX_SIDE:
        raise Refused(kind, f"needs sides from 32 to {MAX_SIDE}")
    return settings.Frame(sides) if fixed else settings.Frame((sides[1], sides[1]), sides[0])


def _anchors(model: Any, field: str) -> tuple[settings.AnchorGrid, ...]:
    kind, made = _required(model, field)

    def shape(width: float, height: float, ratio: float) -> tuple[float, float]:
        return width * math.sqrt(ratio), height / math.sqrt(ratio)

    def grid(shapes: Sequence[tuple[float, float]], placed: Any = None) -> settings.AnchorGrid:
        if not shapes:
            raise Refused(kind, "needs sizes and aspect_ratios")
        if placed is None or not (placed.width_stride and placed.height_stride):
            return settings.AnchorGrid(tuple(shapes))
        stride, offset = (placed.width_stride, placed.height_stride), (placed.width_offset, placed.height_offset)
        return settings.AnchorGrid(tuple(shapes), stride, offset)

    if kind == "fitted_anchor_generator":
        return ()
    if kind == "multiscale_anchor_generator":
        octave = 2 ** (np.arange(made.scales_per_octave) / made.scales_per_octave)
        sides = [made.anchor_scale * 2**level * octave for level in range(made.min_level, made.max_level + 1)]
        return tuple(grid([shape(s, s, r) for r in made.aspect_ratios for s in level]) for level in sides)
    if kind == "grid_anchor_generator":
        return (
            grid([shape(made.width * s, made.height * s, r) for r in made.aspect_ratios for s in made.scales], made),
        )
    if kind == "flexible_grid_anchor_generator":
        if not made.anchor_grid or any(len(g.base_sizes) != len(g.aspect_ratios) for g in made.anchor_grid):
            raise Refused(kind, "needs anchor_grids, each with as many base_sizes as aspect_ratios")
        return tuple(
            grid([shape(s, s, r) for s, r in zip(g.base_sizes, g.aspect_ratios, strict=True)], g)
            for g in made.anchor_grid
        )
    # Liu and others, equation 4.
    side, grids = min(_frame(model).size), []
    scales = [*np.linspace(made.min_scale, made.max_scale, made.num_layers), 1.0]
    for layer, (scale, following) in enumerate(itertools.pairwise(scales)):
        pairs = [(scale, ratio) for ratio in made.aspect_ratios]
        if made.interpolated_scale_aspect_ratio:
            pairs.append((math.sqrt(scale * following), made.interpolated_scale_aspect_ratio))
        if layer == 0 and made.reduce_boxes_in_lowest_layer:
            pairs = [(0.1, 1.0), (scale, 2.0), (scale, 0.5)]
        grids.append(grid([shape(s * side, s * side, ratio) for s, ratio in pairs]))
    return tuple(grids)


def _box_scales(coder: Any) -> tuple[float, float, float, float]:
    scales = coder.faster_rcnn_box_coder
    return scales.x_scale, scales.y_scale, scales.width_scale, scales.height_scale


def _selection(post: Any, converter: str) -> settings.Selection:
    if post.HasField("score_converter") and protos.enum_name(post, "score_converter") != converter:
        raise Refused("score_converter", f"must be {converter}, to match the classification loss")
    if not 1 <= post.views <= 8:
        raise Refused("views", "must be from 1 to 8")
    nms = post.batch_non_max_suppression
    return settings.Selection(
        nms.score_threshold,
        nms.iou_threshold,
        nms.max_detections_per_class,
        nms.max_total_detections,
        nms.vote_iou,
        post.views,
    )


def _ssd(ssd: Any) -> settings.Ssd:
    (predictor, head), (box_loss, box) = _required(ssd, "box_predictor"), _required(ssd.loss, "localization_loss")
    class_loss, focal = _required(ssd.loss, "classification_loss")
    shared, matcher, miner = (
        predictor.startswith("weight_shared"),
        ssd.matcher.argmax_matcher,
        ssd.loss.hard_example_miner,
    )
    depth = head.depth if shared else max(head.min_depth, head.max_depth)
    if head.use_dropout:
        raise Refused("use_dropout", "is not supported in SSD's predictor", True)
    if miner.iou_threshold < 0.99:
        raise Refused("iou_threshold", "must be 0.99 or more in the miner, which runs no NMS", miner.iou_threshold)
    if matcher.unmatched_threshold > matcher.matched_threshold:
        raise Refused("unmatched_threshold", "is above matched_threshold")
    backbone, grids = (
        _backbone(ssd.feature_extractor, "ssd", not ssd.freeze_batchnorm),
        _anchors(ssd, "anchor_generator"),
    )
    if not grids and backbone.neck != "pyramid":
        raise Refused("fitted_anchor_generator", "needs a feature pyramid in SSD")
    nearest = ssd.matcher.nearest_matcher
    mining = miner.max_negatives_per_positive or math.inf, miner.min_negatives_per_image, miner.num_hard_examples
    return settings.Ssd(
        classes=ssd.num_classes,
        frame=_frame(ssd),
        backbone=backbone,
        anchors=grids,
        matcher=settings.NearestMatcher(nearest.anchors_per_shape, nearest.size_range)
        if ssd.matcher.HasField("nearest_matcher")
        else settings.IouMatcher(
            matcher.matched_threshold, matcher.unmatched_threshold, matcher.force_match_for_each_row
        ),
        photo_weight=ssd.photo_class.loss_weight,
        photo_power=ssd.photo_class.score_power,
        box_scales=_box_scales(ssd.box_coder),
        selection=_selection(ssd.post_processing, "SOFTMAX" if class_loss == "weighted_softmax" else "SIGMOID"),
        head=_style(head.conv_hyperparams),
        head_layers=head.num_layers_before_predictor if depth else 0,
        head_depth=depth,
        head_kernel=head.kernel_size,
        head_shared=shared,
        class_bias=head.class_prediction_bias_init,
        softmax=class_loss == "weighted_softmax",
        focal=(getattr(focal, "alpha", 0) or None, getattr(focal, "gamma", 0.0)),
        quality=class_loss == "quality_focal",
        hard_negatives=mining if ssd.loss.HasField("hard_example_miner") else None,
        smooth_l1_delta=box.delta if box_loss == "weighted_smooth_l1" else None,
        class_weight=ssd.loss.classification_weight,
        box_weight=ssd.loss.localization_weight / (4 if ssd.normalize_loc_loss_by_codesize else 1),
    )


def _faster_rcnn(model: Any) -> settings.FasterRcnn:
    _, head = _required(model, "second_stage_box_predictor")
    if model.maxpool_kernel_size > model.initial_crop_size:
        raise Refused("maxpool_kernel_size", "is above initial_crop_size")
    return settings.FasterRcnn(
        classes=model.num_classes,
        frame=_frame(model),
        backbone=_backbone(model.feature_extractor, "faster_rcnn", model.feature_extractor.batch_norm_trainable),
        photo_weight=model.photo_class.loss_weight,
        photo_power=model.photo_class.score_power,
        anchors=_anchors(model, "first_stage_anchor_generator"),
        matcher=settings.IouMatcher(model.first_stage_positive_iou, min(0.3, model.first_stage_positive_iou), True),
        box_scales=_box_scales(model.first_stage_box_coder),
        selection=_selection(model.second_stage_post_processing, "SOFTMAX"),
        clip_anchors=model.clip_anchors_to_image,
        rpn=_style(model.first_stage_box_predictor_conv_hyperparams),
        rpn_depth=model.first_stage_box_predictor_depth,
        rpn_kernel=model.first_stage_box_predictor_kernel_size,
        rpn_sample=(model.first_stage_minibatch_size, model.first_stage_positive_balance_fraction),
        rpn_weights=(model.first_stage_objectness_loss_weight, model.first_stage_localization_loss_weight),
        proposal_nms_iou=model.first_stage_nms_iou_threshold,
        proposal_candidates=model.first_stage_nms_candidates,
        proposals=model.first_stage_max_proposals,
        crop_size=model.initial_crop_size,
        pool=(model.maxpool_kernel_size, model.maxpool_stride),
        head=_style(head.fc_hyperparams),
        head_units=head.dense_units,
        head_dropout=1 - head.dropout_keep_probability if head.use_dropout else 0.0,
        head_sample=(model.second_stage_batch_size, model.second_stage_balance_fraction),
        head_weights=(model.second_stage_classification_loss_weight, model.second_stage_localization_loss_weight),
    )


def _stage(start: float, optimizer: Any, clip: float) -> settings.Stage:
    chosen = [(field.name, value) for field, value in optimizer.ListFields() if field.message_type]
    if len(chosen) != 1:
        raise Refused(
            "optimizer", f"needs exactly one of: {', '.join(n for n in schema.OPTIMIZER if n.endswith('izer'))}"
        )
    [(kind, given)] = chosen
    name, options = "Adagrad", {}
    if kind == "momentum_optimizer":
        name, options = "SGD", {"momentum": given.momentum_optimizer_value}
    elif kind == "adam_optimizer":
        name, options = "Adam", {"epsilon": given.epsilon, "weight_decay": given.weight_decay or None}
    elif kind == "rms_prop_optimizer":
        name, options = (
            "RMSprop",
            {"momentum": given.momentum_optimizer_value, "rho": given.decay, "epsilon": given.epsilon},
        )
    schedule, rate = _required(given, "learning_rate")
    return settings.Stage(
        start, name, options | {"global_clipnorm": clip or None}, functools.partial(SCHEDULES[schedule], rate)
    )


def _training(config: Any) -> settings.Training:
    train, epochs = config.train_config, config.train_input_reader.num_epochs
    if train.alternating_training and config.model.HasField("ssd"):
        raise Refused("alternating_training", "is for Faster R-CNN only")
    averages = config.eval_config.use_moving_averages and train.optimizer.use_moving_average
    if not (train.num_steps or epochs):
        raise Refused("train_config", "needs num_steps, or num_epochs in train_input_reader")
    optimizers = [(0.0, train.optimizer), *((stage.from_share, stage.optimizer) for stage in train.later_stage)]
    stages = [_stage(start, optimizer, train.gradient_clipping_by_norm) for start, optimizer in optimizers]
    steps = [
        augment.STEPS[name](**{field.name: value for field, value in options.ListFields()})
        for name, options in map(protos.chosen, train.data_augmentation_options)
        if name
    ]
    return settings.Training(
        train.batch_size,
        train.num_steps,
        epochs,
        tuple(sorted(stages, key=lambda s: s.start)),
        steps,
        backbone_rate=train.backbone_rate,
        average_decay=train.optimizer.moving_average_decay if averages else 0.0,
        alternating=train.alternating_training,
        first_input_only_from=train.first_input_only_from_share,
        mixed_precision=train.use_bfloat16,
        fine_tune=Path(train.fine_tune_checkpoint).expanduser() if train.fine_tune_checkpoint else None,
    )


def _inputs(reader: Any) -> settings.Inputs:
    paths, weights = reader.tf_record_input_reader.input_path, reader.sample_from_datasets_weights
    if weights and (len(weights) != len(paths) or not sum(weights)):
        raise Refused(
            "sample_from_datasets_weights", f"needs a weight for each of the {len(paths)} input_paths, not all 0"
        )
    return settings.Inputs(Path(reader.label_map_path), tuple(map(Path, paths)), tuple(weights))
