"""How right and how steady severity is, on photos that the segmenter did not learn from.

python -m benchmarks.severity DATA [--split val] [--overlays FOLDER]
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from recipes.segmenter import sources
from riceleaf_tools.severity import measuring, overlay, segmenter, statistics
from riceleaf_tools.util import files
from riceleaf_tools.vision import images

RICE = ("field", "lab", "hasan", "paddy", "web", "uci")


def _tilted(pixels: np.ndarray) -> np.ndarray:
    """By 30 degrees and whole, with its usual edge colour in the corners."""
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    fill = tuple(np.median(edge, 0).astype(int).tolist())
    return np.asarray(Image.fromarray(pixels).rotate(30, Image.Resampling.BICUBIC, expand=True, fillcolor=fill))


def _scaled(pixels: np.ndarray, scale: float) -> np.ndarray:
    return images.resize(pixels, *(round(scale * side) for side in images.size_of(pixels)))


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "turned 90°": lambda pixels: np.ascontiguousarray(np.rot90(pixels)),
    "turned 30°": _tilted,
    "70% of the size": lambda pixels: _scaled(pixels, 0.7),
    "twice the size": lambda pixels: _scaled(pixels, 2),
    "JPEG at quality 60": lambda pixels: images.decode(images.jpeg(pixels, 60), "").pixels,
}


def some(paths: list[Path], count: int) -> list[Path]:
    return [paths[index] for index in sorted(np.random.default_rng(0).permutation(len(paths))[:count])]


def _iou(pairs: list[tuple[np.ndarray, np.ndarray]]) -> str:
    counts = np.array([((ours & theirs).sum(), (ours | theirs).sum()) for ours, theirs in pairs])
    median = np.median([both / either for both, either in counts if either])
    return f"{counts[:, 0].sum() / counts[:, 1].sum():.2f} over all pixels, {median:.2f} for the median photo"


def _like(ours: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return images.resize(ours.astype(np.float32), *images.size_of(truth)) > 0.5


class Benchmark:
    def __init__(self, data: Path, split: str, weights: Path) -> None:
        self.data = data
        self.split = split
        self.segmenter = segmenter.Segmenter(weights)

    def photos(self, source: str) -> list[Path]:
        return sources.listed(self.data, source, self.split)

    def measure(self, path: Path) -> measuring.Measurement:
        return measuring.measure(self.segmenter, images.read(path).pixels)

    def concordance(self, source: str) -> str:
        """A leaf that is not found counts as a severity of 0."""
        pairs = [(self.measure(path), mask) for path in self.photos(source) if (mask := sources.both_masks(path)).any()]
        ours = np.array([found.severity or 0 for found, _ in pairs])
        truth = np.array([100 * (mask == 2).sum() / (mask > 0).sum() for _, mask in pairs])
        return (
            f"{source}, {len(pairs)} photos ({sum(not found.leaves for found, _ in pairs)} unmeasured): concordance "
            f"{statistics.concordance(ours, truth):.3f}, mean error {np.abs(ours - truth).mean():.1f} points, symptom "
            f"IoU {_iou([(_like(found.symptom_mask, mask), mask == 2) for found, mask in pairs])}"
        )

    def outlines(self) -> str:
        pairs = []
        for path in (path for path in self.photos("hasan") if path.parent.name != "healthy"):
            truth = sources.outlined(path, images.read(path).size)
            if (found := self.measure(path)).leaves:
                pairs.append((_like(found.symptom_mask, truth), truth))
        diseased = sum(path.parent.name != "healthy" for path in self.photos("hasan"))
        return f"hasan, {len(pairs)} measured of {diseased} diseased photos: lesion IoU {_iou(pairs)}"

    def healthy(self) -> str:
        paths = some([path for path in self.photos("lab") if path.parent.name == "Healthy"], 100)
        values = [severity for path in paths if (severity := self.measure(path).severity) is not None]
        return (
            f"lab, {len(values)} measured of {len(paths)} healthy leaves: median severity {np.median(values):.2f}%, "
            f"{np.mean(np.array(values) >= 1):.0%} of them from 1%"
        )

    def steadiness(self, count: int, overlays: Path | None) -> Iterator[str]:
        """A photo that is measured in only one of its two forms counts as moved."""
        steady: dict[str, list[bool]] = {name: [] for name in CHANGES}
        for source in (*RICE, "wheat", "coffee"):
            paths = some(self.photos(source), count)
            own = [self._steady(path, overlays and overlays / f"{source}_{n}.jpg") for n, path in enumerate(paths)]
            measured = [row for row in own if row]
            for name, results in steady.items():
                results += [row[name] for row in measured]
            moved = sum(not is_steady for row in measured for is_steady in row.values())
            yield f"{source}: {len(measured)} of {len(paths)} measured; {moved} of their changed copies moved"
        for name, results in steady.items():
            yield f"{name}: {np.mean(results):.1%} of {len(results)} steady"

    def _steady(self, path: Path, drawn: Path | None) -> dict[str, bool]:
        pixels = images.read(path).pixels
        found = measuring.measure(self.segmenter, pixels)
        if drawn:
            files.write(drawn, images.jpeg(overlay.draw(pixels, found)))
        if (before := found.severity) is None:
            return {}
        after = {name: measuring.measure(self.segmenter, change(pixels)).severity for name, change in CHANGES.items()}
        return {name: now is not None and abs(now - before) < max(before / 10, 1) for name, now in after.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=sources.SPLITS, default="test")
    parser.add_argument("--weights", type=Path, default=segmenter.SHIPPED)
    parser.add_argument("--count", type=int, default=10, help="Photos of each source that are changed.")
    parser.add_argument("--overlays", type=Path, help="A folder for their overlays.")
    given = parser.parse_args()
    benchmark = Benchmark(given.data, given.split, given.weights)
    for source in ("wheat", "coffee"):
        print(benchmark.concordance(source))
    print(benchmark.outlines(), benchmark.healthy(), sep="\n")
    print(*benchmark.steadiness(given.count, given.overlays), sep="\n")


if __name__ == "__main__":
    main()
