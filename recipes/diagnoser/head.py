"""A head that classifies each of DINOv2's patches. A photo has a disease as far as its strongest patches show it.

Axes: B photos, P patches, C classes (healthy first), D features.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gan_torch.networks.dinov2 import WIDTH
from recipes.diagnoser.settings import CLASSES, MAIN_CLASSES

HIDDEN = 256
FEATURES = 2 * WIDTH + HIDDEN
STRONGEST = (3, 10, 32)  # A class's evidence is the mean, over these counts, of the mean of that many best patches.
SETTING = 0.7  # So much of the photo's mean patch, which mostly tells its setting, is taken from each patch.


class Outputs(NamedTuple):
    logits: Tensor  # [B, C]
    patch_logits: Tensor  # [B, P, C], where healthy stands for any patch without a lesion.
    hidden: Tensor  # [B, P, HIDDEN]


class Head(nn.Module):
    gains: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("gains", torch.ones(WIDTH))  # They give each feature the same spread.
        self.dropout = nn.Dropout1d(0.2)
        self.hidden = nn.Linear(WIDTH, HIDDEN)
        self.diseases = nn.Linear(HIDDEN, len(CLASSES) - 1)
        # These two read `features` and the embedding, and are fitted by themselves.
        self.whole = nn.Linear(FEATURES, len(MAIN_CLASSES)).requires_grad_(False)
        self.not_rice = nn.Linear(WIDTH, 1).requires_grad_(False)
        nn.init.constant_(self.diseases.bias, -3.0)

    def forward(self, tokens: Tensor) -> Outputs:
        patches = without_setting(tokens) * self.gains
        if self.training:
            patches = self.dropout(patches.mT).mT
        hidden = self.hidden(patches).relu()
        lesions = self.diseases(hidden)
        strongest = lesions.topk(max(STRONGEST), dim=1).values
        evidence = torch.stack([strongest[:, :count].mean(1) for count in STRONGEST]).mean(0)
        return Outputs(_with_healthy(evidence), _with_healthy(lesions), hidden)


def without_setting(tokens: Tensor) -> Tensor:
    """[B, P, D]"""
    patches = tokens[:, 1:].float()
    return patches - SETTING * patches.mean(1, keepdim=True)


def embedding(tokens: Tensor) -> Tensor:
    return functional.normalize(tokens[:, 0].float())


def features(tokens: Tensor, outputs: Outputs) -> Tensor:
    """[B, FEATURES], for `adapt` too: the photo as a whole, its lesions, and each hidden unit where it is strongest."""
    attention = outputs.patch_logits[:, :, 1:].amax(2, keepdim=True).softmax(1)
    lesions = (attention * tokens[:, 1:].float()).sum(1)
    units = outputs.hidden.topk(6, dim=1).values.mean(1)
    return torch.cat([embedding(tokens), functional.normalize(lesions), functional.normalize(units)], 1)


def _with_healthy(disease_logits: Tensor) -> Tensor:
    """Healthy is the lack of evidence for any disease, so no setting can come to stand for it."""
    return torch.cat([torch.zeros_like(disease_logits[..., :1]), disease_logits], -1)
