"""Which photos a generator or a labelling detector learnt from, kept beside what it made.

Synthetic images and model-made labels carry their maker's training photos with them. Training on them is a leak
when one of those photos is now held out, so the split refuses that.
"""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from riceleaf_tools.data import fingerprints
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say

FOLDER = folders.PROVENANCE


def record(folder: Path, identities: Iterable[str]) -> str:
    """Store the training photos' `fingerprints.identities` under `folder`, and return the key to mark products with."""
    seen = sorted(set(identities))
    key = files.digest(seen)[:16]
    files.write_json(folder / FOLDER / f"{key}.json", seen)
    return key


def carry(sources: Iterable[Path], out: Path) -> None:
    """Bring the records along when images are copied out of `sources`."""
    for source in sources:
        above = (path for folder in source.resolve().parents for path in folder.glob(f"{FOLDER}/*.json"))
        for path in [*source.rglob(f"{FOLDER}/*.json"), *above]:
            files.write(out / FOLDER / path.name, path.read_bytes())


def seen(key: str, product: Path) -> list[str]:
    """The identities recorded under `key` in a folder above `product`."""
    if (found := _recorded(key, product)) is not None:
        return found
    say(f"Note: the {FOLDER} folder above {product} is gone, so what the model that made it saw is unchecked")
    return []


def _recorded(key: str, product: Path) -> list[str] | None:
    places = (folder / FOLDER / f"{Path(key).name}.json" for folder in product.resolve().parents)
    found = next(filter(Path.is_file, places), None)
    return list(files.read_json(found)) if found else None


def refuse_held_out(identities: Iterable[str], photos: Sequence[Photo], deed: str) -> None:
    held_out = [photo for photo in photos if photo.split in ("val", "test")]
    if leaked := list(itertools.compress(held_out, fingerprints.seen(identities, held_out))):
        raise UserError(
            f"{deed} by a model that trained on {len(leaked)} photo(s) now held out, such as "
            f"{leaked[0].path} ({leaked[0].split}). Pass the --split that the model was trained with"
        )


def makers(photos: Sequence[Photo]) -> dict[tuple[str, str], Path]:
    """An image for each key and deed of the models behind the training images."""
    return _makers(photo for photo in photos if photo.split == "train")


def behind(photos: Sequence[Photo]) -> set[str]:
    """What the models that made or labelled any of the images have seen."""
    return {identity for (key, _), path in _makers(photos).items() for identity in _recorded(key, path) or ()}


def _makers(photos: Iterable[Photo]) -> dict[tuple[str, str], Path]:
    found = {}
    for photo in (photo for photo in photos if photo.boxes is not None):
        for key, verb in ((photo.generator, "generated"), (photo.proposal and photo.proposal.teacher, "labelled")):
            if key:
                found[key, verb] = photo.path
    return found


def check(photos: Sequence[Photo]) -> None:
    """Generated images that have lost their record may come from any photo, so they count as a leak."""
    holds_out = any(photo.split in ("val", "test") for photo in photos)
    for (key, verb), path in makers(photos).items():
        if holds_out and verb == "generated" and _recorded(key, path) is None:
            raise UserError(
                f"{path}: is synthetic, and may have been made from photos that are now held out. Copy the hidden "
                f"folder {FOLDER}, which lists those that it was made from, from where it was generated to beside it"
            )
        refuse_held_out(seen(key, path), photos, f"{path} was {verb}")
