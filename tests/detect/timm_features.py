"""Run in the GAN's environment: timm's features of one picture, and its weights, for `test_timm.py`."""

import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from no_torchvision import STAND_INS

from riceleaf_tools.util import hub

sys.modules.update(STAND_INS)
import timm  # noqa: E402

folder, *names = sys.argv[1:]
pixels = torch.from_numpy(np.load(Path(folder, "pixels.npy"))).permute(0, 3, 1, 2) / 255
mean, spread = (
    torch.tensor(x)[:, None, None] for x in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
)
for name in names:
    torch.manual_seed(0)
    source = {"file": str(hub.weights(f"timm/{name}", ""))} if "." in name else {}
    model = timm.create_model(name, bool(source), pretrained_cfg_overlay=source, features_only=True).eval()
    if "." not in name:
        weights = model.state_dict()
        for key, weight in weights.items():
            if weight.ndim == 1:
                weight.uniform_(*((-0.2, 0.2) if key.endswith(("bias", "mean")) else (0.3, 0.9)))
        renamed = {key.replace("features_", "features."): weight for key, weight in weights.items()}
        safetensors.torch.save_file(renamed, Path(folder, f"{name}.safetensors"))
    with torch.no_grad():
        maps = [x.permute(0, 2, 3, 1).numpy() for x in model((pixels - mean) / spread)]
    np.savez(Path(folder, f"{name}.npz"), **dict(zip(map(str, model.feature_info.reduction()), maps, strict=True)))
