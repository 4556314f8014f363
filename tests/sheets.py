"""Drawn leaves whose masks are exact, and a segmenter that reads their colours."""

import cv2
import numpy as np

from riceleaf_tools.severity.segmenter import Segmenter

PAPER, GREEN, BROWN = (235, 235, 235), (70, 125, 45), (130, 70, 30)


class ByColour(Segmenter):
    """The real framing and tiling round a network whose right answers are known."""

    def __init__(self):
        self.runs = 0

    def run(self, pixels):
        assert not pixels.shape[0] % 32
        assert not pixels.shape[1] % 32
        self.runs += 1
        red, green, blue = np.moveaxis(pixels.astype(np.float32), 2, 0)
        return np.clip(0.5 + np.dstack([(140 - blue) / 190, (red - green) / 110]), 0, 1)


def sheet(*severities, size=(400, 300), seed=0, ruled=False):
    """An upright strip of leaf for each severity, whose tip is dead. Each seed mottles them differently."""
    width, height = size
    pixels = np.full((height, width, 3), PAPER, np.uint8)
    if ruled:
        for row in range(20, height, 30):
            cv2.putText(pixels, f"plot {row * 7919}", (2, row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (20, 20, 200))
    mottle = cv2.resize(np.random.default_rng(seed).normal(1, 0.12, (45, 60)), size, interpolation=cv2.INTER_CUBIC)
    for index, severity in enumerate(severities):
        left, right = (round(width * (index + edge) / len(severities)) for edge in (0.35, 0.65))
        top, bottom = height // 10, height - height // 10
        pixels[top:bottom, left:right] = GREEN
        pixels[top : top + round((bottom - top) * severity / 100), left:right] = BROWN
        pixels[top:bottom, left:right] = pixels[top:bottom, left:right] * mottle[top:bottom, left:right, None]
    return pixels


def spotted_leaf(spots, seed=0):
    """A blade on paper with veins, shading and that many spots, and its true severity."""
    rng = np.random.default_rng(seed)
    leaf, lesions = np.zeros((2, 360, 480), np.uint8)
    cv2.ellipse(leaf, ((240, 180), (450, 90), 0), 1, cv2.FILLED)
    for x in np.linspace(110, 370, spots):
        cv2.ellipse(lesions, ((x, rng.uniform(162, 198)), (34, 17), 0), 1, cv2.FILLED)
    veins = cv2.resize(rng.normal(1, 0.05, (140, 3)), (480, 360))[..., None]
    pixels = np.where(leaf[..., None], veins * np.where(lesions[..., None], BROWN, GREEN), PAPER)
    pixels = cv2.GaussianBlur(pixels + rng.normal(0, 2, pixels.shape), (0, 0), 0.8)
    return pixels.clip(0, 255).astype(np.uint8), 100 * lesions.sum() / leaf.sum()
