"""The masks as pictures: drawn on the photo for a person to check, and bare for other programs."""

import io
import json

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from riceleaf_tools.severity.measuring import Measurement
from riceleaf_tools.vision import images

SIDE = 800
LEAST_SIDE = 480  # Smaller photos are enlarged, so that outlines do not hide their lesions.
LEAF_INK = (0, 255, 255)
SYMPTOM_INK = (255, 0, 255)
OUTLINE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # Outside a mask, so it hides none of it.
PALETTE = (0, 0, 0, 0, 160, 0, 255, 0, 255)  # Of the values 0 (ground), 1 (healthy leaf) and 2 (symptom).


def _enlarged(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return (images.resize(255 * mask.astype(np.uint8), *size) > 127).view(np.uint8)


def draw(pixels: np.ndarray, found: Measurement) -> np.ndarray:
    """Leaves and symptoms are outlined, several leaves are numbered, and the ground is dimmed."""
    longest = max(pixels.shape[:2])
    scale = np.clip(longest, LEAST_SIDE, SIDE) / longest
    width, height = (max(round(side * scale), 1) for side in images.size_of(pixels))
    canvas = images.resize(pixels, width, height)
    if not found.leaves:
        return canvas
    leaf = _enlarged(found.leaf_mask, (width, height))
    canvas = cv2.copyTo(canvas, leaf, cv2.convertScaleAbs(canvas, alpha=0.55))
    symptom = _enlarged(found.symptom_mask, (width, height))
    for mask, ink in ((leaf, LEAF_INK), (symptom, SYMPTOM_INK)):
        canvas[cv2.dilate(mask, OUTLINE) > mask] = ink
    if len(found.leaves) > 1:
        _number(canvas, found)
    return canvas


def _number(canvas: np.ndarray, found: Measurement) -> None:
    numbers = cv2.resize(found.numbers, images.size_of(canvas), interpolation=cv2.INTER_NEAREST)
    for number in np.unique(numbers[numbers > 0]):
        points = np.argwhere(numbers == number)
        y, x = np.clip(points[len(points) // 2], (18, 0), np.subtract(numbers.shape, (2, 26))).tolist()
        cv2.rectangle(canvas, (x, y - 18), (x + 2 + 12 * len(str(number)), y + 2), (0, 0, 0), cv2.FILLED)
        cv2.putText(canvas, str(number), (x + 1, y - 2), cv2.FONT_HERSHEY_SIMPLEX, 0.55, LEAF_INK, 1, cv2.LINE_AA)


def mask_png(found: Measurement, size: tuple[int, int]) -> bytes:
    """With a palette, at the photo's size, and marked so that it is never taken for a photo."""
    values = found.leaf_mask.view(np.uint8) + found.symptom_mask.view(np.uint8)
    image = Image.fromarray(cv2.resize(values, size, interpolation=cv2.INTER_NEAREST_EXACT))
    image.putpalette(PALETTE)
    text = PngImagePlugin.PngInfo()
    text.add_text(images.MARK, json.dumps({"sheet": True}))
    content = io.BytesIO()
    image.save(content, "PNG", pnginfo=text, compress_level=1)
    return content.getvalue()
