"""The detectors' parts: their check against the CPU, and their speed."""

from benchmarks.gpu import detectors, harness
from benchmarks.gpu.harness import Result, Setup

TIMED = ("ssd_resnet18", "frcnn_resnet18", "ssd_vgg16", "frcnn_zf")
LIMIT = 0.05  # Of the losses' relative error, in half precision.


def losses(setup: Setup) -> Result:
    return {name: harness.check(error, LIMIT) for name, error in detectors.check(setup.tiny).items()}


def speed(setup: Setup) -> Result:
    """Training photos a second, for the step alone: a real training also decodes and augments them."""
    names = ["ssd_light"] if setup.tiny else TIMED
    steps = 1 if setup.tiny else 40
    result = {}
    for name in names:
        take, batch = detectors.prepare(name, setup.tiny)
        result[f"{name}_photos_per_second"] = steps * batch / harness.measure(take, steps)
    return result
