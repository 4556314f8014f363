"""`riceleaf filter`: the blur filter on a folder of images."""

import shutil
from pathlib import Path

from riceleaf_tools.data import dataset, provenance
from riceleaf_tools.util import files, folders, tables
from riceleaf_tools.util.errors import UserError, explain, listing
from riceleaf_tools.util.progress import bar, in_threads, say
from riceleaf_tools.vision import drawing, images, sharpness

TABLE, SHEET = "sharpness.csv", "kept_and_rejected.png"
SHOWN = 8


def sift(folder: Path, out: Path, threshold: float, skip_bad: bool) -> tuple[int, int]:
    """Copy the sharp images to `out`. Returns how many were kept, and how many there were."""
    everything = folders.walk(folder)
    variances = _measure([path for path in everything if images.is_photo(path)], skip_bad)
    if not variances:
        raise UserError(f"{folder}: no images found")
    kept = {path for path, variance in variances.items() if sharpness.passes(variance, threshold)}
    stems = {path.with_suffix("") for path in kept}
    wanted = kept | {path for path in everything if path.suffix.lower() == ".xml" and path.with_suffix("") in stems}

    with folders.held(out):
        # Anything that differs from its source is somebody's work.
        copies = {path: copy for path in everything if (copy := out / path.relative_to(folder)).exists()}
        same = {path for path, copy in copies.items() if files.digest_file(path) == files.digest_file(copy)}
        if edited := [str(copies[path]) for path in wanted & copies.keys() - same]:
            raise UserError(listing("These files would be overwritten. Choose a new --out", sorted(edited)))
        with folders.unfinished(out):
            if (out / folders.OUTPUT_MARK).exists():  # Only in a folder that we made are these an earlier run's copies.
                for path in same - wanted:
                    copies[path].unlink()
            for path in bar("Copying", wanted - same):
                with files.atomic(out / path.relative_to(folder)) as scratch:
                    shutil.copyfile(path, scratch)
            provenance.carry([folder], out)
        there = {folder / path.relative_to(out) for path in folders.walk(out) if images.is_photo(path)}
        if others := there - kept - {folder / SHEET}:
            say(f"Note: {out} also holds {len(others)} images that this call did not put there")
        rows = [[path.relative_to(folder).as_posix(), round(v, 4), int(path in kept)] for path, v in variances.items()]
        tables.write_csv(out / TABLE, ["file", "variance", "kept"], rows)
        near = sorted(variances, key=lambda path: abs(variances[path] - threshold))
        sides = {"Kept": [p for p in near if p in kept], "Rejected": [p for p in near if p not in kept]}
        sheet = [
            (f"{side}, nearest to the threshold", [images.read(p, 128).pixels for p in ps[:SHOWN]])
            for side, ps in sides.items()
        ]
        drawing.save_sheet(out / SHEET, drawing.sheet(sheet))
    return len(kept), len(variances)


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
