"""Detector checkpoints: one safetensors file with the weights, the config and the class names."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from detect_tf import included
from detect_tf.pipeline_config import upgrading
from riceleaf_tools.inference.exported import SHIPPED
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

FORMAT = 2
BEST = "best.safetensors"
LAST = "last.safetensors"


def _is_included(path: Path) -> bool:
    return path.resolve() == SHIPPED.resolve()


def locate(model: Path) -> Path:
    """The checkpoint that a MODEL argument means. The included detector counts as one."""
    if _is_included(model):
        return model
    if model.suffix.lower() in (".onnx", ".tflite") or (model / "saved_model.pb").exists():
        raise UserError(f"{model}: is an export, but this needs a checkpoint: the --out folder of `run` or `train`")
    for path in (model, model / BEST, model / LAST):
        if path.is_file():
            return path
    if re.search(r"ckpt(-\d+)?$", model.name):
        raise UserError(
            f"{model}: TensorFlow checkpoints cannot be read. Delete the config's fine_tune_checkpoint, and give its "
            'feature_extractor ImageNet weights, such as pretrained_weights: "timm/resnet50.a1_in1k"'
        )
    raise UserError(f"{model}: no trained model here. Give the --out folder of a finished `riceleaf run` or `train`")


def save(path: Path, header: Header, arrays: dict[str, np.ndarray]) -> None:
    metadata = {"kind": "riceleaf detector", "format": str(FORMAT), "header": json.dumps(dataclasses.asdict(header))}
    files.write(
        path,
        safetensors.numpy.save({key: np.asarray(a, order="C") for key, a in arrays.items()}, metadata),
        durable=True,
    )


def _open(path: Path) -> Any:
    try:
        return safetensors.safe_open(path, "numpy")
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except safetensors.SafetensorError as error:
        raise UserError(f"{path}: not a checkpoint, or damaged ({error})") from None


def read_header(path: Path) -> Header:
    if _is_included(path):
        return included.read_header()
    with _open(path) as file:
        metadata = file.metadata() or {}
    if metadata.get("kind") != "riceleaf detector":
        raise UserError(f"{path}: not a riceleaf detector")
    files.check_format(path, int(metadata["format"]), FORMAT)
    header = Header(**json.loads(metadata["header"]))
    if header.config_format < upgrading.FORMAT:
        header.config = upgrading.from_format_1(header.config, str(path))
    return header


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    if _is_included(path):
        return included.read_arrays()
    with _open(path) as file:
        return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
