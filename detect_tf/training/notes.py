"""What a training tells its user about the boxes that it can learn, and about its own length."""

import math
from collections.abc import Sequence

import numpy as np

from detect_tf.checkpoint import Header
from detect_tf.modeling import matching
from detect_tf.modeling.network import Network
from detect_tf.pipeline_config import settings
from riceleaf_tools.vision.boxes import Boxes

REPORTED_PHOTOS = 300
SHORT = 1 / 20  # Of the config's schedule.
MIN_PASSES = 3  # Over the training photos.
LEARNT = 0.9  # A validation mAP50 from which no training was too short.


def on_anchors(network: Network, boxes: Sequence[Boxes]) -> str:
    """`boxes` are each photo's, in the network's pixels."""
    matcher = network.spec.matcher
    boxes = [_in_one_tile(own, network.spec.size) for own in boxes]
    sample = boxes[:: math.ceil(len(boxes) / REPORTED_PHOTOS)]
    missed = sum(
        matching.unmatched(network.anchors, network.groups, own.xyxy.astype(np.float32), matcher) for own in sample
    )
    fraction = missed / max(sum(map(len, sample)), 1)
    note = f"{len(network.anchors):,} anchors; {fraction:.1%} of training boxes match none"
    if missed and isinstance(matcher, settings.IouMatcher):
        fate = "each takes its best anchor instead" if matcher.best_anchor_is_positive else "those are never learnt"
        note += f" at IoU {matcher.positive:g}, and {fate}"
    most = max(map(len, boxes))
    if 0 < network.proposals < most:
        note += (
            f". A photo has {most} boxes. All are learnt, but this Faster R-CNN finds at most {network.proposals} at "
            "once: raise first_stage_max_proposals and first_stage_nms_candidates, or use an SSD"
        )
    return note


def _in_one_tile(boxes: Boxes, size: tuple[int, int]) -> Boxes:
    """What the network sees at once of a photo that is larger than its input: the tile that has the first box."""
    tiles = (boxes.xyxy[:, :2] + boxes.xyxy[:, 2:]) / 2 // size
    return boxes.moved(boxes.xyxy - np.tile(tiles * size, 2))[(tiles == tiles[:1]).all(1)]


def on_zoom(zoom: float) -> str:
    return (
        f"The boxes would be tiny in whole photos, so the detector also looks up to {zoom:g} times closer: "
        "it trains on crops, and validates and detects in tiles"
    )


def is_too_short(header: Header, schedule: int, steps_per_pass: float) -> bool:
    """`schedule` is the steps that the config was written for."""
    if header.best and header.best["mAP50"] >= LEARNT:
        return False
    return header.step < min(max(SHORT * schedule, MIN_PASSES * steps_per_pass), schedule)


def on_shortness(header: Header, schedule: int) -> str:
    return (
        f"Warning: this training stopped far too early, after {header.step:,} of its config's {schedule:,} steps, so "
        "its scores say little about your photos. Give it more --minutes or --steps, in a new folder"
    )
