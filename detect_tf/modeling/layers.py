"""Layers built in a `Style`. Each has an explicit name, because checkpoints store weights by name."""

from typing import Any

import keras
import numpy as np
from keras import layers

from detect_tf import engines
from detect_tf.pipeline_config.settings import Style

Tensor = Any


def weighted(style: Style) -> dict[str, Any]:
    """Arguments for a convolution or a dense layer."""
    regularizer = keras.regularizers.L2(style.l2) if style.l2 else None
    return {"kernel_initializer": keras.initializers.get(style.initializer), "kernel_regularizer": regularizer}


def normalise(x: Tensor, style: Style, name: str) -> Tensor:
    return engines.current().BatchNormalization(**style.batch_norm, name=f"{name}_bn")(x) if style.batch_norm else x


def activate(x: Tensor, style: Style) -> Tensor:
    return layers.Activation(style.activation)(x) if style.activation else x


def convolution(depth: int, kernel: int, style: Style, name: str, **options: Any) -> layers.Conv2D:
    options = {"padding": "same", "use_bias": not style.batch_norm} | weighted(style) | options
    return engines.current().Conv2D(depth, kernel, name=name, **options)


def depthwise(kernel: int, name: str, stride: int = 1) -> layers.DepthwiseConv2D:
    """The first half of a separable convolution. It starts with a gain of one."""
    start = keras.initializers.RandomNormal(stddev=1 / kernel)
    return layers.DepthwiseConv2D(kernel, stride, "same", use_bias=False, depthwise_initializer=start, name=name)


def conv(x: Tensor, depth: int, kernel: int, style: Style, name: str, **options: Any) -> Tensor:
    """Convolution, batch normalisation if the style has it, and activation."""
    return activate(normalise(convolution(depth, kernel, style, name, **options)(x), style, name), style)


def dense(x: Tensor, units: int, style: Style, name: str) -> Tensor:
    x = layers.Dense(units, use_bias=not style.batch_norm, name=name, **weighted(style))(x)
    return activate(normalise(x, style, name), style)


def interpolation(at: Tensor, length: int, xp: Any = np) -> Tensor:
    """[..., length]: the weights that read a line of cells at the positions `at`. `xp` is NumPy or `keras.ops`."""
    return xp.maximum(1 - xp.abs(xp.clip(at, 0, length - 1)[..., None] - np.arange(length, dtype=np.float32)), 0)


def doubled(x: Tensor, rows: int, columns: int) -> Tensor:
    """Bilinear upsampling by two, cut to that size. XLA rejects the gradient of TensorFlow's own in 16 bits."""

    def spread(new: int, old: int) -> Tensor:
        return keras.ops.array(interpolation(np.arange(new) / 2 - 0.25, old), x.dtype)

    def double(x: Tensor) -> Tensor:
        _, height, width, depth = x.shape
        wide = keras.ops.matmul(spread(columns, width), keras.ops.reshape(x, (-1, width, depth)))
        tall = keras.ops.matmul(spread(rows, height), keras.ops.reshape(wide, (-1, height, columns * depth)))
        return keras.ops.reshape(tall, (-1, rows, columns, depth))

    return layers.Lambda(double, output_shape=(rows, columns, x.shape[-1]))(x)


class ChannelNorm(layers.Layer):
    """SSD's L2 normalisation of conv4_3, with a learnt scale per channel that starts at 20."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.scale = self.add_weight(shape=shape[-1:], initializer=keras.initializers.Constant(20), name="scale")

    def call(self, x: Tensor) -> Tensor:
        return x * keras.ops.rsqrt(keras.ops.sum(x * x, axis=-1, keepdims=True) + 1e-10) * self.scale
