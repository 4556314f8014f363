"""Percentages with 95% intervals, the area under a disease progress curve, and Lin's concordance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None


def proportion(count: int, total: int) -> Estimate:
    """As a percentage, with Wilson's interval."""
    if not total:
        return Estimate()
    low, high = scipy.stats.binomtest(count, total).proportion_ci(method="wilson")
    return Estimate(100 * count / total, 100 * float(low), 100 * float(high))


def mean_percentage(values: Sequence[float]) -> Estimate:
    """With Student's interval, cut off at 0 and 100."""
    if len(values) < 2:
        return Estimate(*values)
    mean = float(np.mean(values))
    margin = float(scipy.stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, max(mean - margin, 0.0), min(mean + margin, 100.0))


def audpc(days: Sequence[int], severities: Sequence[float]) -> float | None:
    """By trapezoids, in percent-days."""
    return float(np.trapezoid(severities, days)) if len(days) > 1 else None


def concordance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Lin's: 1 only where the two agree, not merely where they correlate."""
    covariance = np.mean((ours - ours.mean()) * (theirs - theirs.mean()))
    return float(2 * covariance / (ours.var() + theirs.var() + (ours.mean() - theirs.mean()) ** 2))
