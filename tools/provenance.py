"""Which photos a generator or a labelling detector learnt from, kept beside what it made.

Synthetic images and model-made labels carry their maker's training photos with them. Training on them is a leak
when one of those photos is now held out, so the split refuses that.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tools import files
from tools.dataset import Photo
from tools.errors import UserError
from tools.progress import say

FOLDER = ".provenance"


def record(folder: Path, digests: Iterable[str]) -> str:
    """Store the SHA-256 of each training photo under `folder`, and return the key to mark products with."""
    seen = sorted(set(digests))
    key = files.digest(seen)[:16]
    files.write_json(folder / FOLDER / f"{key}.json", seen)
    return key


def carry(sources: Iterable[Path], out: Path) -> None:
    """Bring the records along when images are copied out of `sources`."""
    for source in sources:
        above = (path for folder in source.resolve().parents for path in folder.glob(f"{FOLDER}/*.json"))
        for path in [*source.rglob(f"{FOLDER}/*.json"), *above]:
            files.write(out / FOLDER / path.name, path.read_bytes())


def check(photos: Sequence[Photo]) -> None:
    held_out = {photo.digest: photo for photo in photos if photo.split in ("val", "test")}
    makers = {}
    for photo in (photo for photo in photos if photo.split == "train" and photo.boxes is not None):
        for key, verb in ((photo.generator, "generated"), (photo.proposal and photo.proposal.teacher, "labelled")):
            if key:
                makers[key, verb] = photo.path
    for (key, verb), path in makers.items():
        places = (folder / FOLDER / f"{Path(key).name}.json" for folder in path.resolve().parents)
        if not (found := next(filter(Path.is_file, places), None)):
            say(f"Note: the {FOLDER} folder above {path} is gone, so what the model that {verb} it saw is unchecked")
        elif seen := [held_out[digest] for digest in files.read_json(found) if digest in held_out]:
            raise UserError(
                f"{path} was {verb} by a model that trained on {len(seen)} photo(s) now held out, such as "
                f"{seen[0].path} ({seen[0].split}). Pass the --split that the model was trained with"
            )
