"""`riceleaf detect` with the shipped model, as a user runs it, and the bare networks of any other ONNX files.

python benchmarks/detect_speed.py PHOTO [OTHER.onnx ...]
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from detect_tf import models
from riceleaf_tools.util import files
from riceleaf_tools.vision import images, video

FRAMES = 300
PHOTOS = 100
CALLS = {"as a folder": "model('many')", "one by one": "[model(path) for path in glob.glob('many/*.jpg')]"}


def python_seconds(folder: Path, *arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def seconds(folder: Path, *arguments: str, repeats: int = 3) -> float:
    return float(np.median([python_seconds(folder, "-m", "riceleaf", "detect", *arguments) for _ in range(repeats)]))


def network_milliseconds(path: Path) -> float:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    [given] = session.get_inputs()
    feed = {given.name: np.zeros(given.shape, np.uint8 if "uint8" in given.type else np.float32)}
    return 1000 * float(np.median(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=60)))


def main(photo: Path, *others: Path) -> None:
    pixels = images.read(photo).pixels
    rng = np.random.default_rng(0)

    def enlarged(width: int, height: int) -> np.ndarray:
        """With a sensor's noise, without which it would decode too easily."""
        return (
            (images.resize(pixels, width, height) + rng.normal(0, 3, (height, width, 1))).clip(0, 255).astype(np.uint8)
        )

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wide = enlarged(1280 + FRAMES, 720)
        files.write(folder / "small.jpg", images.jpeg(enlarged(640, 480)))
        files.write(folder / "large.jpg", images.jpeg(enlarged(4000, 3000)))
        video.record(folder / "pan.mp4", 30, (wide[:, left : left + 1280] for left in range(FRAMES)))
        print(f"Cold start to the end, one small photo: {seconds(folder, 'small.jpg'):.2f} s")
        print(f"The same for 12 megapixels, with tiles: {seconds(folder, 'large.jpg'):.2f} s")
        for flags in ([], ["--no-pictures"]):
            print(
                f"720p, start included {flags}: {FRAMES / seconds(folder, 'pan.mp4', *flags, repeats=1):.1f} frames/s"
            )
        for number in range(PHOTOS):
            files.write(folder / f"many/{number}.jpg", images.jpeg(enlarged(300, 300)))
        print(f"Small photos, start included: {PHOTOS / seconds(folder, 'many', repeats=1):.1f} a second")
        for name, call in CALLS.items():
            script = f"import glob, riceleaf; model = riceleaf.load(); {call}"
            print(f"The same from Python, {name}: {PHOTOS / python_seconds(folder, '-c', script):.1f} a second")
    for path in (models.SHIPPED, *others):
        print(f"The network of {path.name} alone: {network_milliseconds(path):.1f} ms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
