"""What may be given to a model: files and folders, bytes, PIL images and arrays."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from riceleaf_tools.util import folders
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say
from riceleaf_tools.vision import images

NOT_PHOTOS = {".xml", ".txt", ".json", ".csv", ".yaml", ".yml", ".md", ".db", ".ini"}  # Labels, notes and litter.
NAMED = 10
Photo = str | os.PathLike | bytes | bytearray | memoryview | Image.Image | np.ndarray | images.Picture


def named_files(paths: Sequence[Path], is_wanted: Callable[[Path], bool], kind: str) -> dict[str, Path]:
    """Each file once, by a name of its own: relative to the folder given, or the path as given where names clash."""
    names: dict[Path, str] = {}
    known: set[Path] = set()
    for path in paths:
        if path.is_dir():
            found = {file: file.relative_to(path).as_posix() for file in _wanted_in(path, is_wanted, kind)}
        elif folders.is_archive(path):
            raise UserError(f"{path}: is an archive. Unpack it, and give the folder")
        else:
            found = {path: path.name}
        if not found:
            raise UserError(f"{path}: no {kind} found")
        names |= {file: name for file, name in found.items() if file.absolute() not in known}
        known.update(file.absolute() for file in found)
    while len(uses := Counter(names.values())) < len(names):  # A longer name may clash in its turn.
        names = {file: name if uses[name] == 1 else file.as_posix() for file, name in names.items()}
    return {name: file for file, name in names.items()}


def _wanted_in(folder: Path, is_wanted: Callable[[Path], bool], kind: str) -> list[Path]:
    """Other files are named, since they may be photos in a format that we do not read."""
    paths = folders.walk(folder)
    if others := [path for path in paths if not is_wanted(path) and path.suffix.lower() not in NOT_PHOTOS]:
        named = ", ".join(map(str, others[:NAMED]))
        more = f" and {len(others) - NAMED} more" if len(others) > NAMED else ""
        say(f"Note: not read, since they are not {kind} in a known format: {named}{more}")
    return list(filter(is_wanted, paths))


def picture(photo: Photo, at_least: int) -> images.Picture:
    """Upright RGB. A large JPEG may be decoded at a fraction of its size, no side shorter than `at_least`."""
    if isinstance(photo, images.Picture):
        return photo
    if isinstance(photo, str | os.PathLike):
        return images.read(Path(photo), at_least)
    if isinstance(photo, bytes | bytearray | memoryview):
        return images.decode(bytes(photo), "the bytes given", at_least)
    if isinstance(photo, Image.Image):
        pixels = images.rgb(ImageOps.exif_transpose(photo))
    elif isinstance(photo, np.ndarray):
        pixels = _rgb(photo)
    else:
        raise TypeError(f"a photo is a path, bytes, a PIL image or an RGB array, not {type(photo).__name__}")
    if not pixels.size:
        raise UserError("the image given has no pixels")
    return images.Picture(np.ascontiguousarray(pixels), images.size_of(pixels), orientation=0, plain=None, mark={})


def _rgb(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or array.ndim not in (2, 3) or array.shape[2:] not in ((), (3,), (4,)):
        raise UserError(
            f"an array must be [height, width] or [height, width, 3 or 4], not {list(array.shape)}. "
            "Give several photos as a list"
        )
    array = _eight_bit(array)
    return array if array.shape[2:] == (3,) else images.rgb(Image.fromarray(array))


def _eight_bit(array: np.ndarray) -> np.ndarray:
    """Floats run from 0 to 1 or from 0 to 255, and 16-bit integers to 65,535."""
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "fiu":
        raise UserError(f"an array must hold numbers, not {array.dtype}")
    lowest = array.min()
    highest = array.max()
    if array.dtype == np.uint16 and highest > 255:
        white = 65535
    elif array.dtype.kind == "f" and highest < 1.5:  # Resampling overshoots 1 a little.
        white = 1
    else:
        white = 255
    if not -0.1 * white <= lowest <= highest <= 1.5 * white or (array.dtype.kind == "i" and highest > white):
        raise UserError(f"an array's values must run from 0 to 1 or from 0 to 255, not from {lowest:g} to {highest:g}")
    return (array.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
