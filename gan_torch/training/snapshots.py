"""What a run shows of itself, and which of its snapshots is best."""

import functools

import numpy as np

from gan_torch.metrics import distances, features, quality
from gan_torch.networks.generator import Generator
from gan_torch.photos import RealPhotos
from gan_torch.sampling import streams
from gan_torch.settings import Settings
from riceleaf_tools.vision import drawing

SHEET_CLASSES = 12
SCORED = 192  # Training pictures, and as many samples.
SCORING_SIDE = 112  # A quarter of the work of the 224 px at which `metrics` reports.
SCORING_SEED = 1  # Not that of `metrics`, so that chance in the choice does not flatter its figures.


def sheet(generator: Generator, real: RealPhotos, kimg: float) -> np.ndarray:
    rows = []
    for label, name in enumerate(real.classes[:SHEET_CLASSES]):
        own = real.distinct(label)
        rows.append((f"{name}: training pictures", list(own[:: max(len(own) // 8, 1)][:8])))
        rows.append((f"{name}: generated after {kimg:.1f} kimg", streams.untruncated(generator, label, 8)))
    return drawing.sheet(rows)


class Scorer:
    """KID within each class, averaged: over pooled classes, it could not tell a generator that mixes them up."""

    def __init__(self, real: RealPhotos, settings: Settings) -> None:
        self.real = real
        self.settings = settings

    @functools.cached_property
    def features(self) -> features.Features:
        return features.or_random(self.settings.judge, SCORING_SIDE)

    @functools.cached_property
    def references(self) -> list[np.ndarray]:
        return [self.features(own) for own in quality.references(self.real, self.settings.orientations, SCORED)]

    def __call__(self, generator: Generator) -> float:
        scores = [
            distances.kid(own, self.features(streams.untruncated(generator, label, len(own), SCORING_SEED)), 1)
            for label, own in enumerate(self.references)
            if len(own) > 1
        ]
        return float(np.mean(scores or 0))
