"""Seconds per thousand images for the GAN's whole loop, and the time to export samples.

python benchmarks/gan_speed.py [COUNT]   # On a GPU, the paper's network at 256 px. On a CPU, StyleGAN2-ADA at 64 px.
"""

import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import torch

from gan_torch import checkpoint, devices
from gan_torch.photos import Batches, RealPhotos
from gan_torch.sampling import export
from gan_torch.settings import PRESETS, Engine, Filter, Settings
from gan_torch.training.trainer import Trainer

ON_GPU = torch.cuda.is_available()
REFERENCE = PRESETS["paper"] if ON_GPU else Settings(size=64, channel_base=2048, channel_max=128, batch=16)
STEPS = 320 if ON_GPU else 32  # Whole cycles of both lazy regularisers.


def now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def noise(size: int) -> RealPhotos:
    pixels = np.random.default_rng(0).integers(256, size=(400, size, size, 3), dtype=np.uint8)
    return RealPhotos(pixels, np.arange(400) % 4, np.arange(400), list("abcd"), [])


def train(name: str, settings: Settings, engine: Engine) -> Trainer:
    trainer, batches, started = Trainer(settings, 4, engine=engine), Batches(noise(settings.size), settings, 0), now()
    trainer.step(0, *batches[0])
    warm = now()
    for step in range(1, STEPS + 1):
        trainer.step(step, *batches[step])
    rate = (now() - warm) / (STEPS * settings.batch / 1000)
    memory = f", {torch.cuda.max_memory_reserved() / 1e9:.1f} GB" if ON_GPU else ""
    print(f"{name} in {trainer.precision}: {rate:.2f} s/kimg after a first step of {warm - started:.1f} s{memory}")
    return trainer


def main(count: int) -> None:
    if not ON_GPU:
        square = torch.randn(2048, 2048)
        took = min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
        print(f"A 2048² matrix product: {2 * 2048**3 / took / 1e9:.0f} GFLOP/s")
        if devices.precision(devices.best_device()) != torch.float32:
            train("StyleGAN2-ADA", REFERENCE, Engine("float32"))
    state = train("StyleGAN2-ADA", REFERENCE, Engine()).state()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint.save(
            run := Path(folder), checkpoint.Stored(checkpoint.Header(REFERENCE, list("abcd"), "", 0), *state)
        )
        checkpoint.save_photos(run, noise(REFERENCE.size))
        started = now()
        export.generate(run, run / "images", count, Filter(threshold=0))
        print(f"{count} images generated, filtered and written in {now() - started:.1f} s")
    preset = "gpu" if ON_GPU else "cpu"
    train(f"The {preset} preset", PRESETS[preset], Engine())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000 if ON_GPU else 2000)
