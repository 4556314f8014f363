"""Choosing the photos that a model is scored on: each distinct one once, and none that it has seen."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from riceleaf_tools.data import diseases, duplicates, fingerprints, records, split_files, splits
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo
from riceleaf_tools.data.records import Example
from riceleaf_tools.formats import label_map
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say
from riceleaf_tools.vision.boxes import Boxes

# Why a photo is left out. Each goes on from "as".
TRAINED = "the model was trained on them or on their scene"
VALIDATED = "they or their scene chose the model's checkpoint"
COPY = "they are copies of another photo"
UNKNOWN_CLASS = "the model does not know their class"
UNLABELLED = "no person labelled them"


class Trained(Protocol):
    """A model, or a detector's header."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def trained_on(self) -> Sequence[str]: ...

    @property
    def validated_on(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Case:
    name: str
    digest: str
    scene: int
    truth: Boxes  # Corners from 0 to 1, which leaves IoU as it is.
    read: Callable[[int], np.ndarray]  # Pixels, no side of which need be longer than the number given.
    image_class: str | None = None
    is_boxed: bool = True  # Otherwise it has only a class, and no boxes does not mean that there is nothing to find.
    twin: int = -1


@dataclass(frozen=True)
class Selection:
    split: str
    cases: list[Case]
    left_out: list[tuple[str, str]]  # Each photo's name, and the reason.


def from_records(folder: Path, split: str) -> list[Case]:
    """Every photo of one record, copies and all."""
    if not (examples := _read(folder, split)):
        raise UserError(f"{folder / split}.record: holds no photos")
    return list(map(_of_example, examples))


def held_out_records(folder: Path, model: Trained, split: str = "test") -> Selection:
    """One split of the records that a model was trained from."""
    wanted = [example for example in _read(folder, split) if not example.synthetic]
    wanted += records.read_class_only(folder, split)
    if not wanted:
        raise UserError(f"{folder / split}.record: holds no photo that a person labelled. Give photos to score as DATA")
    history = _History.of(model, folder)
    everything = [*wanted, *history.examples]
    roles = history.roles(everything, [example.scene for example in everything])[: len(wanted)]
    prints = [example.fingerprint for example in wanted]
    twins = duplicates.components(len(wanted), fingerprints.pairs(prints, prints))
    cases = [replace(_of_example(example), twin=int(twin)) for example, twin in zip(wanted, twins, strict=True)]
    return _select(cases, roles, split, model, folder)


def held_out_photos(source: DataOptions, folder: Path, model: Trained, split: str | None) -> Selection:
    """One split of DATA. Where DATA has none, what the model saw of it divides it. `folder` may hold its records."""
    data = source.load()
    tables = [split_files.read(path) for path in source.split]
    history = _History.of(model, folder)
    present = fingerprints.seen(fingerprints.identities(data.real), history.examples)
    absent = list(itertools.compress(history.examples, ~present))
    scenes_of_absent = splits.find_groups(data, tables, absent)
    roles = history.roles([*data.real, *absent], [*(photo.scene for photo in data.real), *scenes_of_absent])
    role_of = dict(zip(data.real, roles, strict=False))

    if tables:
        split_files.apply_tables(data, tables)
    elif splits.has_split_folders(data):
        _split_by_folders(data)
        split = split or ("test" if any(photo.split == "test" for photo in data.real) else "val")
    else:
        for photo in data.real:
            photo.split = role_of[photo] if split in ("train", "val") else "test"
    split = split or "test"
    wanted = [photo for photo in data.real if photo.split == split]
    if not wanted:
        raise UserError(f"{data.roots[0]}: no real photo is in this model's {split} split")
    return _select(list(map(_of_photo, wanted)), [role_of[photo] for photo in wanted], split, model, data.roots[0])


def _split_by_folders(data: Dataset) -> None:
    for photo in data.real:
        photo.split = photo.folder_split or "train"
    say("Note: your own folders give the split. To score other photos, give their folder by itself")


def _read(folder: Path, split: str) -> list[Example]:
    if not (path := folder / f"{split}.record").exists():
        raise UserError(f"{path}: not found, so give the photos to score as DATA")
    return records.read(path, label_map.read(folder / records.LABEL_MAP))


def _of_example(example: Example) -> Case:
    image_class = example.boxes.commonest() or example.image_class
    return Case(
        example.name, example.digest, example.scene, example.boxes, example.read_pixels, image_class, example.is_boxed
    )


def _of_photo(photo: Photo) -> Case:
    truth = photo.boxes.resized(photo.size, (1, 1)) if photo.boxes and photo.by_person else Boxes.of()
    return Case(
        photo.name, photo.digest, photo.scene, truth, photo.read_pixels, photo.image_class, photo.by_person, photo.twin
    )


@dataclass(frozen=True)
class _History:
    """What a model has seen: the identities, and those photos themselves where its records are at hand."""

    trained_on: list[str]
    validated_on: list[str]
    examples: list[Example]

    @staticmethod
    def of(model: Trained, folder: Path) -> "_History":
        """The records also make up for what the first release's models lack: fingerprints, and validation photos."""
        trained: list[Example] = []
        validated: list[Example] = []
        if (folder / "train.record").exists():
            train = [example for example in _read(folder, "train") if not example.synthetic]
            trained = list(itertools.compress(train, fingerprints.seen(model.trained_on, train)))
        if trained and (folder / "val.record").exists():
            validated = _read(folder, "val")
        if model.validated_on:
            validated = list(itertools.compress(validated, fingerprints.seen(model.validated_on, validated)))
        return _History(
            [*model.trained_on, *fingerprints.identities(trained)],
            [*model.validated_on, *fingerprints.identities(validated)],
            trained + validated,
        )

    def roles(self, photos: Sequence[fingerprints.Identified], scenes: Sequence[int]) -> list[str]:
        """The split that each photo's scene was to the model. A scene below 0 is not known."""
        numbers = np.array(scenes, int)
        roles = np.full(len(photos), "test", object)
        for split, known in (("val", self.validated_on), ("train", self.trained_on)):
            seen = fingerprints.seen(known, photos)
            roles[seen | np.isin(numbers, numbers[seen & (numbers >= 0)])] = split
        return roles.tolist()


def _select(cases: Sequence[Case], roles: Sequence[str], split: str, model: Trained, place: Path) -> Selection:
    names = _known_names(cases, model, place)
    kept: dict[int, Case] = {}
    left_out = []
    # Of copies, the one with the most boxes stands for all.
    for index in sorted(
        range(len(cases)), key=lambda i: (not cases[i].is_boxed, -len(cases[i].truth), cases[i].digest)
    ):
        case = cases[index]
        reason = _obstacle(case, roles[index], split, names) or (COPY if case.twin in kept else None)
        if reason:
            left_out.append((case.name, reason))
        else:
            kept[case.twin] = case
    reasons = Counter(reason for _, reason in left_out)
    if not kept:
        why = "; ".join(f"{count} as {reason}" for reason, count in reasons.items())
        advice = ". To score them anyway, pass --on train" if TRAINED in reasons else ""
        raise UserError(f"{place}: every photo is left out: {why}{advice}")
    for reason, count in reasons.items():
        say(f"Note: {count} photos are left out, as {reason}")
    return Selection(split, [_renamed(case, names) for case in cases if kept.get(case.twin) is case], sorted(left_out))


def _known_names(cases: Sequence[Case], model: Trained, place: Path) -> dict[str, str]:
    """The model's name for each class of the photos that it knows."""
    given = sorted({name for case in cases for name in (*case.truth.names, case.image_class) if name})
    names = diseases.matching(given, model.classes)
    if strangers := [name for name in given if name not in names]:
        advice = f"the model knows {', '.join(model.classes)}, but not {', '.join(strangers)}. --aliases can map names"
        if not names:
            raise UserError(f"{place}: {advice}")
        say(f"Note: {advice}; meanwhile those are not scored")
    return names


def _obstacle(case: Case, role: str, split: str, names: dict[str, str]) -> str | None:
    if role == "train" and split != "train":
        return TRAINED
    if role == "val" and split == "test":
        return VALIDATED
    if not (case.is_boxed or case.image_class):
        return UNLABELLED
    has_nothing_to_find = case.is_boxed and not len(case.truth)
    if not has_nothing_to_find and not any(name in names for name in [*case.truth.names, case.image_class]):
        return UNKNOWN_CLASS
    return None


def _renamed(case: Case, names: dict[str, str]) -> Case:
    truth = case.truth[np.isin(case.truth.names, list(names))].renamed(names)
    return replace(case, truth=truth, image_class=truth.commonest() or names.get(case.image_class or ""))
