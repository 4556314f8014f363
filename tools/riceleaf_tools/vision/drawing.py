"""Boxes on photos, and sheets of many pictures."""

import colorsys
import functools
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from riceleaf_tools.util import files
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

MAPS = 5  # Activation maps beside one photo.
HUES = (0.98, 0.56, 0.14, 0.80, 0.07, 0.48, 0.66, 0.90)  # No greens: they would vanish on a leaf.


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu, which has the accents that Pillow's own font lacks."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def colour(index: int) -> tuple[int, ...]:
    """Of the class at that position."""
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(HUES[index % 8], 0.75 - 0.2 * (index // 8 % 3), 1))


def draw(pixels: np.ndarray, boxes: Boxes, classes: Sequence[str], scores: bool = True) -> np.ndarray:
    """Each class is named once in a legend, so that names do not hide small lesions."""
    image = Image.fromarray(pixels)
    pen, size = ImageDraw.Draw(image), max(11, max(image.size) // 45)
    legend = []
    for index, name in enumerate(classes):
        ink, mine = colour(index), boxes[boxes.names == name]
        for (x0, y0, x1, y1), score in zip(mine.xyxy, mine.scores, strict=True):
            pen.rectangle((x0, y0, x1, y1), outline=ink, width=max(2, size // 8))
            if scores and x1 - x0 > 2 * size:
                corner = (x0 + 3, y0 + 2)
                pen.text(corner, f"{score:.2f}", ink, _font(size), stroke_width=1, stroke_fill="black")
        legend += [(f"{name} ×{len(mine)}", ink)] if len(mine) else []
    for row, (text, ink) in enumerate(legend):
        corner = (4, image.height - (row + 1) * (size + 4))
        pen.text(corner, text, ink, _font(size), stroke_width=2, stroke_fill="black")
    return np.asarray(image)


def outline(pixels: np.ndarray, xyxy: np.ndarray, ink: str) -> np.ndarray:
    """Thin boxes with no legend, for pictures that will be small."""
    image = Image.fromarray(pixels)
    for corners in xyxy:
        ImageDraw.Draw(image).rectangle(corners.tolist(), outline=ink, width=max(1, max(image.size) // 150))
    return np.asarray(image)


def glow(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """`heat` [H, W], from 0 to 1, in colour over the picture in grey."""
    strength = np.sqrt(heat.clip(0, 1))
    colours = cv2.applyColorMap((255 * strength).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    share = np.minimum(1.5 * strength, 0.75)[..., None]
    return (share * colours + (1 - share) * 0.8 * pixels.mean(2, keepdims=True)).astype(np.uint8)


def activations(pixels: np.ndarray, heats: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """The picture, and beside it the maps of the classes with the most evidence, in the classes' own order."""
    panels = [pixels]
    for index in np.sort(np.argsort(-heats.max((1, 2)))[:MAPS]):
        image = Image.fromarray(glow(pixels, heats[index]))
        caption = f"{classes[index]} {heats[index].max():.2f}"
        ImageDraw.Draw(image).text((4, 3), caption, "white", _font(14), stroke_width=2, stroke_fill="black")
        panels.append(np.asarray(image))
    return np.hstack(panels)


def sheet(rows: Sequence[tuple[str, Sequence[np.ndarray]]], cell: int = 128) -> np.ndarray:
    """A captioned row of square pictures for each entry."""
    columns, caption = max(3, *(len(pictures) for _, pictures in rows)), 22
    tops = np.cumsum([0] + [caption + cell * bool(len(pictures)) for _, pictures in rows]).tolist()
    image = Image.new("RGB", (columns * (cell + 2) + 2, tops[-1] + 2), "white")
    for top, (title, pictures) in zip(tops, rows, strict=False):
        ImageDraw.Draw(image).text((3, top + 4), title, "black", _font(13))
        for c, pixels in enumerate(pictures):
            image.paste(Image.fromarray(images.resize(pixels, cell, cell)), (2 + c * (cell + 2), top + caption))
    return np.asarray(image)


def save_sheet(path: Path, pixels: np.ndarray) -> None:
    """Marked, so that it is not taken for a photo when its folder is read as data."""
    files.write(path, images.png(pixels, {"sheet": True}))
