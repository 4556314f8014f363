"""Generate, filter, and write equally many PNGs of each class."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gan_torch import checkpoint
from gan_torch.sampling.copies import Originals
from gan_torch.sampling.screening import Sample, Screen
from gan_torch.sampling.streams import Sampler
from gan_torch.settings import Filter
from riceleaf_tools.data import provenance
from riceleaf_tools.synthesis import synthetic
from riceleaf_tools.util import tables
from riceleaf_tools.util.folders import MANIFEST
from riceleaf_tools.util.progress import ahead, bar, cores
from riceleaf_tools.vision import drawing
from riceleaf_tools.vision.boxes import orient

SHEET = "kept_and_rejected.png"
NEAREST = "nearest.png"
COLUMNS = ["file", "class", "truncation", "variance", "kept", "closeness"]
SHOWN = 8
SHOWN_CLASSES = 12
WAITING = 512  # Images that may wait to be written.


@dataclass
class Yield:
    """How one class fared."""

    name: str
    wanted: int
    low: float
    high: float
    tried: int = 0
    kept: int = 0
    copies: int = 0
    sharpest: float = 0.0
    examples: dict[bool, list[Sample]] = field(default_factory=lambda: {True: [], False: []}, repr=False)
    closest: list[Sample] = field(default_factory=list, repr=False)

    def count(self, sample: Sample) -> None:
        self.tried += 1
        self.kept += sample.kept
        self.copies += sample.match.is_copy
        self.sharpest = max(self.sharpest, sample.variance)
        if len(self.examples[sample.kept]) < SHOWN:
            self.examples[sample.kept].append(replace(sample, pixels=sample.pixels.copy()))  # Not its whole batch.
        if len(self.closest) < SHOWN or sample.match.closeness < self.closest[-1].match.closeness:
            rivals = [*self.closest, replace(sample, pixels=sample.pixels.copy())]
            self.closest = heapq.nsmallest(SHOWN, rivals, key=lambda rival: rival.match.closeness)

    def shortfall(self) -> str:
        limits = f"above {self.low:.0f}" + (f" and up to {self.high:.0f}" if self.high < math.inf else "")
        copies = f". {self.copies} were near copies of training pictures" if self.copies else ""
        return (
            f"{self.name}: only {self.kept} of the {self.wanted} wanted passed in {self.tried} tries. The filter keeps "
            f"a Laplacian variance {limits}, and the sharpest had {self.sharpest:.0f}{copies}"
        )


def generate(run: Path, out: Path, count: int, rules: Filter = Filter(), seed: int = 0) -> list[Yield]:
    """Write `count` images that pass, as far as a bounded number of tries gives them."""
    header, generator = checkpoint.load_generator(run)
    real = checkpoint.load_photos(run)
    synthetic.check_folders(header.classes, run)
    screen = Screen(Sampler(generator, count), real, rules.or_preset(header.settings))
    yields = [
        Yield(name, len(range(label, count, len(header.classes))), *screen.limits(label))
        for label, name in enumerate(header.classes)
    ]

    def tries() -> Iterator[tuple[Sample, str, int]]:
        with bar("Generating", total=count) as shown:
            for label, got in enumerate(yields):
                for sample in screen.tries(label, got.wanted, seed):
                    got.count(sample)
                    shown.update(sample.kept or not rules.top_up)
                    yield sample, got.name, got.kept

    with synthetic.replacing(out, "gan generate", [MANIFEST, SHEET, NEAREST]) as image_set:
        mark: dict[str, Any] = {"generator": provenance.record(out, real.digests)}
        if header.settings.lesions:
            mark["lesion"] = True

        def store(tried: tuple[Sample, str, int]) -> list[Any]:
            sample, name, number = tried
            file = ""
            if sample.kept:
                file = image_set.save(name, number, sample.pixels, {"class": name, **mark}).relative_to(out).as_posix()
            figures = round(sample.variance, 2), int(sample.kept), round(sample.match.closeness, 3)
            return [file, name, sample.truncation, *figures]

        rows = list(ahead(store, tries(), cores(), WAITING))
        tables.write_csv(out / MANIFEST, COLUMNS, rows)
        drawing.save_sheet(out / SHEET, _kept_and_rejected(yields[:SHOWN_CLASSES]))
        drawing.save_sheet(out / NEAREST, _beside_originals(yields[:SHOWN_CLASSES], screen.originals))
    return yields


def _kept_and_rejected(yields: list[Yield]) -> np.ndarray:
    rows = []
    for got in yields:
        for kept, caption in ((True, f"kept {got.kept}"), (False, f"rejected {got.tried - got.kept}")):
            rows.append((f"{got.name}: {caption}", [sample.pixels for sample in got.examples[kept]]))
    return drawing.sheet(rows)


def _beside_originals(yields: list[Yield], originals: Originals) -> np.ndarray:
    rows = []
    for got in yields:
        samples = got.examples[True][: SHOWN // 2] + got.closest
        caption = f"{got.name}: {len(samples) - len(got.closest)} kept, then the closest to a training picture"
        rows.append((f"{caption}. Near copies: {got.copies}", [orient(s.pixels, s.match.orientation) for s in samples]))
        rows.append(("The training picture nearest to each", [originals.pictures[s.match.index] for s in samples]))
    return drawing.sheet(rows)
