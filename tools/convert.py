"""Labelled photos written out again, upright, as VOC, COCO or YOLO."""

from pathlib import Path, PurePosixPath

import yaml

from tools import coco, files, pairing, photos, provenance, voc, yolo
from tools.dataset import Dataset, Photo
from tools.errors import UserError
from tools.progress import in_threads, say

SUFFIXES = {"jpeg": (".jpg", ".jpeg"), "png": (".png",)}


def write(data: Dataset, out: Path, kind: str) -> None:
    if not (labelled := data.labelled):
        raise UserError(f"{data.roots[0]}: no photo has labels")
    if out.exists() and files.walk(out):
        raise UserError(f"{out}: is not empty, and its photos or labels could be overwritten. Choose a new folder")
    if kind != "voc" and (guessed := sum(photo.proposal is not None for photo in labelled)):
        say(f"Note: {guessed} photos are model-labelled, which only VOC can record")
    stems, classes = _stems(data), data.classes

    def copy(photo: Photo) -> str:
        assert photo.boxes is not None
        content, encoding = photos.portable(photo.path)
        suffix = photo.path.suffix if photo.path.suffix.lower() in SUFFIXES[encoding] else SUFFIXES[encoding][0]
        files.write(path := out / f"{stems[photo]}{suffix}", content)
        if kind == "voc":
            files.write(path.with_suffix(".xml"), voc.dumps(path, photo.size, photo.boxes, photo.proposal))
        elif kind == "yolo":
            files.write(path.with_suffix(".txt"), yolo.dumps(photo.size, photo.boxes, classes))
        return f"{stems[photo]}{suffix}"

    with files.output_folder(out):
        names = list(in_threads("Converting", copy, labelled))
        provenance.carry(data.roots, out)
        if kind == "coco":
            entries = [(name, p.size, p.boxes) for name, p in zip(names, labelled, strict=True) if p.boxes is not None]
            files.write_json(out / "annotations.json", coco.document(entries, classes))
        elif kind == "yolo":
            files.write(out / "data.yaml", yaml.safe_dump({"names": dict(enumerate(classes))}, allow_unicode=True))
            for folder in {out, *((out / name).parent for name in names)}:  # LabelImg looks beside the photos.
                files.write(folder / "classes.txt", "".join(f"{name}\n" for name in classes))


def _stems(data: Dataset) -> dict[Photo, str]:
    """Each photo's place without a suffix, made unique, because labels pair with photos by stem."""
    stems, taken = {}, set[str]()
    for photo in data.labelled:
        place = PurePosixPath(photo.root.resolve().name if len(data.roots) > 1 else "", photo.name)
        stem, number = str(place.with_suffix("")), 1
        while pairing.fold(stem) in taken or pairing.fold(PurePosixPath(stem).name) == "classes":
            stem = f"{place.with_suffix('')}_{(number := number + 1)}"
        stems[photo] = stem
        taken.add(pairing.fold(stem))
    return stems
