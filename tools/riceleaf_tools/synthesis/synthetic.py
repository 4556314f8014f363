"""A folder of synthetic images, with a folder per class."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from riceleaf_tools.data import classes, tidying
from riceleaf_tools.util import files, folders, ownership
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say
from riceleaf_tools.vision import images

HASH_LENGTH = 10


def check_folders(names: Sequence[str], source: Path) -> None:
    if len({classes.folder_name(name).casefold() for name in names}) < len(names):
        raise UserError(f"{source}: two of the classes {list(names)} would share a folder. Rename one with --aliases")


def file_name(name: str, number: int, pixels: np.ndarray) -> str:
    """Named by content, so that a label can never end up beside another image than its own."""
    return f"{classes.folder_name(name)}/{number:05}_{files.digest(pixels.tobytes())[:HASH_LENGTH]}.png"


@dataclass
class ImageSet:
    output: ownership.Output
    current: set[Path] = field(default_factory=set)  # What this call has written, or would have.

    def save(self, name: str, number: int, pixels: np.ndarray, mark: dict[str, Any]) -> Path:
        """An image that a person has retouched stays as they left it."""
        path = self.output.folder / file_name(name, number, pixels)
        self.current.update((path, path.with_suffix(".xml")))
        if not self.output.is_changed(path):
            files.write(path, images.png(pixels, mark))
        return path


@contextmanager
def replacing(out: Path, command: str, reports: Sequence[str]) -> Iterator[ImageSet]:
    """A new set in `out`, with the files `reports`. Afterwards the earlier set goes, but for what people worked on."""
    with ownership.guarding(out, command) as output:
        made = ImageSet(output, {out / name for name in reports})
        output.check(*made.current)
        with folders.unfinished(out):
            unrecorded = (
                path for path in out.glob("*/*_" + "?" * HASH_LENGTH + ".png") if not output.is_recorded(path)
            )
            output.adopt(*filter(_is_untouched, unrecorded))
            yield made
            if staying := tidying.remove_earlier(output, made.current, tidying.labels_beside(out)):
                say(f"Kept {len(staying)} earlier image(s) that a person has labelled or changed, such as {staying[0]}")


def _is_untouched(path: Path) -> bool:
    """Whether an image that no ledger lists is one of ours, with the pixels and in the class folder that it got."""
    with suppress(UserError, ValueError):
        picture = images.read(path)
        own_name = file_name(picture.mark.get("class") or "", int(path.name.partition("_")[0]), picture.pixels)
        return "generator" in picture.mark and own_name == f"{path.parent.name}/{path.name}"
    return False
