"""Activation maps: where in a photo a detector finds its evidence for each class."""

import functools

import cv2
import numpy as np
from keras import ops

from detect_tf import engines
from detect_tf.modeling.layers import Tensor
from detect_tf.modeling.network import Network
from riceleaf_tools.inference import views
from riceleaf_tools.vision import drawing, images


def maps(network: Network, pixels: np.ndarray) -> np.ndarray:
    """[K, H, W] over the picture, from 0 up to each class's best score. Classes too weak to be drawn stay at 0.

    As in HiResCAM (Draelos and Carin, 2020), a cell counts by its features times the gradient of the class's scores.
    """
    width, height = network.spec.frame.fit(size := images.size_of(pixels))
    [framed] = views.inputs(pixels, np.array(size, np.float32), network.spec.frame, 1)
    seen = network.backbone(framed[None], training=False)
    features = seen["maps"]
    best = np.asarray(network.scored(seen)[1]).max((0, 1))

    def evidence(index: int, features: list[Tensor]) -> Tensor:
        return ops.sum(ops.square(network.read(features)[1][..., index]))

    heats = np.zeros((len(best), *pixels.shape[:2]), np.float32)
    for index in np.argsort(-best)[: drawing.MAPS]:
        slopes = engines.current().gradient(functools.partial(evidence, int(index)), features)
        levels = [np.asarray(ops.relu(ops.sum(x * slope, -1)))[0] for x, slope in zip(features, slopes, strict=True)]
        heat = np.sum([cv2.resize(cv2.GaussianBlur(x, (0, 0), 0.7), network.spec.size) for x in levels], 0)
        heat = images.resize(heat[:height, :width], *size)
        heats[index] = heat * best[index] / max(heat.max(), 1e-30)
    return heats
