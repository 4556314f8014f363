"""The fields that the Object Detection API's TF2 zoo configs use mean what they mean there."""

import numpy as np
import pytest
from helpers import STORED, as_boxes, edited
from jobs import job
from keras import ops

from detect_tf import checkpoint
from detect_tf.augment import geometry
from detect_tf.augment.steps import Sample
from detect_tf.modeling import detector, regions
from detect_tf.pipeline_config import config
from detect_tf.training import validation
from riceleaf_tools.util.errors import UserError

TRAINING = """
train_config: {
  batch_size: 64 sync_replicas: true startup_delay_steps: 0 replicas_to_aggregate: 8 num_steps: 25000
  max_number_of_boxes: 100 unpad_groundtruth_tensors: false
  fine_tune_checkpoint_version: V2 fine_tune_checkpoint_type: "classification"
  optimizer { momentum_optimizer: { learning_rate: { cosine_decay_learning_rate {} } } use_moving_average: false }
  data_augmentation_options { random_square_crop_by_scale { scale_min: 0.6 scale_max: 1.3 } }
  data_augmentation_options { random_jpeg_quality {} }
}
"""
PYRAMID = """model { faster_rcnn {
  num_classes: 3
  image_resizer { keep_aspect_ratio_resizer { min_dimension: 96 max_dimension: 96 pad_to_max_dimension: true } }
  feature_extractor {
    type: 'faster_rcnn_resnet18_fpn_keras' batch_norm_trainable: true depth_multiplier: 0.125
    fpn { min_level: 2 max_level: 6 additional_layer_depth: 16 }
  }
  first_stage_anchor_generator {
    multiscale_anchor_generator { min_level: 2 max_level: 6 aspect_ratios: [1, 2, 0.5] normalize_coordinates: false }
  }
  first_stage_box_predictor_conv_hyperparams { initializer { truncated_normal_initializer { stddev: 0.01 } } }
  first_stage_box_predictor_depth: 16 first_stage_max_proposals: 40 first_stage_nms_candidates: 100
  initial_crop_size: 6 maxpool_kernel_size: 2 maxpool_stride: 2 second_stage_batch_size: 32
  second_stage_box_predictor { mask_rcnn_box_predictor { share_box_across_classes: true } }
  use_static_shapes: true use_matmul_crop_and_resize: true clip_anchors_to_image: true
} }"""
LITE = """model { ssd {
  num_classes: 3
  image_resizer { fixed_shape_resizer { height: 64 width: 64 } }
  feature_extractor { type: 'ssd_light_fpn_keras' use_depthwise: true fpn { additional_layer_depth: 16 } }
  anchor_generator { multiscale_anchor_generator { aspect_ratios: [1.0, 2.0] } }
  box_predictor {
    weight_shared_convolutional_box_predictor { depth: 8 num_layers_before_predictor: 1 use_depthwise: true }
  }
  loss { classification_loss { weighted_sigmoid_focal {} } localization_loss { weighted_smooth_l1 {} } }
} }"""


def test_faster_rcnn_on_a_pyramid_learns(leaf_photos, tmp_path):
    small = job(tmp_path, PYRAMID + TRAINING, leaf_photos[::15], batch=4, rate=0.002)
    assert len(small.network.anchors) == 6 * (24**2 + 12**2 + 6**2 + 3**2 + 2**2)
    assert small.network.head.get_layer("boxes").kernel.shape == (1024, 4)
    assert small.run(steps=250).step == 250
    examples = small.feed.examples

    assert validation.validate(detector.Detector.load(tmp_path / "model"), examples)["mAP50"] > 0.6


def test_each_region_is_cropped_from_the_map_that_suits_its_size():
    rng = np.random.default_rng(0)
    strides = (4, 8, 16, 32)
    maps = [rng.normal(size=(2, 640 // stride, 512 // stride, 3)).astype(np.float32) for stride in strides]
    sides = np.array([10, 111, 113, 223, 225, 500])
    corners = rng.uniform(0, 12, (2, len(sides), 2))
    boxes = np.concatenate([corners, corners + sides[:, None]], -1).astype(np.float32)
    crops = np.reshape(regions.crop_pyramid(list(map(ops.array, maps)), strides, ops.array(boxes), 7), (2, 6, 7, 7, 3))
    for index, level in enumerate([0, 0, 1, 1, 2, 3]):
        alone = regions.crop(ops.array(maps[level]), ops.array(boxes[:, [index]] / strides[level]), 7)
        np.testing.assert_allclose(crops[:, index], alone, atol=1e-3)


def test_the_apis_defaults_hold_and_its_layers_may_be_separable():
    pipeline = config.parse(LITE + TRAINING, "")
    assert pipeline.model.backbone.strides == (8, 16, 32, 64, 128)
    assert not pipeline.training.mixed_precision
    assert pipeline.training.augmentations[1].min_jpeg_quality == 0
    shapes = {name: weight.shape for name, weight in detector.build(pipeline).named_weights().items()}
    for tower in ("head_conv0", "head_box_conv0"):
        assert (shapes[f"{tower}_depthwise/kernel"], shapes[f"{tower}/kernel"]) == ((3, 3, 16, 1), (1, 1, 16, 8))
    assert shapes["extra64_depthwise/kernel"] == (3, 3, 32, 1)


@pytest.mark.parametrize(("log_uniform", "median"), [(False, 1.05), (True, 0.447)])
def test_scales_are_drawn_uniformly_unless_a_config_says_otherwise(log_uniform, median):
    rng = np.random.default_rng(0)
    sample = Sample(np.zeros((20, 20, 3), np.uint8), as_boxes([("a", 9, 9, 11, 11)]))
    step = geometry.ScaleJitter(output_size=20, log_uniform=log_uniform)
    sides = [np.ptp(step(sample, rng, None).boxes.xyxy[0, ::2]) for _ in range(1000)]
    assert np.median(sides) / 2 == pytest.approx(median, rel=0.12)


def test_a_square_crops_side_is_one_of_eight_multiples_of_the_longer_side():
    rng = np.random.default_rng(0)
    sample = Sample(np.zeros((60, 100, 3), np.uint8), as_boxes([("a", 9, 9, 11, 11)]))
    sides = sorted({geometry.SquareCrop()(sample, rng, None).size for _ in range(100)})
    np.testing.assert_allclose(sides, [(side, side) for side in range(60, 131, 10)], atol=1)


def test_an_unsupported_network_is_named_before_the_fields_that_only_it_has():
    text = edited("ssd_light", type="'ssd_efficientnet-b0_bifpn_keras'")
    with pytest.raises(UserError, match=r"line \d+: type 'ssd_efficientnet-b0_bifpn_keras' is not supported"):
        config.parse(text.replace("num_classes", "add_background_class: false num_classes"), "d0.config")


def test_a_zoo_checkpoint_is_refused_with_what_to_write_instead(leaf_photos, tmp_path):
    text = LITE + TRAINING.replace("batch_size", 'fine_tune_checkpoint: "zoo/resnet50.ckpt-1" batch_size')
    with pytest.raises(UserError, match=r"TensorFlow checkpoints cannot be read.*pretrained_weights"):
        job(tmp_path, text, leaf_photos[:1])


def test_the_first_releases_checkpoints_keep_the_defaults_that_they_were_trained_with():
    pipeline = config.parse(checkpoint.read_header(STORED / "detector_1/ssd_demo" / checkpoint.BEST).config, "")
    assert pipeline.model.one_tower
    assert pipeline.model.backbone.strides[-1] == 32
    assert pipeline.training.mixed_precision
    assert pipeline.training.augmentations[0].log_uniform
    assert config.load(STORED / "detector_1/ssd_demo/template.config").model.backbone == pipeline.model.backbone
