"""A folder of synthetic images, with a folder per class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from riceleaf_tools.data import classes
from riceleaf_tools.formats import voc
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images


def check_folders(names: Sequence[str], source: Path) -> None:
    if len({classes.folder_name(name).casefold() for name in names}) < len(names):
        raise UserError(f"{source}: two of the classes {list(names)} would share a folder. Rename one with --aliases")


def file_name(name: str, number: int, pixels: np.ndarray) -> str:
    """Named by content, so that a label can never end up beside another image than its own."""
    return f"{classes.folder_name(name)}/{number:05}_{files.digest(pixels.tobytes())[:10]}.png"


def remove_earlier(out: Path, current: set[str]) -> None:
    """Images of an earlier export go, with their proposals. Those that a person has labelled stay."""
    for path in out.glob("*/[0-9]*_" + "[0-9a-f]" * 10 + ".png"):
        if path.relative_to(out).as_posix() in current:
            continue
        labelled = voc.is_persons(path.with_suffix(".xml")) or path.with_suffix(".txt").exists()
        if not labelled and "generator" in images.read(path).mark:
            path.with_suffix(".xml").unlink(missing_ok=True)
            path.unlink()
