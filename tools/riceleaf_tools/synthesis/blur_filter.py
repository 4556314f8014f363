"""`riceleaf filter`: copies of the sharp images in a folder, with their labels."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from riceleaf_tools.data import dataset, label_files, layout, provenance, tidying
from riceleaf_tools.util import files, folders, ownership, tables
from riceleaf_tools.util.errors import UserError, explain
from riceleaf_tools.util.progress import bar, in_threads
from riceleaf_tools.vision import drawing, images, sharpness

TABLE = "sharpness.csv"
SHEET = "kept_and_rejected.png"
SHOWN = 8


@dataclass(frozen=True)
class Filtered:
    kept: int
    total: int
    edited: list[Path]  # Copies that a person has changed, which were left so.
    others: list[Path]  # Images in the output that did not pass this time: labelled since, or never ours.


def copy_sharp(folder: Path, out: Path, threshold: float, skip_bad: bool) -> Filtered:
    paths = [path for path in folders.walk(folder) if path != folder / TABLE]
    pictures = list(filter(images.is_photo, paths))
    masks = layout.previews(pictures)
    variances = _measure([path for path in pictures if path not in masks], skip_bad)
    if not variances:
        raise UserError(f"{folder}: no images found")
    kept = {path for path, variance in variances.items() if sharpness.passes(variance, threshold)}
    sources: dict[Path, Path | bytes] = {path.relative_to(folder): path for path in kept}
    sources |= label_files.of_subset(folder, paths, kept)
    copies = {out / place: source for place, source in sorted(sources.items())}

    with ownership.writing(out, "filter") as output:
        _adopt_first_releases_copies(output, folder, paths)
        pending = {copy: source for copy, source in copies.items() if not _holds(copy, source)}
        edited = [copy for copy in pending if output.is_changed(copy) or output.may_be_from_first_release(copy)]
        for copy in edited:
            del pending[copy]
        output.check(out / TABLE, out / SHEET, *pending)
        with folders.unfinished(out):
            for copy, source in bar("Copying", pending.items()):
                files.write(copy, _content(source))
            provenance.carry([folder], out)
            rows = [
                [path.relative_to(folder).as_posix(), round(variance, 4), int(path in kept)]
                for path, variance in variances.items()
            ]
            tables.write_csv(out / TABLE, ["file", "variance", "kept"], rows)
            drawing.save_sheet(out / SHEET, _sheet(variances, kept, threshold))
            current = {*copies, out / TABLE, out / SHEET}
            tidying.remove_earlier(output, current)
    others = [path for path in folders.walk(out) if images.is_photo(path) and path not in current]
    return Filtered(len(kept), len(variances), edited, others)


def _content(source: Path | bytes) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source


def _holds(copy: Path, source: Path | bytes) -> bool:
    return copy.exists() and files.holds(copy, _content(source))


def _adopt_first_releases_copies(output: ownership.Output, folder: Path, paths: list[Path]) -> None:
    for path in paths:
        copy = output.folder / path.relative_to(folder)
        if output.may_be_from_first_release(copy) and _holds(copy, path):
            output.adopt(copy)


def _measure(paths: list[Path], skip_bad: bool) -> dict[Path, float]:
    def measure(path: Path) -> float | str | None:
        try:
            picture = images.read(path)
        except (UserError, OSError) as error:
            return explain(error)
        return None if picture.mark.get("sheet") else sharpness.variance(picture.pixels)

    results = dict(zip(paths, in_threads("Measuring sharpness", measure, paths), strict=True))
    dataset.stop_or_skip([result for result in results.values() if isinstance(result, str)], skip_bad)
    return {path: result for path, result in results.items() if isinstance(result, float)}


def _sheet(variances: dict[Path, float], kept: Collection[Path], threshold: float) -> np.ndarray:
    nearest = sorted(variances, key=lambda path: abs(variances[path] - threshold))
    rows = []
    for side, passed in (("Kept", True), ("Rejected", False)):
        shown = [path for path in nearest if (path in kept) == passed][:SHOWN]
        rows.append((f"{side}, nearest to the threshold", [images.read(path, 128).pixels for path in shown]))
    return drawing.sheet(rows)
