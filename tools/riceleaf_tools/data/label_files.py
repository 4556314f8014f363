"""The label files that go along with some of a folder's photos, in whatever format they are."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from riceleaf_tools.data import pairing
from riceleaf_tools.formats import yolo
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

SUFFIXES = {".xml", ".txt", ".json", ".csv", ".yaml", ".yml", ".names", ".labels", ".data", ".pbtxt"}


def of_subset(folder: Path, paths: Sequence[Path], chosen: set[Path]) -> dict[Path, Path | bytes]:
    """By place relative to `folder`: the file to copy, or its new content. `paths` is all that `folder` holds.

    A file that labels no photo in particular, such as a class list, goes along too.
    """
    claims: dict[Path, dict[Path, pairing.Claim]] = defaultdict(dict)  # By label file, then by photo.
    pairs = pairing.pair(paths)
    for photo, own in pairs.claims.items():
        for claim in own:
            claims[claim.source][photo] = claim
    by_stem = defaultdict(list)
    for photo in (path for path in paths if images.is_photo(path) and path not in pairs.previews):
        by_stem[pairing.fold(photo.stem)].append(photo)

    found: dict[Path, Path | bytes] = {}
    for path in (path for path in paths if path.suffix.lower() in SUFFIXES or path in claims or path in pairs.previews):
        namesakes = by_stem.get(pairing.fold(path.stem), [])
        beside = [photo for photo in namesakes if photo.parent == path.parent]
        labelled = set(claims.get(path) or beside or namesakes)
        if not labelled or labelled <= chosen:
            found[path.relative_to(folder)] = path
        elif labelled & chosen:
            left_out = [claim for photo, claim in claims.get(path, {}).items() if photo not in chosen]
            found[path.relative_to(folder)] = _coco_without(path, left_out) or path
    has_yolo = any(path.suffix.lower() == ".txt" for path in claims)
    return _classes_from_above(folder, paths) | found if has_yolo else found


def _coco_without(path: Path, left_out: Sequence[pairing.Claim]) -> bytes | None:
    """Outlines and all other fields stay. None if it is not COCO."""
    document = files.read_json(path) if path.suffix.lower() == ".json" else None
    if not (isinstance(document, dict) and {"images", "annotations"} <= document.keys()):
        return None
    names = {claim.read().filename for claim in left_out}
    document["images"] = [image for image in document["images"] if image["file_name"] not in names]
    ids = {str(image["id"]) for image in document["images"]}
    document["annotations"] = [box for box in document["annotations"] if str(box["image_id"]) in ids]
    return json.dumps(document).encode()


def _classes_from_above(folder: Path, paths: Sequence[Path]) -> dict[Path, Path | bytes]:
    """YOLO's class list may lie above `folder`, as it does above an export's train/."""
    if not any(yolo.is_class_list(path) for path in paths):
        with suppress(UserError):
            classes = yaml.safe_dump({"names": yolo.find_classes(folder).names}, allow_unicode=True)
            return {Path("data.yaml"): classes.encode()}
    return {}
