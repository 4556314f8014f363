"""The API's learning rate schedules, each a function of its config message and the step."""

import math
from typing import Any

import numpy as np


def constant(rate: Any, step: float) -> float:
    return float(rate.learning_rate)


def exponential_decay(rate: Any, step: float) -> float:
    periods = step // rate.decay_steps if rate.staircase else step / rate.decay_steps
    return float(max(rate.initial_learning_rate * rate.decay_factor**periods, rate.min_learning_rate))


def manual_step(rate: Any, step: float) -> float:
    points = [(0, rate.initial_learning_rate), *sorted((entry.step, entry.learning_rate) for entry in rate.schedule)]
    if rate.warmup and len(points) > 1 and step < points[1][0]:
        return float(np.interp(step, *zip(*points[:2], strict=True)))
    return float([value for start, value in points if start <= step][-1])


def cosine_decay(rate: Any, step: float) -> float:
    if step < rate.warmup_steps:
        return float(np.interp(step, [0, rate.warmup_steps], [rate.warmup_learning_rate, rate.learning_rate_base]))
    start = rate.warmup_steps + rate.hold_base_rate_steps
    done = np.clip((step - start) / max(rate.total_steps - start, 1), 0, 1)
    return float(rate.learning_rate_base * (1 + math.cos(math.pi * done)) / 2)


SCHEDULES = {f"{f.__name__}_learning_rate": f for f in (constant, exponential_decay, manual_step, cosine_decay)}
