"""Lesions that a person has outlined. Each is cut along its own axis and freed of whatever lies round it.

So a slanting streak fills its patch, and a lesion at a leaf's edge brings no background along.
"""

import cv2
import numpy as np

from riceleaf_tools.vision import tissue

LEAST_TISSUE = 0.1  # Of what surrounds a lesion. With less, the leaf's own colour is unknown.
MARGIN = 1.1  # The rectangle round an outline grows by this, as a hand-drawn box is a little loose.


def in_pixels(xyxy: np.ndarray, outline: np.ndarray) -> np.ndarray:
    return (xyxy[:2] + outline * (xyxy[2:] - xyxy[:2])).astype(np.float32)


def rectangle(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The smallest one round `points`, at any slant: its centre, and its short and its long side as vectors."""
    corners = cv2.boxPoints(cv2.minAreaRect(points))
    short, long = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)
    return corners.mean(0), MARGIN * short, MARGIN * long


def sides(xyxy: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """The lesion's width and its length."""
    return np.linalg.norm(rectangle(in_pixels(xyxy, outline))[1:], axis=1)


def upright(pixels: np.ndarray, xyxy: np.ndarray, outline: np.ndarray, rim: float) -> np.ndarray | None:
    """The lesion from top to bottom on nothing but tissue, with `rim` of the picture's sides round it."""
    points = in_pixels(xyxy, outline)
    centre, short, long = rectangle(points)
    axes = np.column_stack([short, long]) / (1 - 2 * rim)
    size = np.maximum(np.linalg.norm(axes, axis=0).round(), 3).astype(int)
    steps = axes / size
    to_photo = np.column_stack([steps, centre - 0.5 - steps @ (size - 1) / 2])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    cut = cv2.warpAffine(pixels, to_photo, size.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    inside = np.zeros(cut.shape[:2], np.uint8)
    in_cut = cv2.transform(points[None] - 0.5, cv2.invertAffineTransform(to_photo))
    cv2.fillPoly(inside, [in_cut[0].round().astype(np.int32)], 1)
    return _on_tissue(cut, inside > 0)


def _on_tissue(pixels: np.ndarray, lesion: np.ndarray) -> np.ndarray | None:
    """Around the lesion, what is not its leaf takes that leaf's colour."""
    colours = tissue.lab(pixels)
    leafy = ~lesion & (tissue.leafiness(colours) > tissue.LEAFY)
    if leafy.sum() <= LEAST_TISSUE * (~lesion).sum():
        return None
    leaf = ~lesion & tissue.like(colours, colours[leafy])
    if not leaf.any():
        return None
    kept = cv2.GaussianBlur((lesion | leaf).astype(np.float32), (0, 0), 0.7)[..., None]
    return tissue.rgb(kept * colours + (1 - kept) * np.median(colours[leaf], 0))
