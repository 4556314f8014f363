"""Our records and box maths, judged by tf-models-official and keras-cv."""

import keras_cv
import numpy as np
import pytest
import tensorflow as tf
from official.vision.dataloaders.tf_example_decoder import TfExampleDecoder
from official.vision.evaluation.coco_evaluator import COCOEvaluator
from official.vision.ops import iou_similarity
from official.vision.utils.object_detection import box_list, faster_rcnn_box_coder

from detect_tf.modeling import anchors
from riceleaf_tools.data import dataset
from riceleaf_tools.inference import views
from riceleaf_tools.inference.settings import Selection
from riceleaf_tools.metrics import ap
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, iou

YX = [1, 0, 3, 2]
pytestmark = pytest.mark.filterwarnings("ignore")


def random_boxes(seed, count=40):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, 60, (count, 2))
    return np.hstack([corner, corner + rng.uniform(8, 40, corner.shape)]).astype(np.float32)


def test_their_decoder_reads_our_records(leaf_records, leaf_photos):
    train, classes = [photo for photo in leaf_photos if photo.split == "train"], dataset.class_names(leaf_photos)
    decoded = tf.data.TFRecordDataset(str(leaf_records / "train.record")).map(TfExampleDecoder().decode)
    for photo, example in zip(train, decoded, strict=True):
        np.testing.assert_array_equal(example["image"], images.read(photo.path).pixels)
        np.testing.assert_allclose(example["groundtruth_boxes"].numpy()[:, YX] * 128, photo.boxes.xyxy, atol=1e-4)
        assert [classes[i - 1] for i in example["groundtruth_classes"].numpy()] == photo.boxes.names.tolist()


def test_our_box_coder_equals_theirs():
    boxes, priors, scales = random_boxes(0), random_boxes(1), [10.0, 10.0, 5.0, 5.0]
    lists = [box_list.BoxList(tf.constant(side[:, YX])) for side in (boxes, priors)]
    theirs = faster_rcnn_box_coder.FasterRcnnBoxCoder(scales).encode(*lists).numpy()[:, YX]
    np.testing.assert_allclose(anchors.encode(boxes, priors, scales), theirs, atol=1e-4)
    np.testing.assert_allclose(anchors.decode(theirs, priors, scales), boxes, atol=1e-3)


def test_our_iou_equals_both_of_theirs():
    a, b = random_boxes(2), random_boxes(3, 25)
    np.testing.assert_allclose(iou(a, b), iou_similarity.iou(tf.constant(a[:, YX]), tf.constant(b[:, YX])), atol=1e-5)
    np.testing.assert_allclose(iou(a, b), keras_cv.bounding_box.compute_iou(a, b, "xyxy"), atol=1e-5)


def test_our_nms_equals_theirs():
    boxes, scores = random_boxes(4), np.random.default_rng(4).random((40, 1), np.float32)
    layer = keras_cv.layers.NonMaxSuppression(
        "xyxy", False, iou_threshold=0.4, confidence_threshold=0.1, max_detections=40
    )
    theirs = layer(boxes[None], scores[None])
    ours, *_ = views.select(boxes[:, None], scores, Selection(0.1, 0.4, 40, 40))
    np.testing.assert_allclose(ours, np.array(theirs["boxes"])[0, : int(theirs["num_detections"][0])], atol=1e-4)


def test_our_map_equals_their_evaluators():
    rng, count = np.random.default_rng(5), 6
    true = np.stack([random_boxes(seed, 8) for seed in range(count)])
    found, ids = true + rng.normal(0, 1.5, true.shape).astype(np.float32), rng.integers(1, 4, (count, 8))
    found_ids, scores = np.where(rng.random(ids.shape) < 0.8, ids, 1), rng.random(ids.shape, np.float32)
    common = {"source_id": np.arange(1, count + 1), "num_detections": np.full(count, 8)}
    truth = common | {
        "boxes": true[..., YX],
        "classes": ids,
        "height": np.full(count, 128),
        "width": np.full(count, 128),
    }
    detections = common | {
        "detection_boxes": found[..., YX],
        "detection_classes": found_ids,
        "detection_scores": scores,
    }
    evaluator = COCOEvaluator(None, include_mask=False, need_rescale_bboxes=False)
    evaluator.update_state(*(tf.nest.map_structure(tf.constant, side) for side in (truth, detections)))
    theirs = evaluator.result()
    ours = ap.mean_ap(ap.match(list(map(Boxes.of, true, ids)), list(map(Boxes.of, found, found_ids, scores)), "123"))
    assert [ours.mean(), ours[ap.AT_50], ours[ap.AT_75]] == pytest.approx(
        [theirs[k] for k in ("AP", "AP50", "AP75")], abs=1e-5
    )
