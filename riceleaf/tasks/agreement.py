"""Where the labels of one photo contradict each other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riceleaf_tools.data import duplicates
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.metrics import ap
from riceleaf_tools.vision.boxes import Boxes, iou

AGREEING_F1 = 0.8


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def orientation(photo: Photo, like: Photo) -> int:
    """What turns a copy the same way as another."""
    return int(duplicates.correlations(photo.thumbnail, like.thumbnail).argmax())


@dataclass
class Labelling:
    """One way in which a photo was boxed, and the copies that have it."""

    photos: list[Photo]
    boxes: Boxes  # From 0 to 1, and turned like the group's first photo.

    def matched(self, other: "Labelling", same_class: bool = True) -> np.ndarray:
        """For each box, the position of its counterpart in `other` at an IoU of 0.5, or -1."""
        overlaps = iou(self.boxes.xyxy, other.boxes.xyxy)
        if same_class:
            overlaps = overlaps * (self.boxes.names[:, None] == other.boxes.names)
        return ap.greedy(overlaps, ap.IOUS[:1])[0]

    def f1(self, other: "Labelling") -> float:
        total = len(self.boxes) + len(other.boxes)
        return float(2 * (other.matched(self) >= 0).sum() / total) if total else 1.0

    def difference(self, first: "Labelling") -> str:
        """In words, against the group's first labelling."""
        extra = Labelling([], self.boxes[self.matched(first) < 0])
        missing = Labelling([], first.boxes[first.matched(self) < 0])
        counterparts = extra.matched(missing, same_class=False)
        is_renamed = counterparts >= 0
        renamed = Counter(
            zip(extra.boxes.names[is_renamed], missing.boxes.names[counterparts[is_renamed]], strict=True)
        )
        touches = iou(extra.boxes.xyxy, first.boxes.xyxy).any(1)
        redrawn = int((touches & ~is_renamed).sum())
        added = int((~touches).sum())
        lacking = int((~iou(missing.boxes.xyxy, self.boxes.xyxy).any(1)).sum())
        phrases = [
            f"calls {count(n, 'box', 'boxes')} {own} instead of {theirs}" for (own, theirs), n in renamed.items()
        ]
        if added:
            phrases.append(f"has {count(added, 'extra box', 'extra boxes')}")
        if lacking:
            phrases.append(f"lacks {count(lacking, 'box', 'boxes')}")
        if redrawn:
            phrases.append(f"draws {count(redrawn, 'box', 'boxes')} to another size")
        return ", ".join(phrases) or f"covers the same lesions with {count(len(self.boxes), 'box', 'boxes')}"


@dataclass(frozen=True)
class Disagreement:
    """Copies of one photo whose boxes differ."""

    first: Labelling
    others: list[Labelling]  # The most different first.

    @property
    def f1(self) -> float:
        return self.first.f1(self.others[0])

    def __str__(self) -> str:
        others = "; ".join(f"{one.photos[0].label_file} {one.difference(self.first)}" for one in self.others)
        return f"Beside {self.first.photos[0].label_file}: {others}"

    def as_json(self) -> dict[str, object]:
        labellings = [
            {
                "files": [str(photo.path) for photo in one.photos],
                "label_files": [str(photo.label_file) for photo in one.photos],
                "boxes": len(one.boxes),
                "difference": None if one is self.first else one.difference(self.first),
            }
            for one in [self.first, *self.others]
        ]
        pair = [str(one.photos[0].path) for one in (self.first, self.others[0])]
        return {"files": pair, "f1": self.f1, "labellings": labellings}


def disagreement(copies: Sequence[Photo]) -> Disagreement | None:
    """Among a person's labels, if any copy agrees with the first at an F1 under `AGREEING_F1`."""
    labelled = [(photo, photo.boxes) for photo in copies if photo.boxes is not None and photo.by_person]
    if len(labelled) < 2:
        return None
    labellings: list[Labelling] = []
    for photo, boxes in labelled:
        own = Labelling([photo], boxes.resized(photo.size, (1, 1)).oriented(orientation(photo, labelled[0][0]), 1, 1))
        same = next((other for other in labellings if other.f1(own) == 1), None)
        if same:
            same.photos.append(photo)
        else:
            labellings.append(own)
    first, *others = labellings
    others.sort(key=first.f1)
    return Disagreement(first, others) if others and first.f1(others[0]) < AGREEING_F1 else None


@dataclass(frozen=True)
class Conflict:
    """One photo under two classes: copies in two folders, or a folder that none of the photo's boxes bears out."""

    photos: list[Photo]
    classes: list[str]

    def __str__(self) -> str:
        return "; ".join(f"{photo.path} ({stated_class(photo)})" for photo in self.photos)

    def as_json(self) -> dict[str, object]:
        return {"files": [str(photo.path) for photo in self.photos], "classes": self.classes}


def _is_misfiled(photo: Photo) -> bool:
    if not photo.folder_class or photo.folder_class == photo.image_class:
        return False
    return not (photo.by_person and photo.boxes and photo.folder_class in photo.boxes.names)


def stated_class(photo: Photo) -> str:
    if _is_misfiled(photo):
        return f"filed under {photo.folder_class}, but labelled {photo.image_class or 'as having no lesion'}"
    return photo.folder_class or photo.image_class or "no class"


def conflict(copies: Sequence[Photo]) -> Conflict | None:
    """Copies that differ only in their boxes are a `disagreement` instead."""
    classed = [photo for photo in copies if photo.folder_class or photo.image_class]
    if all(photo.by_person and not photo.folder_class for photo in classed):
        return None
    misfiled = [photo for photo in classed if _is_misfiled(photo)]
    names = {str(photo.folder_class or photo.image_class) for photo in classed}
    if len(names) < 2 and not misfiled:
        return None
    return Conflict(classed, sorted(names | {photo.image_class for photo in misfiled if photo.image_class}))
