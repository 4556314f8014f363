"""Builds a trunk's layers, and notes which of timm's weights each one takes."""

from dataclasses import replace
from typing import Any

from keras import layers

from detect_tf import engines
from detect_tf.modeling.layers import Tensor, activate, normalise, weighted
from detect_tf.pipeline_config.settings import Backbone

Stages = dict[int, Tensor]  # By stride.
TIMM_NORM = {"epsilon": 1e-5, "center": True, "scale": True}


class BackboneBuilder:
    def __init__(self, net: Backbone) -> None:
        self.net = net
        self.stride = 1
        self.sources: dict[str, tuple[str, str | None]] = {}  # A layer's convolution and batch norm in timm.

    @property
    def frozen(self) -> bool:
        return self.stride <= self.net.frozen_stride

    def conv(
        self,
        x: Tensor,
        depth: int | None,
        kernel: int,
        name: str,
        norm: str | None,
        activation: str | None,
        stride: int = 1,
        source: str = "",
    ) -> Tensor:
        """A convolution padded as PyTorch does it; depthwise without `depth`.

        Batch normalisation that does not train is only a scale and a bias. It gets no layer: the loader folds it in.
        """
        style = self.net.style
        separate = norm and style.batch_norm and self.net.norm_trains and not self.frozen
        style = replace(style, activation=activation, batch_norm=style.batch_norm | TIMM_NORM if separate else None)  # type: ignore[operator]
        options: dict[str, Any] = {"name": name, "strides": stride, "use_bias": not separate, "padding": "same"}
        if stride > 1 and kernel > 1 and not (x.shape[1] % 2 and x.shape[2] % 2):
            x = layers.ZeroPadding2D(kernel // 2)(x)
            options["padding"] = "valid"
        if depth:
            layer = engines.current().Conv2D(depth, kernel, **options, **weighted(style))
        else:
            layer = layers.DepthwiseConv2D(
                kernel, **options, depthwise_initializer=weighted(style)["kernel_initializer"]
            )
        layer.trainable = not self.frozen
        self.sources[name] = (source or name, norm)
        return activate(normalise(layer(x), style, name), style)
