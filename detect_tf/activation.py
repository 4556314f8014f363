"""Activation maps: where in a photo a detector finds its evidence for each class."""

import functools

import cv2
import numpy as np
from keras import ops

from detect_tf import engines
from detect_tf.detector import Detector
from detect_tf.layers import Tensor
from tools import photos


def maps(detector: Detector, pixels: np.ndarray) -> np.ndarray:
    """[K, H, W] over the picture, from 0 up to each class's best score.

    As in HiResCAM (Draelos and Carin, 2020), a cell counts by its features times the gradient of the class's scores.
    """
    network, (framed, (width, height)) = detector.network, detector.framed(pixels)
    features = network.backbone(framed[None], training=False)["maps"]
    best = np.asarray(network.predict_on_batch(framed[None])[1]).max((0, 1))

    def evidence(index: int, features: list[Tensor]) -> Tensor:
        return ops.sum(ops.square(network.read(features)[1][..., index]))

    heats = []
    for index, score in enumerate(best):
        slopes = engines.current().gradient(functools.partial(evidence, index), features)
        levels = [np.asarray(ops.relu(ops.sum(x * slope, -1)))[0] for x, slope in zip(features, slopes, strict=True)]
        heat = np.sum([cv2.resize(cv2.GaussianBlur(x, (0, 0), 0.7), network.spec.size) for x in levels], 0)
        heat = photos.resize(heat[:height, :width], *photos.size_of(pixels))
        heats.append(heat * score / max(heat.max(), 1e-30))
    return np.stack(heats)
