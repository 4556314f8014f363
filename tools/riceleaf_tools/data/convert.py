"""Labelled photos written out again, upright, as VOC, COCO or YOLO."""

import json
from pathlib import Path, PurePosixPath

import yaml

from riceleaf_tools.data import pairing, provenance
from riceleaf_tools.data.dataset import Dataset, Photo
from riceleaf_tools.formats import coco, voc, yolo
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import in_threads, say
from riceleaf_tools.vision import images

SUFFIXES = {"jpeg": (".jpg", ".jpeg"), "png": (".png",)}


def write(data: Dataset, out: Path, kind: str) -> None:
    if not (labelled := data.labelled):
        raise UserError(f"{data.roots[0]}: no photo has labels")
    if kind != "voc" and (guessed := sum(photo.proposal is not None for photo in labelled)):
        say(f"Note: {guessed} photos are model-labelled, which only VOC can record")
    stems, classes = _stems(data), data.classes

    def save(path: Path, content: str | bytes) -> None:
        """An unfinished folder is gone on with, but nothing in it is replaced."""
        if path.exists() and not files.holds(path, content.encode() if isinstance(content, str) else content):
            raise UserError(f"{path}: has changed since, or is of other data. Choose a new folder")
        files.write(path, content)
        earlier.discard(path)

    def copy(photo: Photo) -> str:
        assert photo.boxes is not None
        content, encoding = images.portable(photo.path)
        suffix = photo.path.suffix if photo.path.suffix.lower() in SUFFIXES[encoding] else SUFFIXES[encoding][0]
        save(path := out / f"{stems[photo]}{suffix}", content)
        if kind == "voc":
            save(path.with_suffix(".xml"), voc.dumps(path, photo.size, photo.boxes, photo.proposal))
        elif kind == "yolo":
            save(path.with_suffix(".txt"), yolo.dumps(photo.size, photo.boxes, classes))
        return f"{stems[photo]}{suffix}"

    with folders.held(out):
        earlier = set(folders.walk(out, unfinished_too=True))
        if earlier and not (out / folders.UNFINISHED).exists():
            raise UserError(f"{out}: is not empty, and its photos or labels could be overwritten. Choose a new folder")
        with folders.unfinished(out):
            names = list(in_threads("Converting", copy, labelled))
            provenance.carry(data.roots, out)
            if kind == "coco":
                rows = [(name, p.size, p.boxes) for name, p in zip(names, labelled, strict=True) if p.boxes is not None]
                save(out / "annotations.json", json.dumps(coco.document(rows, classes)))
            elif kind == "yolo":
                save(out / "data.yaml", yaml.safe_dump({"names": dict(enumerate(classes))}, allow_unicode=True))
                for folder in {out, *((out / name).parent for name in names)}:  # LabelImg looks beside the photos.
                    save(folder / "classes.txt", "".join(f"{name}\n" for name in classes))
            if earlier:
                raise UserError(f"{min(earlier)}: is left from converting other data. Choose a new folder")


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
