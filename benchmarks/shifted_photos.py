"""Validation mAP50 of a model when its photos are changed as another camera, distance or background would change them.

python benchmarks/shifted_photos.py RUN [RUN...]
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from detect_tf import start_quietly
from detect_tf.augment import Sample
from tools import ap, photos, records


def camera(sample: Sample) -> Sample:
    """Warm light, another tone curve, a soft lens and strong compression."""
    toned = (255 * (sample.pixels / 255 * [1.15, 1, 0.8]).clip(0, 1) ** 1.4).astype(np.uint8)
    return Sample(photos.decode(photos.jpeg(cv2.GaussianBlur(toned, (0, 0), 1), 30), "").pixels, sample.boxes)


def far(sample: Sample) -> Sample:
    """Half the size, on soil-coloured clutter."""
    width, height = sample.size
    clutter = np.random.default_rng(0).normal((120, 95, 60), 25, (24, 24, 3)).clip(0, 255).astype(np.uint8)
    ground, (small, boxes) = photos.resize(clutter, width, height), sample.resized((width // 2, height // 2))
    x, y = width // 4, height // 4
    ground[y : y + height // 2, x : x + width // 2] = small
    return Sample(ground, boxes.moved(boxes.xyxy + np.array([x, y, x, y])))


def main(*runs: str) -> None:
    start_quietly()
    from detect_tf import config
    from detect_tf.detector import Detector

    for run in runs:
        model, scores = Detector.load(run), {}
        inputs = config.parse(model.header.config, run).eval_inputs
        assert inputs
        examples = records.read(Path(inputs.records[0]), model.header.classes)
        samples = [Sample(e.read_pixels(), e.boxes.resized((1, 1), e.size)) for e in examples]
        for name, change in {"plain": lambda sample: sample, "camera": camera, "far": far}.items():
            pictures, truth = zip(*map(change, samples), strict=True)
            matches = ap.match(truth, list(model.detect(pictures)), model.header.classes)
            scores[name] = round(float(ap.mean_ap(matches)[ap.AT_50]), 3)
        print(run, scores)


if __name__ == "__main__":
    main(*sys.argv[1:])
