"""Time `riceleaf check` beside merely decoding its files.

python benchmarks/check_speed.py copies DATA 6000   # Flips and turns of DATA's labelled photos.
python benchmarks/check_speed.py small 60000        # Distinct 64 px images.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tools import dataset, files, photos, voc
from tools.boxes import Boxes, orient


def save(path: Path, pixels: np.ndarray, boxes: Boxes, quality: int = 95) -> None:
    files.write(path, photos.jpeg(np.ascontiguousarray(pixels), quality))
    files.write(path.with_suffix(".xml"), voc.dumps(path, photos.size_of(pixels), boxes))


def copies(out: Path, source: str, count: str) -> None:
    originals = [(photos.read(p.path).pixels, p.boxes) for p in dataset.load([Path(source)]).labelled if p.boxes]
    for index in range(int(count)):
        lap, (pixels, boxes) = index // len(originals), originals[index % len(originals)]
        turned = boxes.oriented(lap % 8, *photos.size_of(pixels))
        save(out / f"{index}.jpg", orient(pixels, lap % 8), turned, 95 - 5 * (lap // 8 % 8))


def small(out: Path, count: str) -> None:
    rng = np.random.default_rng(0)
    for index in range(int(count)):
        layers = [cv2.resize(rng.normal(0, 35, (n, n, 3)), (64, 64), interpolation=cv2.INTER_CUBIC) for n in (5, 16)]
        pixels = (128 + layers[0] + layers[1]).clip(0, 255).astype(np.uint8)
        save(out / f"{index // 1000}/{index}.jpg", pixels, Boxes.of([[8, 8, 30, 30]], [f"class{index % 4}"]))


def main(kind: str, *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        {"copies": copies, "small": small}[kind](data := Path(scratch, "data"), *arguments)  # type: ignore[operator]
        started = time.perf_counter()
        for path in data.rglob("*.jpg"):
            np.asarray(Image.open(path).convert("RGB"))
        decoding, started = time.perf_counter() - started, time.perf_counter()
        command = [sys.executable, "-m", "riceleaf", "check", str(data), "--out", f"{scratch}/out"]
        printed = subprocess.check_output(command, text=True)
        checking = time.perf_counter() - started
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    print(*printed.splitlines()[:2], sep="\n")
    print(f"check {checking:.1f} s, decoding {decoding:.1f} s, ratio {checking / decoding:.1f}, peak {megabytes} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
