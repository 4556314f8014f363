"""The `ssd` and `faster_rcnn` messages."""

import math
from typing import Any

from detect_tf.pipeline_config import settings
from detect_tf.pipeline_config.translate import anchors, backbones
from detect_tf.pipeline_config.translate.checks import Refused, required
from riceleaf_tools.util import protos

MAX_SIDE = 4096
PYRAMID_DENSE_UNITS = 1024  # Of the second stage on several maps, as in the API.


def _frame(model: Any) -> settings.Frame:
    kind, resizer = required(model, "image_resizer")
    if kind == "fixed_shape_resizer":
        frame = settings.Frame((resizer.width, resizer.height))
        sides = frame.size
    else:
        frame = settings.Frame((resizer.max_dimension, resizer.max_dimension), resizer.min_dimension)
        sides = (resizer.min_dimension, resizer.max_dimension)
    if not 32 <= min(sides) <= max(sides) <= MAX_SIDE:
        raise Refused(kind, f"needs sides from 32 to {MAX_SIDE}")
    return frame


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


def _matcher(matcher: Any) -> settings.Matcher:
    if matcher.HasField("nearest_matcher"):
        return settings.NearestMatcher(matcher.nearest_matcher.anchors_per_shape, matcher.nearest_matcher.size_range)
    argmax = matcher.argmax_matcher
    if argmax.unmatched_threshold > argmax.matched_threshold:
        raise Refused("unmatched_threshold", "is above matched_threshold")
    return settings.IouMatcher(argmax.matched_threshold, argmax.unmatched_threshold, argmax.force_match_for_each_row)


def _hard_negatives(loss: Any) -> tuple[float, int, int] | None:
    if not loss.HasField("hard_example_miner"):
        return None
    miner = loss.hard_example_miner
    if miner.iou_threshold < 0.99:
        raise Refused("iou_threshold", "must be 0.99 or more in the miner, which runs no NMS", miner.iou_threshold)
    return miner.max_negatives_per_positive or math.inf, miner.min_negatives_per_image, miner.num_hard_examples


def ssd(model: Any) -> settings.Ssd:
    predictor, head = required(model, "box_predictor")
    box_loss, box = required(model.loss, "localization_loss")
    class_loss, focal = required(model.loss, "classification_loss")
    shared = predictor.startswith("weight_shared")
    depth = head.depth if shared else max(head.min_depth, head.max_depth)
    if head.use_dropout:
        raise Refused("use_dropout", "is not supported in SSD's predictor", True)
    frame = _frame(model)
    grids = anchors.grids(model, "anchor_generator", frame)
    backbone = backbones.for_ssd(model, len(grids))
    if not grids and backbone.neck != "pyramid":
        raise Refused("fitted_anchor_generator", "needs a feature pyramid in SSD")
    return settings.Ssd(
        classes=model.num_classes,
        frame=frame,
        backbone=backbone,
        anchors=grids,
        matcher=_matcher(model.matcher),
        photo_weight=model.photo_class.loss_weight,
        photo_power=model.photo_class.score_power,
        box_scales=_box_scales(model.box_coder),
        selection=_selection(model.post_processing, "SOFTMAX" if class_loss == "weighted_softmax" else "SIGMOID"),
        head=backbones.style(head.conv_hyperparams),
        head_layers=head.num_layers_before_predictor if depth else 0,
        head_depth=depth,
        head_kernel=head.kernel_size,
        head_shared=shared,
        one_tower=not shared or head.share_prediction_tower,
        head_depthwise=head.use_depthwise,
        class_bias=head.class_prediction_bias_init,
        softmax=class_loss == "weighted_softmax",
        focal=(getattr(focal, "alpha", 0) or None, getattr(focal, "gamma", 0.0)),
        quality=class_loss == "quality_focal",
        hard_negatives=_hard_negatives(model.loss),
        smooth_l1_delta=box.delta if box_loss == "weighted_smooth_l1" else None,
        class_weight=model.loss.classification_weight,
        box_weight=model.loss.localization_weight / (4 if model.normalize_loc_loss_by_codesize else 1),
    )


def faster_rcnn(model: Any) -> settings.FasterRcnn:
    _, head = required(model, "second_stage_box_predictor")
    if model.maxpool_kernel_size > model.initial_crop_size:
        raise Refused("maxpool_kernel_size", "is above initial_crop_size")
    frame = _frame(model)
    grids = anchors.grids(model, "first_stage_anchor_generator", frame)
    return settings.FasterRcnn(
        classes=model.num_classes,
        frame=frame,
        backbone=backbones.for_faster_rcnn(model.feature_extractor, len(grids)),
        photo_weight=model.photo_class.loss_weight,
        photo_power=model.photo_class.score_power,
        anchors=grids,
        matcher=settings.IouMatcher(model.first_stage_positive_iou, min(0.3, model.first_stage_positive_iou), True),
        box_scales=_box_scales(model.first_stage_box_coder),
        selection=_selection(model.second_stage_post_processing, "SOFTMAX"),
        clip_anchors=model.clip_anchors_to_image,
        rpn=backbones.style(model.first_stage_box_predictor_conv_hyperparams),
        rpn_depth=model.first_stage_box_predictor_depth,
        rpn_kernel=model.first_stage_box_predictor_kernel_size,
        rpn_sample=(model.first_stage_minibatch_size, model.first_stage_positive_balance_fraction),
        rpn_weights=(model.first_stage_objectness_loss_weight, model.first_stage_localization_loss_weight),
        proposal_nms_iou=model.first_stage_nms_iou_threshold,
        proposal_candidates=model.first_stage_nms_candidates,
        proposals=model.first_stage_max_proposals,
        crop_size=model.initial_crop_size,
        pool=(model.maxpool_kernel_size, model.maxpool_stride),
        head=backbones.style(head.fc_hyperparams),
        head_units=head.dense_units if head.HasField("dense_units") or len(grids) <= 1 else PYRAMID_DENSE_UNITS,
        one_box=head.share_box_across_classes,
        head_dropout=1 - head.dropout_keep_probability if head.use_dropout else 0.0,
        head_sample=(model.second_stage_batch_size, model.second_stage_balance_fraction),
        head_weights=(model.second_stage_classification_loss_weight, model.second_stage_localization_loss_weight),
    )
