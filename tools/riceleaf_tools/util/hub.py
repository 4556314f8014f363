"""Pretrained weights, from a file of the user's or from Hugging Face."""

import os
import re
from pathlib import Path

from riceleaf_tools.util.errors import UserError


def weights(name: str, advice: str) -> Path:
    """`name` is a safetensors file, or a model such as timm/resnet18.tv_in1k, which is downloaded once."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if name.endswith(".safetensors") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise UserError(f"{name}: no such file")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub passes on the errors of whichever HTTP library it uses.
        raise UserError(f"{name}: could not be downloaded ({type(error).__name__}). {advice}") from None
