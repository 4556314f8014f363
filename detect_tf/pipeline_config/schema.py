"""The fields of `pipeline.config` that are understood, with the Object Detection API's names and defaults.

`util.protos` explains the notation. Fields marked "ours" are not in the API. `docs/configs.md` describes them.
"""

import dataclasses
from typing import Any

from google.protobuf import text_format

from detect_tf.augment import STEPS
from riceleaf_tools.util.protos import OneOf, message_class

# Fields that are understood at one value only.
FIXED = {
    "number_of_stages": 2,
    "first_stage_atrous_rate": 1,
    "first_stage_nms_score_threshold": 0.0,
    "box_code_size": 4,
    "negatives_lower_than_unmatched": True,
    "ignore_thresholds": False,
    "apply_sigmoid_to_scores": False,
    "normalize_loss_by_num_matches": True,
    "convert_to_grayscale": False,
    "logit_scale": 1.0,
    "train": True,
    "use_class_agnostic_nms": False,
    "sample_1_of_n_examples": 1,
}


def _fixed(*names: str) -> dict[str, Any]:
    return {name: FIXED[name] for name in names}


def _no_effect(**fields: Any) -> dict[str, Any]:
    """Fields that steer the API's own machinery (queues, TPU shapes, padding), and no result here."""
    return fields


NORMAL = {"mean": 0.0, "stddev": 1.0}
HYPERPARAMS = {
    "op": ("CONV", "FC"),
    "regularizer": OneOf(l2_regularizer={"weight": 1.0}),
    "initializer": OneOf(
        truncated_normal_initializer=NORMAL,
        random_normal_initializer=NORMAL,
        variance_scaling_initializer={"factor": 2.0, "uniform": False, "mode": ("FAN_IN", "FAN_OUT", "FAN_AVG")},
    ),
    "activation": ("RELU", "RELU_6", "SWISH", "NONE"),
    "batch_norm": {"decay": 0.999, "center": True, "scale": False, "epsilon": 0.001, **_fixed("train")},
}
RESIZING = {"resize_method": ("BILINEAR",), **_fixed("convert_to_grayscale")}
RESIZER = OneOf(
    fixed_shape_resizer={"height": 300, "width": 300, **RESIZING},
    keep_aspect_ratio_resizer={
        "min_dimension": 600,
        "max_dimension": 1024,
        **RESIZING,
        **_no_effect(pad_to_max_dimension=False),
    },
)
BOX_CODER = OneOf(faster_rcnn_box_coder={"y_scale": 10.0, "x_scale": 10.0, "height_scale": 5.0, "width_scale": 5.0})
PLACEMENT = {"height_stride": 0, "width_stride": 0, "height_offset": 0, "width_offset": 0}
ANCHORS = OneOf(
    grid_anchor_generator={"height": 256, "width": 256, "scales": [0.0], "aspect_ratios": [0.0]}
    | PLACEMENT
    | {"height_stride": 16, "width_stride": 16},
    ssd_anchor_generator={
        "num_layers": 6,
        "min_scale": 0.2,
        "max_scale": 0.95,
        "aspect_ratios": [0.0],
        "interpolated_scale_aspect_ratio": 1.0,
        "reduce_boxes_in_lowest_layer": True,
    },
    flexible_grid_anchor_generator={
        "anchor_grid": [{"base_sizes": [0.0], "aspect_ratios": [0.0], **PLACEMENT}],
        **_no_effect(normalize_coordinates=True),
    },
    multiscale_anchor_generator={
        "min_level": 3,
        "max_level": 7,
        "anchor_scale": 4.0,
        "aspect_ratios": [0.0],
        "scales_per_octave": 2,
        **_no_effect(normalize_coordinates=True),
    },
    fitted_anchor_generator={"shapes_per_map": 1},  # Ours.
)
POST_PROCESSING = {
    "batch_non_max_suppression": {
        "score_threshold": 0.0,
        "iou_threshold": 0.6,
        "max_detections_per_class": 100,
        "max_total_detections": 100,
        "vote_iou": 0.0,  # Ours.
        **_fixed("use_class_agnostic_nms"),
        **_no_effect(use_static_shapes=False, use_combined_nms=False),
    },
    "views": 1,  # Ours.
    "score_converter": ("IDENTITY", "SIGMOID", "SOFTMAX"),
    **_fixed("logit_scale"),
}
# Without a `max_level`, a pyramid has a level for each grid of anchors, which for the API's configs gives its 7.
EXTRACTOR = {
    "type": "",
    "depth_multiplier": 1.0,  # Ours for Faster R-CNN.
    "min_depth": 16,  # Ours for Faster R-CNN.
    "conv_hyperparams": HYPERPARAMS,
    "fpn": {"min_level": 3, "max_level": 5, "additional_layer_depth": 256},
    "pretrained_weights": "",  # Ours.
    "frozen_stride": 0,  # Ours.
    "last_stride": 32,  # Ours.
    **_no_effect(override_base_feature_extractor_hyperparams=False),
}
PREDICTOR = {
    "conv_hyperparams": HYPERPARAMS,
    "num_layers_before_predictor": 0,
    "class_prediction_bias_init": 0.0,
    "use_dropout": False,
    **_no_effect(dropout_keep_probability=0.8),
    "use_depthwise": False,
    **_fixed("box_code_size"),
}
PHOTO_CLASS = {"loss_weight": 0.0, "score_power": 1.0}  # Ours.
ANCHORWISE = _no_effect(anchorwise_output=False)
SSD = {
    "num_classes": 0,
    "image_resizer": RESIZER,
    "feature_extractor": EXTRACTOR | {"use_depthwise": False},
    "box_coder": BOX_CODER,
    "matcher": OneOf(
        argmax_matcher={
            "matched_threshold": 0.5,
            "unmatched_threshold": 0.5,
            "force_match_for_each_row": False,
            **_fixed("negatives_lower_than_unmatched", "ignore_thresholds"),
            **_no_effect(use_matmul_gather=False),
        },
        nearest_matcher={"anchors_per_shape": 4, "size_range": 3.5},  # Ours.
    ),
    "similarity_calculator": OneOf(iou_similarity={}),
    "box_predictor": OneOf(
        convolutional_box_predictor=PREDICTOR
        | {"min_depth": 0, "max_depth": 0, "kernel_size": 1, **_fixed("apply_sigmoid_to_scores")},
        weight_shared_convolutional_box_predictor=PREDICTOR
        | {"depth": 0, "kernel_size": 3, "share_prediction_tower": False},
    ),
    "anchor_generator": ANCHORS,
    "post_processing": POST_PROCESSING,
    "normalize_loc_loss_by_codesize": False,
    "loss": {
        "localization_loss": OneOf(weighted_smooth_l1={"delta": 1.0, **ANCHORWISE}, weighted_giou={}),
        "classification_loss": OneOf(
            weighted_softmax=ANCHORWISE,
            weighted_sigmoid=ANCHORWISE,
            weighted_sigmoid_focal={"gamma": 2.0, "alpha": 0.0, **ANCHORWISE},
            quality_focal={"gamma": 2.0},  # Ours.
        ),
        "hard_example_miner": {
            "num_hard_examples": 64,
            "iou_threshold": 0.99,
            "loss_type": ("BOTH", "CLASSIFICATION"),
            "max_negatives_per_positive": 0,
            "min_negatives_per_image": 0,
        },
        "classification_weight": 1.0,
        "localization_weight": 1.0,
    },
    "freeze_batchnorm": False,
    "photo_class": PHOTO_CLASS,
    **_fixed("normalize_loss_by_num_matches"),
    **_no_effect(inplace_batchnorm_update=False, encode_background_as_zeros=False),
}
FASTER_RCNN = {
    "num_classes": 0,
    "image_resizer": RESIZER,
    "feature_extractor": EXTRACTOR | {"first_stage_features_stride": 16, "batch_norm_trainable": False},
    "first_stage_anchor_generator": ANCHORS,
    "first_stage_box_coder": BOX_CODER,  # Ours.
    "first_stage_box_predictor_conv_hyperparams": HYPERPARAMS,
    "first_stage_box_predictor_kernel_size": 3,
    "first_stage_box_predictor_depth": 512,
    "first_stage_positive_iou": 0.7,  # Ours.
    "first_stage_minibatch_size": 256,
    "first_stage_positive_balance_fraction": 0.5,
    "first_stage_nms_candidates": 1000,  # Ours.
    "first_stage_nms_iou_threshold": 0.7,
    "first_stage_max_proposals": 300,
    "first_stage_localization_loss_weight": 1.0,
    "first_stage_objectness_loss_weight": 1.0,
    "initial_crop_size": 14,
    "maxpool_kernel_size": 2,
    "maxpool_stride": 2,
    "second_stage_box_predictor": OneOf(
        mask_rcnn_box_predictor={
            "fc_hyperparams": HYPERPARAMS,
            "dense_units": 4096,  # Ours.
            "use_dropout": False,
            "dropout_keep_probability": 0.5,
            "share_box_across_classes": False,
            **_fixed("box_code_size"),
        }
    ),
    "second_stage_batch_size": 64,
    "second_stage_balance_fraction": 0.25,
    "second_stage_post_processing": POST_PROCESSING,
    "second_stage_localization_loss_weight": 1.0,
    "second_stage_classification_loss_weight": 1.0,
    "clip_anchors_to_image": False,
    "photo_class": PHOTO_CLASS,
    **_fixed("number_of_stages", "first_stage_atrous_rate", "first_stage_nms_score_threshold"),
    **_no_effect(
        inplace_batchnorm_update=False,
        use_static_shapes=False,
        use_matmul_crop_and_resize=False,
        use_static_balanced_label_sampler=False,
        use_matmul_gather_in_matcher=False,
    ),
}
RATE = OneOf(
    constant_learning_rate={"learning_rate": 0.002},
    exponential_decay_learning_rate={
        "initial_learning_rate": 0.002,
        "decay_steps": 4000000,
        "decay_factor": 0.95,
        "staircase": True,
        "min_learning_rate": 0.0,
    },
    manual_step_learning_rate={
        "initial_learning_rate": 0.002,
        "schedule": [{"step": 0, "learning_rate": 0.002}],
        "warmup": False,
    },
    cosine_decay_learning_rate={
        "learning_rate_base": 0.002,
        "total_steps": 4000000,
        "warmup_learning_rate": 0.0002,
        "warmup_steps": 10000,
        "hold_base_rate_steps": 0,
    },
)
OPTIMIZER = {
    "momentum_optimizer": {"learning_rate": RATE, "momentum_optimizer_value": 0.9},
    "adam_optimizer": {"learning_rate": RATE, "epsilon": 1e-8, "weight_decay": 0.0},  # `weight_decay` is ours.
    "rms_prop_optimizer": {"learning_rate": RATE, "momentum_optimizer_value": 0.9, "decay": 0.9, "epsilon": 1.0},
    "adagrad_optimizer": {"learning_rate": RATE},  # Ours.
    "use_moving_average": True,
    "moving_average_decay": 0.9999,
}
AUGMENTATION = OneOf({name: {f.name: f.default for f in dataclasses.fields(step)} for name, step in STEPS.items()})
TRAIN_CONFIG = {
    "batch_size": 32,
    "num_steps": 0,
    "data_augmentation_options": [AUGMENTATION],
    "optimizer": OPTIMIZER,
    "later_stage": [{"from_share": 0.0, "optimizer": OPTIMIZER}],  # Ours.
    "gradient_clipping_by_norm": 0.0,
    "backbone_rate": 1.0,  # Ours.
    "first_input_only_from_share": 1.0,  # Ours.
    "alternating_training": False,  # Ours.
    "fine_tune_checkpoint": "",
    "use_bfloat16": False,
    **_no_effect(
        max_number_of_boxes=100,
        unpad_groundtruth_tensors=True,
        sync_replicas=False,
        startup_delay_steps=15.0,
        replicas_to_aggregate=1,
        fine_tune_checkpoint_type="",
        from_detection_checkpoint=False,
        load_all_detection_checkpoint_vars=False,
        fine_tune_checkpoint_version=("V1", "V2"),
    ),
}
READER = {
    "label_map_path": "",
    "tf_record_input_reader": {"input_path": [""]},
    "sample_from_datasets_weights": [0.0],
    "num_epochs": 0,
    "crop_if_boxes_are_tiny": False,  # Ours.
    **_fixed("sample_1_of_n_examples"),
    **_no_effect(name="", shuffle=True, shuffle_buffer_size=2048, num_readers=64, max_number_of_boxes=100),
}
EVAL_CONFIG = {
    "use_moving_averages": False,
    "metrics_set": [""],
    **_no_effect(
        batch_size=1, num_examples=5000, num_visualizations=10, max_evals=0, include_metrics_per_category=False
    ),
}
Config = message_class(
    "pipeline",
    {
        "model": OneOf(ssd=SSD, faster_rcnn=FASTER_RCNN),
        "train_config": TRAIN_CONFIG,
        "train_input_reader": READER,
        "eval_config": EVAL_CONFIG,
        "eval_input_reader": [READER],
    },
)


def as_text(config: Any) -> str:
    return str(text_format.MessageToString(config, as_utf8=True))
