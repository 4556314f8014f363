import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from detect_tf import engines
from detect_tf.modeling import anchors, layers, losses, matching, regions
from detect_tf.pipeline_config.settings import AnchorGrid, IouMatcher, Selection
from riceleaf_tools.inference import views

seeds = st.integers(0, 10**6)


def random_boxes(rng, *shape):
    corner = rng.uniform(0, 40, (*shape, 2))
    return np.concatenate([corner, corner + rng.uniform(5, 30, corner.shape)], -1).astype(np.float32)


@given(seeds)
def test_decoding_undoes_encoding(seed):
    boxes, priors = random_boxes(np.random.default_rng(seed), 2, 20)
    offsets = anchors.encode(boxes, priors, (10, 10, 5, 5))
    np.testing.assert_allclose(anchors.decode(ops.array(offsets), priors, (10, 10, 5, 5), ops), boxes, atol=1e-3)


def test_anchors_come_by_row_column_and_shape():
    laid = anchors.lay_out([AnchorGrid(((4, 2), (2, 4)))], [(2, 3)], (30, 40))
    assert laid[[0, 1, 2, 6]].tolist() == [[3, 9, 7, 11], [4, 8, 6, 12], [13, 9, 17, 11], [3, 29, 7, 31]]
    groups = anchors.groups([AnchorGrid(((4, 2), (2, 4))), AnchorGrid(((9, 9),))], [(1, 3), (1, 2)])
    assert [group.tolist() for group in groups] == [[0, 2, 4], [1, 3, 5], [6, 7]]


@pytest.mark.parametrize("xp", [np, ops])
@pytest.mark.parametrize(("force", "expected"), [(False, [1, -1, 0, 0]), (True, [1, -1, 2, 0])])
def test_matching(xp, force, expected):
    priors = np.float32([[0, 0, 10, 10], [0, 0, 10, 22], [50, 50, 70, 70], [90, 90, 99, 99]])
    boxes, ids = np.float32([[0, 0, 10, 10], [55, 55, 57, 57], [0, 0, 0, 0]]), np.int32([1, 2, 0])
    labels, matched = matching.by_iou(xp.array(priors), xp.array(boxes), xp.array(ids), IouMatcher(0.5, 0.4, force), xp)
    assert np.array(labels).tolist() == expected
    assert np.array(matched)[2].tolist() == [55, 55, 57, 57]


@given(seeds)
def test_both_kinds_of_nms_equal_tensorflows(seed):
    boxes, scores = random_boxes(np.random.default_rng(seed), 60), np.linspace(1, 0.1, 60, dtype=np.float32)
    expected = tf.image.non_max_suppression(boxes, scores, 60, 0.3).numpy()
    assert np.flatnonzero(regions.survivors(ops.array(boxes[None]), 0.3)[0]).tolist() == expected.tolist()
    found, *_ = views.select(boxes[:, None], scores[:, None], Selection(0, 0.3, 99, 99))
    np.testing.assert_array_equal(found, boxes[expected])


def test_voting_moves_a_kept_box_toward_its_close_rivals_only():
    boxes, scores = np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [5, 0, 15, 10]]), np.float32([0.8, 0.4, 0.7])
    found, *_ = views.select(boxes[:, None], scores[:, None], Selection(0, 0.3, 9, 9, vote_iou=0.6))
    np.testing.assert_allclose(found, [[0.2, 0, 10.2, 10]], atol=1e-5)


def test_region_crops_equal_tensorflows_crop_and_resize():
    rng = np.random.default_rng(0)
    features, boxes = rng.normal(size=(2, 80, 90, 3)).astype(np.float32), random_boxes(rng, 2, 5) + 1
    # TensorFlow's box runs from the first sample to the last, between the centres of the outer cells.
    inset = np.tile(boxes[..., 2:] - boxes[..., :2], 2) / 14 * [1, 1, -1, -1]
    theirs = ((boxes + inset - 0.5) / [89, 79, 89, 79])[..., [1, 0, 3, 2]].reshape(-1, 4)
    expected = tf.image.crop_and_resize(features, theirs, np.repeat([0, 1], 5), (7, 7))
    np.testing.assert_allclose(regions.crop(ops.array(features), ops.array(boxes), 7), expected, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"scale": False, "center": False}])
def test_fused_batch_norm_equals_kerass(options):
    x, results = tf.constant(np.random.default_rng(0).normal(2, 3, (2, 3, 3, 4)), "float32"), []
    for kind in (engines.current().BatchNormalization, keras.layers.BatchNormalization):
        layer = kind(momentum=0.7, **options)
        slope = engines.current().gradient(lambda x, layer=layer: ops.sum(layer(x, training=True) ** 3), x)
        results.append([slope, layer(x, training=True), layer(x), *layer.get_weights()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_upsampling_equals_tensorflows():
    x = np.random.default_rng(0).normal(size=(2, 3, 5, 4)).astype(np.float32)
    np.testing.assert_allclose(layers.doubled(ops.array(x), 6, 9), tf.image.resize(x, (6, 10))[:, :, :9], atol=1e-6)


def test_losses_have_their_closed_forms():
    assert float(losses.smooth_l1(ops.array([0.5, -3.0, 0, 0]))) == 0.125 + 2.5
    pairs = ops.array([[0.0, 0, 1, 1], [0, 0, 2, 1]]), ops.array([[2.0, 0, 3, 1], [1, 0, 3, 1]])
    np.testing.assert_allclose(losses.iou_and_giou_loss(*pairs), [[0, 1 / 3], [4 / 3, 2 / 3]], atol=1e-4)
    assert float(losses.softmax_entropy(ops.log(ops.array([1.0, 3.0])), ops.array(1))) == pytest.approx(-np.log(0.75))
    focal = losses.sigmoid_focal(ops.log(ops.array([3.0, 3.0])), ops.array([1.0, 0.0]), 0.25, 2)
    np.testing.assert_allclose(focal, [-0.25 * 0.25**2 * np.log(0.75), -0.75 * 0.75**2 * np.log(0.25)], rtol=1e-5)


def test_hard_negatives_are_the_worst_three_per_positive_even_without_positives():
    loss = ops.array([[9.0, 9, 9, 1, 2, 3, 4, 5, 6, 7]] * 2)
    labels = ops.array([[1, 2, -1] + [0] * 7, [0] * 10])
    chosen = np.array(losses.hardest_negatives(loss, labels, 3, 0, 0))
    assert [np.flatnonzero(row).tolist() for row in chosen] == [[4, 5, 6, 7, 8, 9], [0, 1, 2]]


@given(seeds, st.integers(0, 30), st.integers(0, 30))
def test_a_sample_holds_its_share_of_positives_and_no_ignored_anchor(seed, positives, negatives):
    labels = np.int32([[1] * positives + [0] * negatives + [-1] * (64 - positives - negatives)])
    at, real = losses.sample(
        ops.array(labels), ops.array(np.random.default_rng(seed).random((1, 64), np.float32)), 16, 0.25
    )
    wanted = min(positives, 4)
    assert sorted(labels[0][np.array(at)[np.array(real)]]) == [0] * min(negatives, 16 - wanted) + [1] * wanted


def test_a_lone_picture_has_the_maps_and_gradients_of_keras_own_convolution():
    lone = tf.random.stateless_normal((1, 6, 5, 4), (0, 0))
    ours, theirs = engines.current().Conv2D(3, 3), keras.layers.Conv2D(3, 3)
    for layer in (ours, theirs):
        layer.build(lone.shape)
    theirs.set_weights(ours.get_weights())
    with tf.GradientTape(persistent=True) as tape:
        found, expected = ours(lone), theirs(lone)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(tape.gradient(found, ours.kernel), tape.gradient(expected, theirs.kernel), atol=1e-4)
