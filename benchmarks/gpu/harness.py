"""What the parts share: their surroundings, the stopwatch, and the form of a check. It imports no framework."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Result = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    out: Path
    kit: Path | None
    tiny: bool  # A rehearsal: the same code on networks that a CPU runs in seconds.
    minutes: float  # Of the part that trains.


def seconds(work: Callable[[int], object], count: int) -> float:
    """The time of `work(count)`, which must wait for its GPU."""
    started = time.perf_counter()
    work(count)
    return time.perf_counter() - started


def measure(work: Callable[[int], object], count: int) -> float:
    """The time of `work(count)` once it is warm. The figure holds only if nothing else uses the GPU meanwhile."""
    work(1)
    return seconds(work, count)


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    difference = found.astype(np.float64) - expected
    return float(np.linalg.norm(difference) / np.linalg.norm(expected.astype(np.float64)))


def check(error: float, limit: float) -> Result:
    return {"error": error, "limit": limit, "passed": bool(error <= limit)}
