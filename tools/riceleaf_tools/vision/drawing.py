"""Boxes on photos, and sheets of many pictures."""

import functools
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from riceleaf_tools.util import files
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, overlap

MAX_SCORES = 12  # Written beside the best boxes of one photo.
MAPS = 5  # Activation maps beside one photo.
# No green or yellow, which vanish on a leaf. Each is far from the others, and light enough to read on black.
PALETTE = (
    "#ff2d55", "#00c8ff", "#ffffff", "#c060ff", "#ff9500", "#3c64ff", "#ffb0e0",
    "#00ffd0", "#ff00e0", "#a0a0b0", "#008c9e", "#b06a48", "#ffd0a0", "#b0246c",
)  # fmt: skip
CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))  # Clockwise from the top left.
BLACK = (0, 0, 0)
WHITE = (255, 255, 255)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu, which has the accents that Pillow's own font lacks."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def colour(index: int) -> tuple[int, ...]:
    """Of the class at that position. Past the palette's end its colours come again, darker."""
    shade = 0.65 ** (index // len(PALETTE) % 3)
    return tuple(round(shade * channel) for channel in bytes.fromhex(PALETTE[index % len(PALETTE)][1:]))


@functools.lru_cache(maxsize=1024)
def _tag(text: str, ink: tuple[int, ...], size: int) -> np.ndarray:
    """Text on black. Kept, since a video shows the same few again and again."""
    font = _font(size)
    margin = max(1, size // 6)
    image = Image.new("RGB", (int(font.getlength(text)) + 2 * margin, size + 2 * margin), BLACK)
    ImageDraw.Draw(image).text((margin, image.height / 2), text, ink, font, anchor="lm")
    return np.asarray(image)


def _paste(canvas: np.ndarray, tag: np.ndarray, x: int, y: int) -> None:
    place = canvas[y : y + tag.shape[0], x : x + tag.shape[1]]
    place[:] = tag[: place.shape[0], : place.shape[1]]


def _fitting_tag(text: str, ink: tuple[int, ...], size: int, width: int) -> np.ndarray:
    tag = _tag(text, ink, size)
    return tag if tag.shape[1] <= width else _tag(text, ink, max(6, size * width // tag.shape[1]))


def _legend(counts: Counter[str], classes: Sequence[str], size: int, width: int) -> np.ndarray:
    tags = [_fitting_tag(f"{name} ×{n}", colour(classes.index(name)), size, width) for name, n in counts.most_common()]
    widest = max(tag.shape[1] for tag in tags)
    return np.vstack([np.pad(tag, ((0, 0), (0, widest - tag.shape[1]), (0, 0))) for tag in tags])


def _in_freest_corner(
    canvas: np.ndarray, tag: np.ndarray, taken: np.ndarray, corners: Sequence[tuple[int, int]]
) -> np.ndarray:
    """Paste `tag` in the first of the corners where it covers least. Returns `taken`, which are xyxy, and its place."""
    size = np.array(images.size_of(tag))
    starts = np.array(corners) * np.maximum(images.size_of(canvas) - size, 0)
    places = np.hstack([starts, starts + size])
    best = overlap(places[:, None], taken).sum(1).argmin()
    _paste(canvas, tag, *starts[best])
    return np.vstack([taken, places[best]])


def _scores(canvas: np.ndarray, scores: np.ndarray, inks: list[tuple[int, ...]], taken: np.ndarray, size: int) -> None:
    """Each goes just above or below its box, where it hides nothing in `taken`, which starts with the boxes."""
    for index in np.argsort(-scores)[:MAX_SCORES]:
        tag = _tag(f"{scores[index]:.2f}", inks[index], size)
        width, height = images.size_of(tag)
        x0, y0, _, y1 = taken[index].astype(int).tolist()
        x = max(min(x0, canvas.shape[1] - width), 0)
        for y in (y0 - height, y1):
            place = np.array([x, y, x + width, y + height], float)
            if 0 <= y <= canvas.shape[0] - height and not overlap(taken, place).any():
                _paste(canvas, tag, x, y)
                taken = np.vstack([taken, place])
                break


def draw(
    pixels: np.ndarray, boxes: Boxes, classes: Sequence[str], scores: bool = True, caption: str = ""
) -> np.ndarray:
    """Lines lie round their boxes, edged in black, and classes are named in a legend, so that no lesion is hidden."""
    canvas = pixels.copy()
    height, width = canvas.shape[:2]
    size = max(11, max(height, width) // 45)
    line = max(2, size // 9)
    boxes = boxes[np.isin(boxes.names, list(classes))]
    inks = [colour(classes.index(name)) for name in boxes.names]
    corners = boxes.xyxy.round().astype(int) + (line + 2) * np.array([-1, -1, 1, 1])
    corners = corners.clip(0, [width, height, width, height])
    for x0, y0, x1, y1 in corners.tolist():
        for inset in (0, line + 1):
            cv2.rectangle(canvas, (x0 + inset, y0 + inset), (x1 - 1 - inset, y1 - 1 - inset), BLACK)
    for (x0, y0, x1, y1), ink in zip(corners.tolist()[::-1], inks[::-1], strict=True):
        for inset in range(1, line + 1):
            cv2.rectangle(canvas, (x0 + inset, y0 + inset), (x1 - 1 - inset, y1 - 1 - inset), ink)
    taken = corners.astype(float)
    if caption:
        taken = _in_freest_corner(canvas, _fitting_tag(caption, WHITE, size, width), taken, CORNERS)
    if len(boxes):
        legend = _legend(Counter(boxes.names), classes, size, width)
        taken = _in_freest_corner(canvas, legend, taken, CORNERS[::-1])
    if scores:
        _scores(canvas, boxes.scores, inks, taken, max(9, size * 3 // 4))
    return canvas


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
    opacity = np.minimum(1.5 * strength, 0.75)[..., None]
    return (opacity * colours + (1 - opacity) * 0.8 * pixels.mean(2, keepdims=True)).astype(np.uint8)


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
    columns = max(3, *(len(pictures) for _, pictures in rows))
    caption = 22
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
