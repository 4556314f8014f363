"""The benchmark's parts. Each imports its framework only when it runs."""

import importlib
import time
import traceback
from importlib.util import find_spec
from typing import Any

from benchmarks.gpu.harness import Result, Setup

# The module, the function, and its arguments before the `Setup`.
PARTS: dict[str, tuple[Any, ...]] = {
    "machine": ("gan_runs", "machine"),
    "gradients": ("gan_checks", "gradients"),
    "steps": ("gan_checks", "steps"),
    "metrics": ("gan_checks", "metrics"),
    "generator": ("gan_checks", "generator"),
    "compiled-g": ("gan_checks", "compiled", "generator"),
    "compiled-d": ("gan_checks", "compiled", "discriminator"),
    "compiled-projected": ("gan_checks", "compiled", "projected"),
    "fallback": ("gan_checks", "fallback"),
    "speed-paper": ("gan_runs", "training_speed", "paper"),
    "speed-gpu": ("gan_runs", "training_speed", "gpu"),
    "speed-generate": ("gan_runs", "generation_speed"),
    "speed-export": ("gan_runs", "export_speed"),
    "detectors": ("detector_runs", "losses"),
    "speed-detectors": ("detector_runs", "speed"),
    "train": ("gan_runs", "training"),
}
NEEDS = {"gan_checks": ["torch"], "gan_runs": ["torch"], "detector_runs": ["jax", "keras"]}


def run(name: str, setup: Setup) -> Result:
    """A part that fails gives its traceback as its result, so that the others still run."""
    module, function, *arguments = PARTS[name]
    if missing := [package for package in NEEDS[module] if not find_spec(package)]:
        return {"not_run": f"needs {' and '.join(missing)}"}
    started = time.monotonic()
    try:
        result = getattr(importlib.import_module(f"benchmarks.gpu.{module}"), function)(*arguments, setup)
    except Exception:
        result = {"traceback": traceback.format_exc()}
    return {**result, "part_seconds": round(time.monotonic() - started, 1)}


def failures(result: Result) -> list[str]:
    failed = [name for name, value in result.items() if isinstance(value, dict) and value.get("passed") is False]
    return [*failed, "traceback"] if "traceback" in result else failed


def summary(name: str, result: Result) -> str:
    """One line, or the traceback."""
    if "traceback" in result:
        return f"{name}: FAILED\n{result['traceback']}"
    checks = [key for key, value in result.items() if isinstance(value, dict) and "passed" in value]
    pieces = [f"{len(checks) - len(failures(result))} of {len(checks)} checks passed"] if checks else []
    pieces += [f"FAILED {key}: {result[key]}" for key in failures(result)]
    for key, value in result.items():
        if key not in checks:
            pieces.append(f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}")
    return f"{name}: {'; '.join(pieces)}"
