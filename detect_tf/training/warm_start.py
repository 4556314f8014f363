"""Starting weights: timm's ImageNet backbones, and earlier models with other classes."""

from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import checkpoint
from detect_tf.modeling.backbones.stack import TIMM_NORM, Stack
from detect_tf.modeling.network import Network, layer_of
from riceleaf_tools.data import classes
from riceleaf_tools.util import hub
from riceleaf_tools.util.errors import UserError

NORM_NAMES = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}


def load_pretrained(stack: Stack, variables: dict[str, Any]) -> None:
    """Fill those of `variables` that belong to the trunk from timm's weights."""
    name = stack.net.pretrained
    if not (wanted := {layer: source for layer, source in stack.sources.items() if f"{layer}/kernel" in variables}):
        return
    advice = "Give a local .safetensors file as pretrained_weights, or train from scratch with --config ssd_light"
    theirs = checkpoint.read_arrays(hub.weights(name, advice))
    for layer, (conv, norm) in wanted.items():
        try:
            arrays = _converted(theirs, layer, conv, norm, fold=f"{layer}/bias" in variables)
        except KeyError as missing:
            raise UserError(f"{name}: not weights of {stack.net.name}: it lacks {missing}") from None
        if layer.endswith("conv_dw"):  # Keras keeps a depthwise kernel's channels on its third axis.
            arrays[f"{layer}/kernel"] = arrays[f"{layer}/kernel"].swapaxes(2, 3)
        for key, array in arrays.items():
            if array.shape != variables[key].shape:
                raise UserError(
                    f"{name}: {key} is {array.shape} there but {variables[key].shape} here. "
                    "Pretrained weights need their own backbone type, at depth_multiplier 1"
                )
            variables[key].assign(array)


def _converted(
    theirs: dict[str, np.ndarray], layer: str, conv: str, norm: str | None, fold: bool
) -> dict[str, np.ndarray]:
    kernel = theirs[f"{conv}.weight"].astype(np.float32).transpose(2, 3, 1, 0)
    if not norm:
        return {f"{layer}/kernel": kernel, f"{layer}/bias": theirs[f"{conv}.bias"]}
    stats = {ours: theirs[f"{norm}.{name}"].astype(np.float32) for ours, name in NORM_NAMES.items()}
    if not fold:
        return {f"{layer}/kernel": kernel} | {f"{layer}_bn/{name}": array for name, array in stats.items()}
    gain = stats["gamma"] / np.sqrt(stats["moving_variance"] + TIMM_NORM["epsilon"])
    return {f"{layer}/kernel": kernel * gain, f"{layer}/bias": stats["beta"] - stats["moving_mean"] * gain}


def fine_tune(network: Network, model: Path, names: list[str]) -> tuple[frozenset[str], str]:
    """Take each layer of `model` that has the same name and shapes. Returns their weights' names, and a summary.

    Layers with an output per class are taken only if the classes are the same, in the same order.
    """
    path, layers = checkpoint.locate(model), dict[str, list[str]]()
    stored, before, variables = (
        checkpoint.read_arrays(path),
        checkpoint.read_header(path).classes,
        network.named_weights(),
    )
    same_classes = list(classes.known_as(before, names).values()) == names and len(before) == len(names)
    for key in variables:
        layers.setdefault(layer_of(key), []).append(key)
    taken = {
        layer: keys
        for layer, keys in layers.items()
        if all(key in stored and stored[key].shape == variables[key].shape for key in keys)
        and (same_classes or not (layer.endswith("classes") or layer == "boxes"))
    }
    if 2 * len(taken) < len(layers):
        raise UserError(f"{path}: only {len(taken)} of this network's {len(layers)} layers are in it. Use its config")
    loaded = frozenset(key for keys in taken.values() for key in keys)
    for key in loaded:
        variables[key].assign(stored[key])
    reset = ", ".join(layer for layer in layers if layer not in taken) or "none"
    return (
        loaded,
        f"Loaded {len(taken)} of {len(layers)} layers from {path}, which knows {', '.join(before)}. Reset: {reset}",
    )
