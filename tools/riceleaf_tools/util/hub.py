"""Pretrained weights, from a file of the user's or from Hugging Face."""

import os
import re
from pathlib import Path

from riceleaf_tools.util.errors import UserError

FILE = "model.safetensors"
LONGEST_WAIT = 3600  # Seconds. A timeout that is set to years, to mean none, overflows the HTTP client.
# So that a change on the hub cannot change results. Other models come as they are today.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "timm/mobilenetv2_100.ra_in1k": "5afa12513b048c79b9147a5d210e9bdc50035481",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/resnet34.a1_in1k": "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


def weights(name: str, advice: str) -> Path:
    """`name` is a safetensors file, or a model such as timm/resnet18.tv_in1k, which is downloaded once."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if name.endswith(".safetensors") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise UserError(f"{name}: no such file")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    revision = REVISIONS.get(name)
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, FILE, revision=revision), str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(name, FILE, revision=revision))
    except Exception as error:  # The hub passes on the errors of whichever HTTP library it uses.
        raise UserError(f"{name}: could not be downloaded ({type(error).__name__}). {advice}") from None
