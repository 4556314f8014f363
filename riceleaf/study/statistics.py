"""Tests and intervals for paired differences between arms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from riceleaf.reports.verdict import WORTHWHILE

LEVEL = 0.05
GAIN = "gain"
UNDECIDED = "undecided"
NO_GAIN = f"no gain of {WORTHWHILE}"
LOSS = "loss"


@dataclass(frozen=True)
class Test:
    mean: float
    low: float | None = None  # None when there is only one difference.
    high: float | None = None
    p: float | None = None


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def t_test(differences: np.ndarray, overlap: float = 0.0) -> Test:
    """Of a mean of zero. `overlap` is the held-out photos over the others, as in Nadeau and Bengio (2003)."""
    count = len(differences)
    mean = float(differences.mean())
    if count < 2:
        return Test(mean)
    if not (error := float(np.sqrt((1 / count + overlap) * differences.var(ddof=1)))):
        return Test(mean, mean, mean, float(mean == 0))
    margin = float(stats.t.ppf(1 - LEVEL / 2, count - 1)) * error
    return Test(mean, mean - margin, mean + margin, float(2 * stats.t.sf(abs(mean) / error, count - 1)))


def paired(differences: np.ndarray) -> Test:
    """From [fold, seed]. A fold's seeds share its photos and its GAN, so they count as one, by their mean.

    With a single fold, the seeds are all that varies.
    """
    folds = len(differences)
    return t_test(differences[0]) if folds == 1 else t_test(differences.mean(1), overlap=1 / (folds - 1))


def plain(first: np.ndarray, second: np.ndarray) -> float | None:
    """Student's p for two samples, which takes every training as independent."""
    if first.size < 2 or not (np.ptp(first) or np.ptp(second)):
        return None
    return float(stats.ttest_ind(first.ravel(), second.ravel()).pvalue)


def holm(values: Sequence[float | None]) -> list[float | None]:
    """Each p, raised so that the chance of any false finding among them stays within the level."""
    adjusted = list(values)
    highest = 0.0
    ranked = sorted((p, index) for index, p in enumerate(values) if p is not None)
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = min(max(highest, (len(ranked) - rank) * p), 1.0)
    return adjusted


def scene_interval(redrawn: Sequence[np.ndarray]) -> tuple[float, float]:
    """From each fold's differences [seed, draw] under redrawn scenes."""
    low, high = np.quantile(np.mean(redrawn, (0, 1)), [LEVEL / 2, 1 - LEVEL / 2])
    return float(low), float(high)


def finding(p: float | None, scenes: tuple[float, float]) -> int:
    """1 for a gain, -1 for a loss, or 0. The adjusted test and the scenes must agree, as printed."""
    return 0 if p is None or p > LEVEL else int(round(scenes[0], 3) > 0) - int(round(scenes[1], 3) < 0)


def conclusion(test: Test, adjusted: float | None, scenes: tuple[float, float]) -> str:
    """To find no gain, both intervals must rule out a worthwhile one. Merely failing to find one is undecided."""
    if sign := finding(adjusted, scenes):
        return GAIN if sign > 0 else LOSS
    return NO_GAIN if test.high is not None and max(test.high, scenes[1]) < WORTHWHILE else UNDECIDED
