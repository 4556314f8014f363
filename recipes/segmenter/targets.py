"""A leaf target and a symptom target for each photo, from whatever its source labelled. Pixels may be UNKNOWN."""

from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from recipes.segmenter import sources
from riceleaf_tools.vision import images, tissue

NO, UNKNOWN, YES = 0, 128, 255
SPOTTED = ("blast", "brown_spot", "narrow_brown_spot")  # Their outlines are drawn loosely.
Targets = tuple[np.ndarray, np.ndarray]


def target(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.select([yes, no], [YES, NO], UNKNOWN).astype(np.uint8)


def _colours(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """CIELAB lightness, chroma and hue. Green is about 120 degrees, yellow 95 and brown 65."""
    lightness, a, b = np.moveaxis(cv2.GaussianBlur(tissue.lab(pixels), (0, 0), 0.7), 2, 0)
    return lightness, np.hypot(a, b), (np.degrees(np.arctan2(b, a)) + 90) % 360 - 90


def _with_unknown_edge(leaf: np.ndarray) -> np.ndarray:
    return target(ndimage.binary_erosion(leaf, border_value=1), ~ndimage.binary_dilation(leaf))


def fully_masked(path: Path) -> Targets:
    mask = sources.both_masks(path)
    return target(mask > 0, mask == 0), target(mask == 2, mask == 1)


def no_leaf(pixels: np.ndarray, symptom: np.ndarray | None = None) -> Targets:
    nothing = np.zeros(pixels.shape[:2], bool)
    if symptom is None:
        return target(nothing, ~nothing), target(nothing, nothing)
    return target(nothing, ~nothing), target(symptom, _colours(pixels)[2] > 105)


def leaf_on_paper(pixels: np.ndarray) -> np.ndarray:
    colours = cv2.GaussianBlur(tissue.lab(pixels), (0, 0), 0.6)
    chroma = np.hypot(colours[..., 1], colours[..., 2])
    paper = np.median(colours[chroma <= np.percentile(chroma, 15)], 0)
    tint = np.linalg.norm(colours[..., 1:] - paper[1:], axis=2)
    leaf = (tint > np.clip(0.45 * np.percentile(tint, 98), 14, 22)) | (colours[..., 0] < 0.27 * paper[0] - 3)
    regions, _ = ndimage.label(ndimage.binary_fill_holes(leaf))
    areas = np.bincount(regions.ravel())[1:]
    return np.isin(regions, 1 + np.flatnonzero(areas > 0.2 * areas.max()))


def on_paper(pixels: np.ndarray, is_healthy: bool) -> Targets:
    """Model-labelled by colour: only what is far from the leaf's own green, or close to it, is known."""
    leaf = leaf_on_paper(pixels)
    if is_healthy:
        return target(leaf, ~ndimage.binary_dilation(leaf)), target(leaf & False, leaf)
    lightness, _, hue = _colours(pixels)
    usual = max(np.percentile(hue[leaf], 75), 100)
    is_brown = ndimage.binary_erosion(leaf, iterations=2) & (hue < min(usual - 16, 93))
    is_green = (hue > usual - 10) & (lightness < np.median(lightness[leaf]) + 14)
    return target(leaf, ~ndimage.binary_dilation(leaf)), target(is_brown, leaf & is_green)


def in_field(path: Path, pixels: np.ndarray, probed: np.ndarray) -> Targets:
    """Outlines and boxes leave lesions out and take green in, so colour decides where they count."""
    size = images.size_of(pixels)
    leaf = images.resize(probed.astype(np.float32), *size) > 0.5
    lightness, chroma, hue = _colours(pixels)
    usual = np.percentile(hue[leaf], 70)
    is_edge = leaf & ~ndimage.binary_erosion(leaf, iterations=8, border_value=1)
    is_pale = (chroma < 0.6 * np.median(chroma[leaf])) & (lightness > np.median(lightness[leaf]) + 12)
    if path.parent.name == "healthy":
        yes, no = leaf & False, leaf
    elif "hasan" in path.parts:
        outlined = sources.outlined(path, size)
        is_spotted = path.parent.name in SPOTTED
        yes = outlined & ((hue < (np.clip(usual - 6, 88, 100) if is_spotted else 106)) | (chroma < 32))
        no = np.where(
            outlined,
            (hue > (104 if is_spotted else 115)) & (chroma > 40),
            (hue > np.clip(usual - 16, 88, 100)) & ~is_pale,
        )
    else:
        boxed = sources.boxed(path, size, scale=1.1)
        yes = boxed & ((hue < np.clip(usual - 22, 85, 95)) | (is_pale & (hue < 110)))
        no = (hue > np.clip(usual - 18, 98, 106)) & ~(is_pale & boxed)
    is_ground = is_edge & (chroma < 11)  # GrabCut takes in some of a grey ground.
    leaf_target = _with_unknown_edge(leaf & ~is_ground)
    leaf_target[is_ground] = UNKNOWN
    return leaf_target, target(yes & leaf & ~is_ground, no & leaf)
