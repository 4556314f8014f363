"""The filter on generated images: too blurry, too noisy, or too like a training picture."""

import functools
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from gan_torch.photos import RealPhotos
from gan_torch.sampling.copies import Match, Originals
from gan_torch.sampling.streams import Sampler
from gan_torch.settings import Filter
from riceleaf_tools.vision import sharpness

TRIES_PER_IMAGE = 20
LEAST_TRIES = 200


@dataclass(frozen=True)
class Sample:
    pixels: np.ndarray
    truncation: float
    variance: float
    match: Match
    kept: bool


class Screen:
    def __init__(self, sampler: Sampler, real: RealPhotos, rules: Filter) -> None:
        self.sampler = sampler
        self.real = real
        self.rules = rules
        self.originals = Originals(real.pixels[real.originals])
        self.limits = functools.cache(self._limits)

    def _limits(self, label: int) -> tuple[float, float]:
        if self.rules.threshold is not None:
            return self.rules.threshold, math.inf
        return sharpness.limits([sharpness.variance(pixels) for pixels in self.real.distinct(label)])

    def _samples(self, label: int, seed: int) -> Iterator[Sample]:
        limits = self.limits(label)
        with ThreadPoolExecutor() as pool:
            for batch, truncations in self.sampler.batches(label, self.rules.truncations, seed):
                variances = pool.map(sharpness.variance, batch)
                matches = self.originals.nearest(batch)
                for pixels, psi, variance, match in zip(batch, truncations, variances, matches, strict=True):
                    is_new = self.rules.keep_copies or not match.is_copy
                    yield Sample(pixels, psi, variance, match, is_new and sharpness.passes(variance, *limits))

    def tries(self, label: int, wanted: int, seed: int) -> Iterator[Sample]:
        """Samples until `wanted` are kept or a bounded number is spent. Without `top_up`, just `wanted` samples."""
        kept = 0
        most = max(TRIES_PER_IMAGE * wanted, LEAST_TRIES) if self.rules.top_up and wanted else wanted
        for sample in itertools.islice(self._samples(label, seed), most):
            yield sample
            if (kept := kept + sample.kept) == wanted:
                return
