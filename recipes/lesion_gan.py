"""Train the included GAN of lesions on `hasan`'s outlines. It runs in the GAN's environment.

    python -m recipes.lesion_gan DATA OUT

DATA holds sources/hasan. It writes OUT/lesions.safetensors, and a repeated command goes on where it was.
"""

import sys
from dataclasses import replace
from pathlib import Path

from gan_torch.settings import PRESETS
from gan_torch.training import job
from gan_torch.training.warm_start import Start
from riceleaf_tools.data import dataset, duplicates, fingerprints

ALIASES = Path(__file__).parents[1] / "annotations/rice_aliases.csv"
CLASSES = ("bacterial_blight", "blast", "brown_spot", "hispa")
PRESET = "lesions"
KIMG = 40


def main(data: Path, out: Path) -> None:
    photos = dataset.load([data / "sources/hasan" / name for name in CLASSES], ALIASES, skip_bad=True).photos
    for photo, twin in zip(photos, duplicates.group([photo.thumbnail for photo in photos]).tolist(), strict=True):
        photo.split = "train"
        photo.twin = twin
    job.train(photos, out / "run", PRESETS[PRESET], KIMG)
    trained_on = sorted(filter(fingerprints.is_fingerprint, fingerprints.identities(photos)))
    replace(Start.read(out / "run"), digests=trained_on).write(out / "lesions.safetensors", PRESET)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
