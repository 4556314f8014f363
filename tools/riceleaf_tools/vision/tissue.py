"""Telling a leaf's healthy tissue, and a plain ground behind it, by their colours in CIELAB."""

import cv2
import numpy as np

SMOOTH = 1 / 200  # Of the photo's side: hides veins and noise.
LEAFY = 12  # The least `leafiness` of a leaf.
SAME = 11  # The greatest distance within one leaf, with lightness at half weight.
WEIGHTS = np.array([0.5, 1, 1], np.float32)
MOST_SEEDS = 8


def lab(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def rgb(colours: np.ndarray) -> np.ndarray:
    return (255 * cv2.cvtColor(colours.astype(np.float32), cv2.COLOR_Lab2RGB)).round().astype(np.uint8)


def leafiness(colours: np.ndarray) -> np.ndarray:
    """High for greens, lower for yellows, and about zero or less for greys, skin and soil."""
    return colours[..., 2] / 2 - 2 * colours[..., 1]


def like(colours: np.ndarray, sample: np.ndarray, slack: float = 1.0) -> np.ndarray:
    """Which `colours` are close to the leafier half of `sample`."""
    leafier = leafiness(sample) >= np.median(leafiness(sample))
    # As OpenCV's transforms, since NumPy is slow on an axis of three.
    away = np.column_stack([np.diag(WEIGHTS), -WEIGHTS * np.median(sample[leafier], 0)])
    difference = cv2.transform(colours.reshape(1, -1, 3), away)
    squared = cv2.transform(difference * difference, np.ones((1, 3))).reshape(colours.shape[:-1])
    return (squared < (slack * SAME) ** 2) & (leafiness(colours) > LEAFY)


def mask(pixels: np.ndarray, seeds: list[tuple[slice, slice]]) -> np.ndarray:
    """What is joined to one of the windows `seeds`, and coloured like the leaf in it."""
    colours = cv2.GaussianBlur(lab(pixels), (0, 0), SMOOTH * max(pixels.shape))
    found = np.zeros(pixels.shape[:2], bool)
    for seed in seeds[:: len(seeds) // MOST_SEEDS + 1]:
        alike = like(colours, colours[seed])
        count, regions = cv2.connectedComponents(alike.view(np.uint8), connectivity=4)
        numbers = regions.astype(int)
        found |= (np.bincount(numbers[seed].ravel(), minlength=count) > 0)[numbers] & alike
    return found


def sample(pixels: np.ndarray) -> np.ndarray | None:
    """A small box (xyxy) well inside a leaf that is in focus and near the middle, if there is a leaf."""
    side = max(pixels.shape)
    colours = lab(pixels)
    leafy = leafiness(cv2.GaussianBlur(colours, (0, 0), SMOOTH * side)) > LEAFY
    depth = cv2.distanceTransform(np.pad(leafy, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1].clip(0, side / 40)
    detail = cv2.blur(np.abs(cv2.Laplacian(colours[..., 0], cv2.CV_32F)), (side // 10 + 1,) * 2)
    centrality = np.outer(*(cv2.getGaussianKernel(length, length / 4) for length in leafy.shape))
    y, x = np.unravel_index((depth * (detail + 0.01) * centrality).argmax(), leafy.shape)
    reach = int(0.7 * depth[y, x])
    return np.array([x - reach, y - reach, x + reach, y + reach]) if reach else None


def grain(pixels: np.ndarray, weights: np.ndarray | float = 1.0) -> float:
    """The slant of the veins and edges, in degrees anticlockwise from upright, by the structure tensor."""
    grey = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 1)
    down, across = np.gradient(grey)
    return float(-np.degrees(np.angle((weights * (across + 1j * down) ** 2).sum())) / 2)


def plain_ground(pixels: np.ndarray) -> np.ndarray | None:
    """From 0 to 1 for each pixel, if most of the border has one pale, greyish colour: what is joined to it."""
    colours = lab(pixels)
    border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    lightness, *tint = usual = np.median(border, 0)
    if lightness < 45 or np.hypot(*tint) > 25 or leafiness(usual) > LEAFY:
        return None
    if np.mean(np.hypot(*(border[:, 1:] - tint).T) < 6) < 0.6:
        return None
    likeness = np.clip((16 - np.hypot(colours[..., 1] - tint[0], colours[..., 2] - tint[1])) / 8, 0, 1)
    likeness *= np.clip(colours[..., 0] / lightness * 4 - 1, 0, 1)  # Dark lesions and leaves are greyish too.
    count, regions = cv2.connectedComponents((likeness > 0).view(np.uint8), connectivity=4)
    outer = np.bincount(np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]]), minlength=count) > 0
    # One pixel more, since the leaf's edge is mixed with the ground, and would stay as a pale fringe.
    return cv2.GaussianBlur(cv2.dilate((likeness * outer[regions]).astype(np.float32), np.ones((3, 3))), (3, 3), 0.5)
