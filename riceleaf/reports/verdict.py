"""One plain sentence on whether the GAN's images helped."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riceleaf_tools.metrics import ap

MIN_SCENES = 10  # A bootstrap over fewer gives intervals that are far too narrow.
WORTHWHILE = 0.05  # A gain in mAP50. A result that neither shows a change nor rules this one out is undecided.
HEADLINES = {
    "helped": "In this run the GAN helped",
    "hurt": "In this run the GAN hurt",
    "no gain": "In this run the GAN made no measurable difference to",
    "undecided": "This run leaves it undecided whether the GAN helps",
}


def compare(
    detector: str, standard: dict[str, ap.Matches], gan: dict[str, ap.Matches] | None, scenes: Sequence[int]
) -> dict[str, Any]:
    """Its `finding` is helped, hurt, no gain or undecided."""
    if gan is None:
        cause = "nothing that it drew both passed the filter and could be labelled, so there was no GAN arm to train"
        return {"detector": detector, "finding": "undecided", "verdict": f"The GAN did not help {detector}: {cause}."}
    gain = float(ap.mean_ap(gan)[ap.AT_50] - ap.mean_ap(standard)[ap.AT_50])
    if (count := len(set(scenes))) < MIN_SCENES:
        verdict = (
            f"{count} test scenes are too few to tell whether the GAN helped {detector}: mAP50 changed by {gain:+.3f}."
        )
        return {"detector": detector, "finding": "undecided", "gain": gain, "verdict": verdict}
    before, after = ap.redrawn([standard, gan], scenes)
    low, high = np.percentile(after - before, [2.5, 97.5]).round(3).tolist()  # Less than is printed is no finding.
    finding = _finding(low, high)
    change = f"{gain:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
    verdict = f"{HEADLINES[finding]} {detector}: test mAP50 changed by {change}."
    return {"detector": detector, "finding": finding, "gain": gain, "interval": [low, high], "verdict": verdict}


def _finding(low: float, high: float) -> str:
    if low > 0:
        return "helped"
    if high < 0:
        return "hurt"
    return "no gain" if high < WORTHWHILE else "undecided"
