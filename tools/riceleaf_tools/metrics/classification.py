"""Accuracy, precision, recall and F1 of diagnoses, each with a 95% interval.

Photos of one scene are right or wrong together, so they count for less than photos of as many scenes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Z = 1.959963984540054  # Of the normal distribution, for 95%.


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


def proportion(hits: np.ndarray, scenes: np.ndarray) -> Estimate | None:
    """With Wilson's interval, on Kish's effective number of photos. None without photos."""
    if not len(hits):
        return None
    sizes = np.unique(scenes, return_counts=True)[1]
    count = sizes.sum() ** 2 / np.square(sizes).sum()
    value = float(np.mean(hits))
    middle = value + Z**2 / (2 * count)
    reach = Z * np.sqrt(value * (1 - value) / count + Z**2 / (4 * count**2))
    low, high = (np.array([middle - reach, middle + reach]) / (1 + Z**2 / count)).clip(0, 1).tolist()
    return Estimate(value, low, high)


def _f1(hits: np.ndarray, scenes: np.ndarray) -> Estimate | None:
    """Among the photos that have a class or are given it, the share J with both makes F1 = 2J / (1 + J)."""
    jaccard = proportion(hits, scenes)
    return Estimate(*(2 * share / (1 + share) for share in jaccard)) if jaccard else None


def as_json(name: str, estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {name: None, f"{name}_interval": None}
    return {name: estimate.value, f"{name}_interval": [estimate.low, estimate.high]}


def summary(
    truth: Sequence[str | None], guesses: Sequence[str | None], scenes: Sequence[int], classes: Sequence[str]
) -> dict[str, Any]:
    """`accuracy` is over the photos that have a class. A guess for one that has none lowers that guess's precision."""
    true = np.array(truth, object)
    guessed = np.array(guesses, object)
    scene = np.array(scenes)
    right = true == guessed
    rows = {}
    for name in classes:
        has = true == name
        given = guessed == name
        rows[name] = {
            "photos": int(has.sum()),
            **as_json("precision", proportion(right[given], scene[given])),
            **as_json("recall", proportion(right[has], scene[has])),
            **as_json("f1", _f1(right[has | given], scene[has | given])),
        }
    classed = np.array([name is not None for name in truth], bool)
    return {
        "photos": int(classed.sum()),
        "right": int(right[classed].sum()),
        **as_json("accuracy", proportion(right[classed], scene[classed])),
        "classes": rows,
    }


def confusion(truth: Sequence[str | None], guesses: Sequence[str | None], classes: Sequence[str]) -> np.ndarray:
    """Photos by [true class, guess]. The last row and column are for no class."""
    index = {name: position for position, name in enumerate([*classes, None])}
    counts = np.zeros((len(index), len(index)), int)
    for true, guess in zip(truth, guesses, strict=True):
        counts[index[true], index[guess]] += 1
    return counts
