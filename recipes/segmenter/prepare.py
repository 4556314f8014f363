"""Packs the photos, their targets and the starting weights into a few files that a GPU machine can read."""

import csv
import json
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from safetensors.torch import load_file, save_file

from recipes.segmenter import network, sources, targets
from riceleaf_tools.data import fingerprints
from riceleaf_tools.util import hub
from riceleaf_tools.vision import images, tissue

BACKBONE = "timm/mobilenetv2_100.ra_in1k"
WRONG_LEAVES = Path(__file__).with_name("wrong_leaves.csv")  # A model looked at every probed leaf, and refused these.
Sample = tuple[str, Path, np.ndarray, targets.Targets]


def _read(path: Path, longest: int = 384) -> np.ndarray:
    return images.limit(images.read(path).pixels, longest)


def fully_masked(data: Path, split: str) -> Iterator[Sample]:
    for source in ("wheat", "coffee"):
        for path in sources.listed(data, source, split):
            yield source, path, _read(path, 512), targets.fully_masked(path)


def in_field(data: Path, work: Path) -> Iterator[Sample]:
    verdicts = dict(csv.reader(WRONG_LEAVES.read_text().splitlines()))
    for name, leaf in np.load(work / "leaves.npz").items():
        pixels = _read(path := data / name)
        if verdicts.get(name) == "canopy":
            yield "canopy", path, pixels, targets.no_leaf(pixels)
        elif name not in verdicts:
            yield "hasan" if "hasan" in name else "field", path, pixels, targets.in_field(path, pixels, leaf)


def on_paper(data: Path) -> Iterator[Sample]:
    for source, paths in (
        ("lab", sources.listed(data, "lab", "train")[::5]),
        ("uci", sources.listed(data, "uci", "train")),
    ):
        for path in paths:
            pixels = _read(path, 768)
            yield source, path, pixels, targets.on_paper(pixels, path.parent.name == "Healthy")


def without_a_leaf(data: Path) -> Iterator[Sample]:
    for path in sources.listed(data, "paddy", "train")[::5]:
        yield "canopy", path, (pixels := _read(path)), targets.no_leaf(pixels)
    for path in sources.listed(data, "tungro", "train")[::2]:
        if (mask := sources.tungro_mask(path)) is not None:
            pixels = images.resize(_read(path, 512), *images.size_of(mask))
            yield "tungro", path, pixels, targets.no_leaf(pixels, mask)
    for path in sources.photos_in(data / "sources/other")[::2]:
        pixels = _read(path, 288)
        if (tissue.leafiness(tissue.lab(pixels)) > 25).mean() < 0.03:  # The others may show some crop's leaves.
            yield "other", path, pixels, targets.no_leaf(pixels)


def pack(samples: list[Sample], path: Path) -> list[str]:
    """Returns the photos' fingerprints."""
    with zipfile.ZipFile(path, "w") as archive:
        for index, (source, _, pixels, (leaf, symptom)) in enumerate(samples):
            quality = 97 if source in ("wheat", "coffee") else 90 if source in ("lab", "uci") else 78
            photo = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            archive.writestr(f"{source}/{index}.jpg", photo.tobytes())
            archive.writestr(f"{source}/{index}.png", cv2.imencode(".png", np.vstack([leaf, symptom]))[1].tobytes())
    return sorted({fingerprints.of_file(sample[1]) for sample in samples})


def main(data: Path, work: Path) -> None:
    train = [*fully_masked(data, "train"), *in_field(data, work), *on_paper(data), *without_a_leaf(data)]
    seen = {"trained_on": pack(train, work / "train.zip")}
    seen["validated_on"] = pack(list(fully_masked(data, "val")), work / "val.zip")
    (work / "seen.json").write_text(json.dumps(seen))
    pretrained = {f"encoder.{name}": value for name, value in load_file(hub.weights(BACKBONE, "")).items()}
    start = {name: pretrained.get(name, value).half() for name, value in network.Segmenter().state_dict().items()}
    save_file(start, work / "start.safetensors")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
