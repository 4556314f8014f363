"""The public photos by source and split, and the outlines, boxes and masks that came with them."""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from riceleaf_tools.vision import images

SPLITS = ("train", "val", "test")
WHEAT = {"0634": "train", "0636": "train", "0637": "val", "0629": "test", "0633": "test"}  # A prefix is one leaf.
IN_TURN = ("train", "test", "train", "val", "train", "test")
HASAN_CLASSES = ("bacterial_blight", "blast", "brown_spot", "healthy", "hispa", "leaf_scald", "narrow_brown_spot")
HASAN_HELD_OUT = Path(__file__).with_name("hasan_held_out.csv")


def photos_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if images.is_photo(path))


def rows_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def every_hasan(data: Path) -> list[Path]:
    """Every other photo, since most are copies."""
    return [path for name in HASAN_CLASSES for path in photos_in(data / "sources/hasan" / name)][::2]


def listed(data: Path, source: str, split: str) -> list[Path]:
    """The photos of one split. `web` is all held out, and so is the `leaf_smut` of `uci`."""
    if source in ("field", "tungro", "lab"):
        rows = [row for row in rows_of(data / f"{source}_split.csv") if row["split"] == split]
        distinct = {row.get("twin_group", row["file"]): row["file"] for row in reversed(rows)}
        return sorted(data / source / name for name in distinct.values())
    if source == "wheat":
        return [path for path in photos_in(data / "masks/wheat/photos") if WHEAT[path.name[:4]] == split]
    if source == "hasan":
        held_out = {row["file"]: row["split"] for row in rows_of(HASAN_HELD_OUT)}
        return [path for path in every_hasan(data) if held_out.get(hasan_name(path), "train") == split]
    paths = photos_in(data / "masks/coffee/photos" if source == "coffee" else data / "sources" / source)
    splits = [
        "test" if source == "web" or path.parent.name == "leaf_smut" else IN_TURN[index % len(IN_TURN)]
        for index, path in enumerate(paths)
    ]
    return [path for path, its in zip(paths, splits, strict=True) if its == split]


def hasan_name(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def both_masks(photo: Path) -> np.ndarray:
    """Of wheat or coffee: 0 for the ground, 1 for leaf, 2 for symptom."""
    return np.array(Image.open(photo.parent.parent / "masks" / f"{photo.stem}.png"))


def tungro_mask(photo: Path) -> np.ndarray | None:
    path = photo.parent.parent / "masks/tungro" / f"{photo.stem}.png"
    return np.array(Image.open(path).convert("L")) > 127 if path.exists() else None


def outlined(photo: Path, size: tuple[int, int]) -> np.ndarray:
    """What lies within the YOLO outlines of a photo of `hasan`."""
    mask = np.zeros(size[::-1], np.uint8)
    for line in photo.with_suffix(".txt").read_text().splitlines():
        corners = np.array(line.split()[1:], float).reshape(-1, 2) * size - 0.5
        cv2.fillPoly(mask, [(16 * corners).round().astype(np.int32)], 1, shift=4)
    return mask.astype(bool)


def boxed(photo: Path, size: tuple[int, int], scale: float = 1.0) -> np.ndarray:
    """What lies within the LabelImg boxes of a photo, each scaled about its middle."""
    from lxml import etree

    mask = np.zeros(size[::-1], bool)
    if not photo.with_suffix(".xml").exists():
        return mask
    stretch = np.divide(size, Image.open(photo).size)
    for box in etree.fromstring(photo.with_suffix(".xml").read_bytes()).iter("bndbox"):
        corners = np.array([float(box.findtext(name)) for name in ("xmin", "ymin", "xmax", "ymax")]).reshape(2, 2)
        middle = corners.mean(0)
        (x0, y0), (x1, y1) = ((middle + scale * (corners - middle)) * stretch).round().clip(0).astype(int)
        mask[y0:y1, x0:x1] = True
    return mask
