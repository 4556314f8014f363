"""Pure StyleGAN2-ADA against the default preset, which gets a third of its time, by KID on DINOv2 features.

python benchmarks/gan_quality.py DATA SPLIT.csv OUT   # 200 kimg at 256 px on a GPU, or else 60 kimg at 64 px.
"""

import sys
from dataclasses import replace
from pathlib import Path

from gan_speed import ON_GPU, REFERENCE

from gan_torch.metrics import features, quality
from gan_torch.settings import PRESETS
from gan_torch.training import job
from riceleaf_tools.data import dataset, splits


def main(data: Path, split: Path, out: Path) -> None:
    splits.assign(found := dataset.load([data]), [split])
    # The same orientations, so that both are scored against the same pictures, and ADA's pace for short runs.
    pure = replace(REFERENCE, orientations=8, ada_kimg=100)
    seconds = job.train(found.photos, out / "pure", pure, kimg=200 if ON_GPU else 60).seconds
    job.train(found.photos, out / "default", PRESETS["gpu" if ON_GPU else "cpu"], minutes=seconds / 180)
    for name in ("pure", "default"):
        for kind in ("dinov2", "inception"):
            print(name, kind, quality.measure(out / name, features.KINDS[kind]())["rows"][-1])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
