"""The first paper's blur filter: the variance of the Laplacian (its equations 1 to 5)."""

from collections.abc import Sequence

import cv2
import numpy as np

PAPER_THRESHOLD = 100.0


def variance(pixels: np.ndarray) -> float:
    """Variance of the grey image's response to [[0, 1, 0], [1, -4, 1], [0, 1, 0]]."""
    response = cv2.Laplacian(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.CV_16S)
    return float(cv2.meanStdDev(response)[1].item() ** 2)


def limits(real: Sequence[float]) -> tuple[float, float]:
    """Limits that 95% of a class's real photos meet, widened twofold upward. The upper one catches noise."""
    return float(np.percentile(real, 5, method="lower")) * 0.999, 2 * float(np.max(real))


def passes(value: float, low: float, high: float = np.inf) -> bool:
    return low < value <= high
