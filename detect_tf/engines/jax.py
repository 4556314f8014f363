"""Training on JAX, in one process."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import keras

from detect_tf import cluster
from detect_tf.engines import Step, gpu_policy
from riceleaf_tools.util.errors import UserError

COMPILES_PREDICTION = True
BatchNormalization = keras.layers.BatchNormalization
Conv2D = keras.layers.Conv2D


def gpu_name() -> str | None:
    return str(jax.devices()[0].device_kind) if has_gpu() else None


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


def has_gpu() -> bool:
    return bool(jax.default_backend() == "gpu")


def mixed_policy(network: keras.Model) -> str:
    """The fastest precision that this hardware has."""
    return gpu_policy(float(getattr(jax.devices()[0], "compute_capability", 0)))


def connect() -> None:
    if cluster.place().count > 1:
        raise UserError("TF_CONFIG names several workers, which needs the TensorFlow back end")


def scope() -> Any:
    return contextlib.nullcontext()


def agree(value: float) -> float:
    return value


def compiled(function: Callable[..., Any]) -> Any:
    return jax.jit(function)


def gradient(function: Callable[[Any], Any], inputs: Any) -> Any:
    return jax.grad(function)(inputs)


def make_step(network: keras.Model, optimizer: keras.Optimizer, steps: int | None) -> Step:
    """It is always compiled, however few the `steps`."""
    groups = network.trainable_variables, network.non_trainable_variables, optimizer.variables

    def total(weights: Any, others: Any, slots: Any, batch: dict[str, Any]) -> Any:
        losses, others = network.stateless_call(weights, others, batch)
        with keras.StatelessScope(list(zip(optimizer.variables, slots, strict=True))):
            return optimizer.scale_loss(losses.sum()), (losses, others)

    @jax.jit
    def advance(weights: Any, others: Any, slots: Any, batch: dict[str, Any]) -> Any:
        gradients, (losses, others) = jax.grad(total, has_aux=True)(weights, others, slots, batch)
        weights, slots = optimizer.stateless_apply(slots, gradients, weights)
        return losses, (weights, others, slots)

    def step(batch: dict[str, Any]) -> Any:
        losses, state = advance(*([variable.value for variable in group] for group in groups), batch)
        for group, values in zip(groups, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable._direct_assign(value)  # `assign` would check and convert each of several hundred.
        return losses

    return step
