"""Generate, filter by sharpness, and write equally many PNGs of each class."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gan_torch import checkpoint, sampling
from gan_torch.settings import TRUNCATIONS
from tools import classes, drawing, files, photos, provenance, sharpness, tables, voc
from tools.errors import UserError
from tools.progress import bar

MANIFEST, SHEET = "manifest.csv", "kept_and_rejected.png"
TRIES_PER_IMAGE, LEAST_TRIES = 20, 200
SHOWN = 8


@dataclass
class Yield:
    """How one class fared."""

    name: str
    wanted: int
    low: float
    high: float
    tried: int = 0
    kept: int = 0
    sharpest: float = 0.0
    examples: dict[bool, list[np.ndarray]] = field(default_factory=lambda: {True: [], False: []}, repr=False)

    def shortfall(self) -> str:
        limits = f"above {self.low:.0f}" + (f" and up to {self.high:.0f}" if self.high < math.inf else "")
        return (
            f"{self.name}: only {self.kept} of the {self.wanted} wanted passed in {self.tried} tries. The filter keeps "
            f"a Laplacian variance {limits}, and the sharpest had {self.sharpest:.0f}"
        )


def generate(
    run: Path, out: Path, count: int, threshold: float | None = None, seed: int = 0, top_up: bool = True
) -> list[Yield]:
    """Write `count` images that pass, as far as a bounded number of tries gives them.

    Without `threshold`, each class's limits come from its training photos. Without `top_up`, `count` is the number
    of tries, as in the first paper.
    """
    (header, generator), real = checkpoint.load_generator(run), checkpoint.load_photos(run)
    if len({classes.folder_name(name).casefold() for name in header.classes}) < len(header.classes):
        raise UserError(f"{run}: two of the classes {header.classes} would share a folder. Rename one with --aliases")
    key, yields, rows = provenance.record(out, real.digests), [], []
    with bar("Generating", total=count) as shown:
        for label, name in enumerate(header.classes):
            if threshold is None:
                limits = sharpness.limits([sharpness.variance(pixels) for pixels in real.distinct(label)])
            else:
                limits = threshold, math.inf
            wanted = len(range(label, count, len(header.classes)))
            yields.append(got := Yield(name, wanted, *limits))
            most_tries = max(TRIES_PER_IMAGE * wanted, LEAST_TRIES) if top_up else wanted
            for pixels, psi in sampling.stream(generator, label, TRUNCATIONS, seed):
                if got.kept == wanted or got.tried == most_tries:
                    break
                variance = sharpness.variance(pixels)
                kept = sharpness.passes(variance, got.low, got.high)
                got.tried, got.kept, got.sharpest = got.tried + 1, got.kept + kept, max(got.sharpest, variance)
                if len(got.examples[kept]) < SHOWN:
                    got.examples[kept].append(pixels)
                file = ""
                if kept:  # Named by content, so that a label can never end up beside another image than its own.
                    file = f"{classes.folder_name(name)}/{got.kept:05}_{files.digest(pixels.tobytes())[:10]}.png"
                    files.write(out / file, photos.png(pixels, {"class": name, "generator": key}))
                rows.append([file, name, psi, round(variance, 2), int(kept)])
                shown.update(kept or not top_up)

    _remove_earlier(out, {str(row[0]) for row in rows})
    tables.write_csv(out / MANIFEST, ["file", "class", "truncation", "variance", "kept"], rows)
    captioned = [
        (f"{got.name}: {f'kept {got.kept}' if kept else f'rejected {got.tried - got.kept}'}", got.examples[kept])
        for got in yields[:12]
        for kept in (True, False)
    ]
    drawing.save_sheet(out / SHEET, drawing.sheet(captioned))
    return yields


def _remove_earlier(out: Path, current: set[str]) -> None:
    """Images of an earlier export go, with their proposals. Those that a person has labelled stay."""
    for path in out.glob("*/[0-9]*_" + "[0-9a-f]" * 10 + ".png"):
        labelled = voc.is_persons(path.with_suffix(".xml")) or path.with_suffix(".txt").exists()
        if path.relative_to(out).as_posix() not in current and not labelled and "generator" in photos.read(path).mark:
            path.with_suffix(".xml").unlink(missing_ok=True)
            path.unlink()
