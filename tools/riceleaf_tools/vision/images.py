"""Photos in any format and colour mode become upright 8-bit RGB."""

import io
import json
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision.boxes import FLIP, MIRROR, TRANSPOSE, orient

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `decode` has its own limit, with its own message.

GREY = (124, 116, 104)  # Fills what lies outside the photo.
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".gif", ".bmp"),
    *(".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".hif"),
}
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "HEIF")
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, RuntimeError, struct.error)
JPEG_START = b"\xff\xd8"
JPEG_PROGRESSIVE = b"\xff\xc2"
JPEG_SCAN = b"\xff\xda"
JPEG_END = b"\xff\xd9"
MAX_PIXELS = 250_000_000
MAX_BYTES = 1 << 30
EXIF_ORIENTATIONS = {
    2: MIRROR,
    3: MIRROR | FLIP,
    4: FLIP,
    5: TRANSPOSE,
    6: FLIP | TRANSPOSE,
    7: MIRROR | FLIP | TRANSPOSE,
    8: MIRROR | TRANSPOSE,
}
THUMBNAIL = 32
PNG_HEADER = 33  # Bytes, up to where other chunks may come.
MARK = "riceleaf"  # The PNG text chunk that says a picture is ours.


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # Upright RGB; smaller than `size` only if the reader allowed that.
    size: tuple[int, int]  # Upright width and height.
    orientation: int  # What `orient` did to the stored frame.
    plain: str | None  # "jpeg" or "png" if any decoder gives these same pixels from the file's bytes.
    mark: dict[str, Any]  # What we wrote into a picture of our own.
    flaws: tuple[str, ...] = ()  # A phrase for each part of the file that was passed over.


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read(path: Path, at_least: int | None = None) -> Picture:
    return decode(files.read_bytes(path, MAX_BYTES), path, at_least)


def decode(data: bytes, name: Path | str, at_least: int | None = None, most: int = MAX_PIXELS) -> Picture:
    """With `at_least`, a large JPEG is decoded faster at a fraction of its size, no side shorter than that.

    `most` limits the pixels decoded.
    """
    try:
        try:
            return _decode(data, name, at_least, most)
        except OSError as error:
            if not (data.startswith(JPEG_START) and "truncated (" in str(error)):
                raise
        return _decode_without_end_marker(data, name, at_least, most)
    except UnidentifiedImageError:
        raise UserError(f"{name}: {'not a photo in a known format' if data else 'the file is empty'}") from None
    except DAMAGE as error:
        raise UserError(f"{name}: the photo is damaged or cut short ({str(error).strip()})") from None


def _decode(data: bytes, name: Path | str, at_least: int | None, most: int) -> Picture:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    _check_size(image, name, MAX_PIXELS if image.format in ("JPEG", "MPO") else most)
    flaws = []
    try:
        orientation = EXIF_ORIENTATIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1), 0)
    except DAMAGE:
        orientation = 0
        flaws.append("damaged EXIF data ignored")
    if image.format in ("GIF", "PNG", "TIFF", "WEBP") and getattr(image, "is_animated", False):
        flaws.append("only the first frame or page of a file read")
    to_do = orientation
    if image.format == "TIFF":
        image.load()  # Pillow turns a TIFF upright as it loads.
        to_do = 0
    width, height = image.size
    if at_least:
        image.draft(None, (at_least, at_least))
    _check_size(image, name, most)
    pixels = rgb(image)
    is_plain = image.format in ("JPEG", "PNG") and image.mode == "RGB" and not image.has_transparency_data
    return Picture(
        np.ascontiguousarray(orient(pixels, to_do)),
        (height, width) if to_do & TRANSPOSE else (width, height),
        orientation,
        str(image.format).lower() if is_plain and not orientation else None,
        dict(json.loads(image.info[MARK])) if MARK in image.info else {},
        tuple(flaws),
    )


def _decode_without_end_marker(data: bytes, name: Path | str, at_least: int | None, most: int) -> Picture:
    """A decoder reads past the end only of a photo that is cut short, so only then does the filling show."""
    data = data.rstrip(b"\xff")
    fillings = (b"", b"\x55\xaa" * 256, b"\xfe" * 512)
    first, *others = (
        files.digest(_decode(data + fill + JPEG_END, name, None, most).pixels.tobytes()) for fill in fillings
    )
    if _awaits_scans(data) or set(others) != {first}:
        raise EOFError("its end is missing")
    return replace(_decode(data + JPEG_END, name, at_least, most), plain=None)


def _awaits_scans(data: bytes) -> bool:
    """A progressive JPEG is whole once each channel has had a scan of its last frequency's last bit."""
    _, is_progressive, frame = data.rpartition(JPEG_PROGRESSIVE)
    is_baseline = b"\xff\xc0" in frame  # Then those two bytes were only part of its metadata.
    begun = set[int]()
    finished = set[int]()
    for scan in frame.split(JPEG_SCAN)[1:] if is_progressive and not is_baseline else []:
        *channels, _, last_frequency, bits = scan[3 : int.from_bytes(scan[:2])]
        begun.update(channels[::2])
        if last_frequency == 63 and bits & 0xF == 0:
            finished.update(channels[::2])
    return begun != finished


def _check_size(image: Image.Image, name: Path | str, most: int) -> None:
    if image.width * image.height > most:
        raise UserError(f"{name}: {image.width}×{image.height} is past the limit of {most // 10**6} megapixels")


def rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip deep greys to white.
        deep = np.nan_to_num(np.asarray(image, np.float32))
        top = 65535 if image.mode.startswith("I;16") else next((t for t in (1, 255) if deep.max() <= t), 65535)
        image = Image.fromarray((deep * (255 / top)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinks = pixels.shape[0] > height or pixels.shape[1] > width
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Small, square and grey: what copies are recognised by."""
    return cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)


def size_of(pixels: np.ndarray) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def limit(pixels: np.ndarray, longest: int) -> np.ndarray:
    """Shrink until no side is past `longest`, keeping the shape."""
    scale = longest / max(pixels.shape[:2])
    return pixels if scale >= 1 else resize(pixels, *(max(1, round(side * scale)) for side in size_of(pixels)))


def png(pixels: np.ndarray, mark: dict[str, Any] | None = None) -> bytes:
    """OpenCV encodes twice as fast as Pillow, but writes no text."""
    encoded = cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
    text = io.BytesIO()
    if mark:
        PngImagePlugin.putchunk(text, b"tEXt", f"{MARK}\0{json.dumps(mark)}".encode())
    return encoded[:PNG_HEADER] + text.getvalue() + encoded[PNG_HEADER:]


def jpeg(pixels: np.ndarray, quality: int = 95) -> bytes:
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "JPEG", quality=quality, subsampling=0)
    return out.getvalue()


def portable(path: Path) -> tuple[bytes, str]:
    """The photo as upright RGB "jpeg" or "png" bytes: the file itself where it already is that."""
    data = files.read_bytes(path, MAX_BYTES)
    picture = decode(data, path, at_least=1)
    if picture.plain:
        return data, picture.plain
    pixels = decode(data, path).pixels
    is_large = pixels.size > 3 * 2_000_000
    return (jpeg(pixels), "jpeg") if is_large and not picture.mark else (png(pixels, picture.mark), "png")


def padded(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """With grey, at the right and the bottom."""
    right, below = np.subtract(size, size_of(pixels))
    return cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=GREY)
