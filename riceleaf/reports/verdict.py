"""One plain sentence on whether the GAN's images helped."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riceleaf_tools.metrics import ap

MIN_SCENES = 10  # A bootstrap over fewer gives intervals that are far too narrow.


def compare(
    detector: str, standard: dict[str, ap.Matches], gan: dict[str, ap.Matches] | None, scenes: Sequence[int]
) -> dict[str, Any]:
    if gan is None:
        cause = "nothing that it drew both passed the filter and could be labelled, so there was no GAN arm to train"
        return {"detector": detector, "verdict": f"The GAN did not help {detector}: {cause}."}
    gain = float(ap.mean_ap(gan)[ap.AT_50] - ap.mean_ap(standard)[ap.AT_50])
    if (count := len(set(scenes))) < MIN_SCENES:
        verdict = (
            f"{count} test scenes are too few to tell whether the GAN helped {detector}: mAP50 changed by {gain:+.3f}."
        )
        return {"detector": detector, "gain": gain, "verdict": verdict}
    before, after = ap.redrawn([standard, gan], scenes)
    low, high = np.percentile(after - before, [2.5, 97.5]).round(3).tolist()  # Less than is printed is no finding.
    finding = "helped" if low > 0 else "hurt" if high < 0 else "made no measurable difference to"
    change = f"{gain:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
    verdict = f"In this run the GAN {finding} {detector}: test mAP50 changed by {change}."
    return {"detector": detector, "gain": gain, "interval": [low, high], "verdict": verdict}
