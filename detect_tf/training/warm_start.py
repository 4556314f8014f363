"""Starting weights: timm's ImageNet backbones, and earlier models with other classes."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from detect_tf import checkpoint
from detect_tf.modeling.backbones.builder import TIMM_NORM, BackboneBuilder
from detect_tf.modeling.network import Network, layer_of
from detect_tf.pipeline_config import settings
from riceleaf_tools.data import diseases
from riceleaf_tools.util import hub
from riceleaf_tools.util.errors import UserError

NORM_NAMES = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var"}


def load_pretrained(builder: BackboneBuilder, variables: dict[str, Any]) -> None:
    """Fill those of `variables` that belong to the trunk from timm's weights."""
    name = builder.net.pretrained
    if not (wanted := {layer: source for layer, source in builder.sources.items() if f"{layer}/kernel" in variables}):
        return
    advice = "Give a local .safetensors file as pretrained_weights, or train from scratch with --config ssd_light"
    theirs = checkpoint.read_arrays(hub.weights(name, advice))
    for layer, (conv, norm) in wanted.items():
        try:
            arrays = _converted(theirs, layer, conv, norm, fold=f"{layer}/bias" in variables)
        except KeyError as missing:
            raise UserError(f"{name}: not weights of {builder.net.name}: it lacks {missing}") from None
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
    if _is_depthwise(layer):
        kernel = kernel.swapaxes(2, 3)
    if not norm:
        return {f"{layer}/kernel": kernel, f"{layer}/bias": theirs[f"{conv}.bias"]}
    stats = {ours: theirs[f"{norm}.{name}"].astype(np.float32) for ours, name in NORM_NAMES.items()}
    if not fold:
        return {f"{layer}/kernel": kernel} | {f"{layer}_bn/{name}": array for name, array in stats.items()}
    return _folded(layer, kernel, stats)


def _is_depthwise(layer: str) -> bool:
    """Keras keeps such a kernel's channels on its third axis."""
    return layer.endswith("conv_dw")


def _folded(layer: str, kernel: np.ndarray, stats: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A trunk's convolution and its batch norm as one convolution."""
    gain = stats["gamma"] / np.sqrt(stats["moving_variance"] + TIMM_NORM["epsilon"])
    scaled = kernel * (gain[:, None] if _is_depthwise(layer) else gain)
    return {f"{layer}/kernel": scaled, f"{layer}/bias": stats["beta"] - stats["moving_mean"] * gain}


def fine_tune(network: Network, model: Path, names: list[str]) -> tuple[frozenset[str], str]:
    """Take each layer of `model` that has the same name and shapes. Returns their weights' names, and a summary.

    A class that `model` knows keeps its outputs. A new one starts from the mean of those of its diseases.
    """
    path = checkpoint.locate(model)
    known = checkpoint.read_header(path).classes
    variables = network.named_weights()
    stored = _fitted(checkpoint.read_arrays(path), variables, known, names, network.spec)
    layers: dict[str, list[str]] = {}
    for key in variables:
        layers.setdefault(layer_of(key), []).append(key)
    taken = {
        layer: keys
        for layer, keys in layers.items()
        if all(key in stored and stored[key].shape == variables[key].shape for key in keys)
    }
    if 2 * len(taken) < len(layers):
        raise UserError(f"{path}: only {len(taken)} of this network's {len(layers)} layers are in it. Use its config")
    loaded = frozenset(key for keys in taken.values() for key in keys)
    for key in loaded:
        variables[key].assign(stored[key])
    summary = f"Loaded {len(taken)} of {len(layers)} layers from {path}, which knows {', '.join(known)}"
    if new := [name for name in names if name not in diseases.matching(names, known)]:
        summary += f". New classes: {', '.join(new)}"
    if reset := [layer for layer in layers if layer not in taken]:
        summary += f". Reset: {', '.join(reset)}"
    return loaded, summary


def _fitted(
    stored: dict[str, np.ndarray], wanted: Collection[str], known: list[str], names: list[str], spec: settings.Detector
) -> dict[str, np.ndarray]:
    """Weights for the classes `known` as weights for `names`, without the batch norms that `wanted` lacks."""
    arrays = {key: array.astype(np.float32) for key, array in stored.items()}
    mixing = _class_mixing(known, names)
    for key in arrays.keys() & set(wanted):
        if (per_class := _per_class(layer_of(key), mixing, spec)) is not None:
            *rest, outputs = arrays[key].shape
            if outputs % len(per_class) == 0:
                by_class = arrays[key].reshape(*rest, -1, len(per_class))
                arrays[key] = (by_class @ per_class).reshape(*rest, -1)
    for key in wanted:
        layer = layer_of(key)
        if key == f"{layer}/bias" and key not in arrays and f"{layer}_bn/gamma" in arrays:
            statistics = {name: arrays[f"{layer}_bn/{name}"] for name in NORM_NAMES}
            arrays |= _folded(layer, arrays[f"{layer}/kernel"], statistics)
    return arrays


def _class_mixing(known: list[str], names: list[str]) -> np.ndarray:
    """[known, names]: how much each known class gives to each of `names`."""
    same = diseases.matching(names, known)
    lesions = np.array([not diseases.is_healthy(name) or len(known) == 1 for name in known], np.float32)
    columns = [np.array(known) == same[name] if name in same else lesions / lesions.sum() for name in names]
    return np.stack(columns, axis=1).astype(np.float32)


def _per_class(layer: str, mixing: np.ndarray, spec: settings.Detector) -> np.ndarray | None:
    """`mixing` for the outputs of `layer` at one anchor, or None if those do not depend on the classes."""
    if layer == "photo_classes":
        return mixing
    if layer.endswith("classes"):
        has_background = not isinstance(spec, settings.Ssd) or spec.softmax
        return np.asarray(block_diag(1, mixing), np.float32) if has_background else mixing
    if layer == "boxes" and isinstance(spec, settings.FasterRcnn) and not spec.one_box:
        return np.kron(mixing, np.eye(4, dtype=np.float32))
    return None
