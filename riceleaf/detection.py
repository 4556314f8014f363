"""`riceleaf detect`: boxes for many photos, as a CSV and as pictures."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from tools import drawing, files, photos, tables, voc
from tools.boxes import Boxes
from tools.errors import UserError, explain, listing
from tools.progress import in_threads

if TYPE_CHECKING:
    from detect_tf.detector import Detector

NOT_FOR_TABLES = photos.SUFFIXES | {".xml", ".json", ".safetensors"}
PICTURE_SIDE = 1600
MAP_SIDE = 640
CHUNK = 16
NAMED_PHOTOS = 20  # With more, only totals are printed.


def gather(paths: Sequence[Path]) -> dict[str, Path]:
    """Photos by their name in the CSV: relative to the folder given, or the path as given where names would clash."""
    pairs = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        if not path.is_dir():
            pairs.append((path.name, path))
        elif inside := list(filter(photos.is_photo, files.walk(path))):
            pairs += [(photo.relative_to(path).as_posix(), photo) for photo in inside]
        else:
            raise UserError(f"{path}: no photos found")
    uses = Counter(name for name, _ in set(pairs))
    return {name if uses[name] == 1 else path.as_posix(): path for name, path in pairs}


def detect(
    detector: "Detector", named: dict[str, Path], table: Path, out: Path | None, min_score: float | None, maps: bool
) -> None:
    """Files that cannot be read are reported at the end, after the others' results are safe."""
    min_score = detector.header.min_score if min_score is None else min_score
    rows, problems, diagnoses = list[list[Any]](), list[str](), Counter[str]()
    with files.output_folder(out) if out else contextlib.nullcontext():
        for name, picture, boxes in _found(detector, named, problems):
            boxes = boxes[boxes.scores >= min_score]
            cells = zip(boxes.names, boxes.scores.round(5).tolist(), boxes.xyxy.round(2).tolist(), strict=True)
            rows += [[name, kind, score, *xyxy] for kind, score, xyxy in cells] or [[name, *[""] * 6]]
            diagnoses[boxes.names[0] if len(boxes) else "nothing found"] += 1
            if len(named) <= NAMED_PHOTOS:
                counts = ", ".join(f"{count} {kind}" for kind, count in Counter(boxes.names).items())
                tqdm.write(f"{name}: {counts or 'nothing found'}")
            if out:
                _save_pictures(out, name, picture, boxes, detector, maps)
        tables.write_csv(table, ["file", "class", "score", *voc.CORNERS], rows)
    summary = ", ".join(f"{count} {kind}" for kind, count in diagnoses.most_common()) or "none"
    print(f"Photos by their best box, from a score of {min_score:g}: {summary}")
    print(f"Boxes are in {table}" + (f", pictures in {out}" if out else ""))
    if problems:
        raise UserError(listing(f"{len(problems)} file(s) could not be read", sorted(problems)))


def _found(
    detector: "Detector", named: dict[str, Path], problems: list[str]
) -> Iterator[tuple[str, photos.Picture, Boxes]]:
    def read(name: str) -> tuple[str, photos.Picture] | None:
        try:
            return name, photos.read(named[name], max(*detector.network.spec.size, PICTURE_SIDE // 2))
        except (UserError, OSError) as error:
            problems.append(explain(error))
            return None

    readable = filter(None, in_threads("Detecting", read, list(named)))
    while chunk := dict(itertools.islice(readable, CHUNK)):
        found = detector.detect((p.pixels for p in chunk.values()), [p.size for p in chunk.values()])
        yield from zip(chunk, chunk.values(), found, strict=True)


def _save_pictures(
    out: Path, name: str, picture: photos.Picture, boxes: Boxes, detector: "Detector", maps: bool
) -> None:
    small, classes = photos.limit(picture.pixels, PICTURE_SIDE), detector.header.classes
    drawn = drawing.draw(small, boxes.resized(picture.size, photos.size_of(small)), classes)
    inside = [part for part in Path(name).parts if part not in ("..", Path(name).anchor)]
    files.write(out / f"{Path(*inside)}.boxes.jpg", photos.jpeg(drawn, 88))
    if maps:
        from detect_tf import activation

        small = photos.limit(small, MAP_SIDE)
        drawn = drawing.activations(small, activation.maps(detector, small), classes)
        files.write(out / f"{Path(*inside)}.maps.jpg", photos.jpeg(drawn, 88))
