"""With ten boxed photos a class of `field`, does a start from another source's detector beat one from ImageNet?

    python benchmarks/few_boxes.py DATA OUT [SEEDS]

DATA holds field, field_split.csv and sources/hasan. A repeated command goes on where it was.
"""

import random
import sys
from pathlib import Path

import riceleaf
from riceleaf_tools.data import dataset, splits
from riceleaf_tools.synthesis import lesions
from riceleaf_tools.util import tables

ALIASES = Path(__file__).parents[1] / "annotations/rice_aliases.csv"
CLASSES = ("bacterial_blight", "blast", "brown_spot")
BASE_STEPS = 600
PHOTOS = 10
MINUTES = 3


def write_split(data: Path, path: Path, seed: int) -> None:
    """The fixed split, with only a few distinct training photos of each class."""
    field = dataset.load([data / "field"], ALIASES)
    splits.assign(field, [data / "field_split.csv"])
    chosen = [photo for photo in field.labelled if photo.split in ("val", "test")]
    training = lesions.distinct(field.labelled)
    for name in CLASSES:
        chosen += random.Random(seed).sample([photo for photo in training if photo.image_class == name], PHOTOS)
    tables.write_csv(path, ["file", "split"], [[photo.name, photo.split] for photo in chosen])


def main(data: Path, out: Path, seeds: int) -> None:
    others = [data / "sources/hasan" / name for name in CLASSES]
    base = riceleaf.train(others, out / "base", steps=BASE_STEPS, aliases=ALIASES, skip_bad=True)
    for seed in range(seeds):
        write_split(data, split := out / f"split_{seed}.csv", seed)
        for name, start in (("imagenet", None), ("hasan", base)):
            options = {"minutes": MINUTES, "start_from": start, "split": split, "aliases": ALIASES, "seed": seed}
            trained = riceleaf.train(data / "field", out / f"{name}_{seed}", **options)
            print(f"seed {seed}, from {name}: test mAP50 {riceleaf.evaluate(trained).scores['mean']['AP50']:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 1)
