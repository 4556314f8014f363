"""What a network should answer for one photo. It needs no framework, so worker processes can make it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from detect_tf.modeling import matching
from detect_tf.pipeline_config import settings

Batch = dict[str, Any]


@dataclass(frozen=True)
class TargetAssigner:
    anchors: np.ndarray
    groups: matching.Groups
    matcher: settings.Matcher
    classes: int
    proposals: int = 0  # Of a second stage, which matches them to the true boxes inside the network.

    def __call__(self, xyxy: np.ndarray, ids: np.ndarray, max_boxes: int, rng: np.random.Generator) -> Batch:
        """Arrays of fixed shape, from any number of boxes up to `max_boxes`."""
        labels, matched = matching.assign(self.anchors, self.groups, xyxy, ids, self.matcher)
        present = np.isin(np.arange(1, self.classes + 1), ids).astype(np.float32)
        targets = {"labels": labels, "matched": matched, "present": present}
        if self.proposals:
            padding = max_boxes - len(ids)
            targets["boxes"] = np.pad(xyxy, [(0, padding), (0, 0)])
            targets["ids"] = np.pad(ids, (0, padding))
            targets["anchor_noise"] = rng.random(len(self.anchors), np.float32)
            targets["region_noise"] = rng.random(self.proposals + max_boxes, np.float32)
        return targets
