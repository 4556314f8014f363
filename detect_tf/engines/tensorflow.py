"""Training on TensorFlow, alone or as one of the workers in `TF_CONFIG`."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import keras
import tensorflow as tf

from detect_tf import cluster
from detect_tf.engines import Step, gpu_policy

COMPILES_PREDICTION = False  # XLA halves the speed of convolutions on a CPU.
WORTH_COMPILING = 400_000_000  # Updates of a weight. Compiling takes 8 s, and saves 20 ns on each.
AVX2, AVX512 = 11, 13  # OpenCV's numbers for these instruction sets.


class Conv2D(keras.layers.Conv2D):
    """Without AVX-512, TensorFlow 2.22 takes 500 times as long over a batch of one, unless the weights are constants.

    So there a lone picture goes through beside a copy of itself.
    """

    is_exporting = False

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        is_slow = cv2.checkHardwareSupport(AVX2) and not cv2.checkHardwareSupport(AVX512) and not has_gpu()
        if inputs.shape[0] == 1 and is_slow and not self.is_exporting:
            return super().convolution_op(tf.concat([inputs, inputs], 0), kernel)[:1]
        return super().convolution_op(inputs, kernel)


class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's layer on TensorFlow's fused kernel, which reads a map twice instead of a dozen times."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not (training and self.trainable and len(inputs.shape) == 4):
            return super().call(inputs, training=training)
        gain = self.gamma.value if self.scale else tf.ones(inputs.shape[-1:])
        shift = self.beta.value if self.center else tf.zeros(inputs.shape[-1:])
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(inputs, gain, shift, epsilon=self.epsilon)
        count = tf.cast(tf.size(inputs) // inputs.shape[-1], "float32")
        unbiased_to_plain = (count - 1) / count
        for running, now in ((self.moving_mean, mean), (self.moving_variance, variance * unbiased_to_plain)):
            running.assign(self.momentum * running.value + (1 - self.momentum) * now)
        return outputs


def gpu_name() -> str | None:
    gpus = tf.config.list_physical_devices("GPU")
    return tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name) if gpus else None


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, tf.errors.ResourceExhaustedError)


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def mixed_policy(network: keras.Model) -> str:
    """The fastest precision in which this hardware trains the network well."""
    if gpus := tf.config.list_physical_devices("GPU"):
        return gpu_policy(tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0, 0))[0])
    processor = Path("/proc/cpuinfo")
    has_it = processor.exists() and "avx512_bf16" in processor.read_text()
    # In bfloat16, oneDNN is slow at depthwise gradients.
    is_slow = any(isinstance(layer, keras.layers.DepthwiseConv2D) for part in network.layers for layer in part.layers)
    return "mixed_bfloat16" if has_it and not is_slow else "float32"


@functools.cache
def _strategy() -> Any:
    if cluster.place().count == 1:
        return None
    tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[:1], "GPU")
    return tf.distribute.MultiWorkerMirroredStrategy()


def connect() -> None:
    """Meet the other workers, which must come before the first tensor."""
    _strategy()


def scope() -> Any:
    """Variables made in here are kept equal on all workers."""
    return _strategy().scope() if _strategy() else contextlib.nullcontext()


def agree(value: float) -> float:
    """The mean of the workers' values. Each waits for all."""
    if not (strategy := _strategy()):
        return value
    return float(strategy.reduce("MEAN", tf.constant(value, tf.float64), axis=None))


def compiled(function: Callable[..., Any]) -> Any:
    return tf.function(function, autograph=False, jit_compile=True)


def gradient(function: Callable[[Any], Any], inputs: Any) -> Any:
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        value = function(inputs)
    return tape.gradient(value, inputs, unconnected_gradients="zero")


def make_step(network: keras.Model, optimizer: keras.Optimizer, steps: int | None) -> Step:
    """`steps` is the length of the whole training, if that is known."""
    variables = network.trainable_variables
    strategy = _strategy()
    function = functools.partial(tf.function, autograph=False)

    @function(jit_compile=has_gpu() and not strategy)
    def differentiate(batch: dict[str, Any]) -> tuple[Any, Any]:
        with tf.GradientTape() as tape:
            losses = network(batch)
            total = optimizer.scale_loss(tf.reduce_sum(losses))
        return losses, tape.gradient(total, variables, unconnected_gradients="zero")

    # XLA does pay for the update, even on a CPU: it turns a dozen passes over each weight into one.
    is_brief = bool(steps and steps * network.count_params() < WORTH_COMPILING) and not has_gpu()
    update = function(lambda gradients: optimizer.apply(gradients, variables), jit_compile=not is_brief)

    def alone(batch: dict[str, Any]) -> Any:
        losses, gradients = differentiate(batch)
        update(gradients)
        return losses

    def replica(batch: dict[str, Any]) -> Any:
        losses, gradients = differentiate.python_function(batch)
        statistics = [v for v in network.non_trainable_weights if v.name.startswith("moving_")]
        own = losses, gradients, [tf.identity(variable.value) for variable in statistics]
        losses, gradients, means = tf.distribute.get_replica_context().all_reduce("MEAN", own)
        for variable, mean in zip(statistics, means, strict=True):
            variable.assign(mean)
        # Averaged first, so that clipping sees the whole batch. The optimiser then sums what it is given.
        optimizer.apply([gradient / strategy.num_replicas_in_sync for gradient in gradients], variables)
        return losses

    return function(lambda batch: strategy.run(replica, (batch,))) if strategy else alone  # type: ignore[no-any-return]
