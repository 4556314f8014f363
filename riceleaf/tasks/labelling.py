"""A detector proposes boxes for images that no person has labelled."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gan_torch.settings import UNCONDITIONAL
from riceleaf_tools.data import class_folders, classes, diseases, proposals, provenance
from riceleaf_tools.data.dataset import Photo, class_names
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.metrics.diagnosis import FLOOR
from riceleaf_tools.util import ownership
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, area, iou

SURE = 1.25  # The best box must pass the threshold by this factor.
BORDERLINE = 0.75  # Boxes from this share of the threshold up to it may be lesions that stay unlabelled.
SAME_LESION = 0.4  # The IoU from which boxes of two classes are taken for one.
BLENDED = "with blended lesions, whose boxes are known"
USABLE = "labelled"
DOUBTFUL = "doubtful and left out"
EMPTY = "without a box and left out"
PERSONS = "labelled by a person"


class Judged(NamedTuple):
    boxes: Boxes
    doubt: float  # 0 to 1
    usable: bool  # Whether training may use them.


def judge(found: Boxes, only: str | None, min_score: float) -> Judged:
    """The boxes to propose, and how far they can be trusted. `only` restricts the class."""
    own = np.array([only is None or classes.key(name) == classes.key(only) for name in found.names], bool)
    mine = found[own]
    best = mine.scores.max(initial=0)
    rival = found[~own].scores.max(initial=0)
    kept = mine.moved(mine.xyxy.round())
    kept = kept[(kept.scores >= min_score) & (area(kept.xyxy) > 0)]
    borderline = ((mine.scores >= BORDERLINE * min_score) & (mine.scores < min_score)).sum()
    sure = best >= min(SURE * min_score, (1 + min_score) / 2) and best > rival and 0 < len(kept) >= borderline
    return Judged(kept, float(1 - max(best - rival, 0)), bool(sure))


def judge_in_folder(found: Boxes, folder_class: str, min_score: float) -> Judged:
    """Boxes of the folder's class. Where the detector sees only other diseases, their places serve, as doubtful."""
    own = judge(found, folder_class, min_score)
    if len(own.boxes):
        return own
    others = judge(found, None, min_score).boxes
    doubt = float(1 + others.scores.max(initial=0)) / 2  # The surer it is of another class, the more there is to learn.
    if diseases.is_healthy(folder_class):
        return Judged(others, doubt, False)
    others = others[np.argsort(-others.scores, kind="stable")]
    repeated = np.triu(iou(others.xyxy, others.xyxy) >= SAME_LESION, 1).any(0)
    return Judged(others[~repeated].renamed(dict.fromkeys(others.names, folder_class)), doubt, False)


@dataclass(frozen=True)
class FolderClasses:
    """What class folders say of their photos, and the folders' spelling of the detector's classes."""

    of_photo: dict[Photo, str]
    spelling: dict[str, str]

    @staticmethod
    def read(photos: Sequence[Photo], known: Sequence[str]) -> "FolderClasses":
        of_photo = class_folders.of_photos([photo for photo in photos if not photo.generator])
        names = set(of_photo.values())
        boxed = class_names([photo for photo in photos if photo.by_person])
        matched = diseases.matching(names, known)
        are_familiar = matched or any(diseases.is_healthy(name) or name in boxed for name in names)
        if not are_familiar and (len(names) == 1 or all(re.search(r"\d", name) for name in names)):
            return FolderClasses({}, {})  # A single folder, or numbered ones, are places or dates.
        return FolderClasses(of_photo, {theirs: ours for ours, theirs in matched.items()})


def _judged(photo: Photo, found: Boxes, folders: FolderClasses, min_score: float) -> Judged:
    found = found.renamed({name: name for name in found.names} | folders.spelling)
    if photo in folders.of_photo:
        return judge_in_folder(found, folders.of_photo[photo], min_score)
    only = photo.image_class if photo.generator and photo.image_class != UNCONDITIONAL else None
    return judge(found, only, min_score)


def label(
    folder: Path, photos: Sequence[Photo], detector: Predictor, min_score: float | None = None, by_folder: bool = True
) -> dict[str, int]:
    """Write or renew proposals, and count the images by outcome. Each photo's `proposal` is brought up to date."""
    unlabelled = [photo for photo in photos if not photo.label_file or photo.proposal]
    waiting = [photo for photo in unlabelled if not (photo.proposal and photo.proposal.teacher == photo.generator)]
    outcomes = Counter({USABLE: 0, DOUBTFUL: 0, EMPTY: 0, PERSONS: len(photos) - len(unlabelled)})
    outcomes[BLENDED] = len(unlabelled) - len(waiting)
    teacher = provenance.record(folder, detector.header.trained_on)
    folders = FolderClasses.read(photos if by_folder else [], detector.header.classes)
    if min_score is None:
        min_score = detector.header.min_score

    pictures = in_threads("Labelling", lambda photo: images.read(photo.path, detector.side).pixels, waiting)
    found = detector.detect(pictures, [photo.size for photo in waiting], min(BORDERLINE * min_score, FLOOR))
    with ownership.guarding(folder, "label") as output:
        for photo, boxes in zip(waiting, found, strict=True):
            kept, doubt, usable = _judged(photo, boxes, folders, min_score)
            xml = photo.label_file or photo.path.with_suffix(".xml")
            proposal = Proposal(doubt, usable, teacher)
            photo.proposal = photo.label_file = None
            if not proposals.write(output, xml, photo.path, photo.size, kept, proposal):
                photo.label_file = xml
                outcomes[PERSONS] += 1
            elif len(kept):
                photo.proposal = proposal
                photo.label_file = xml
                outcomes[USABLE if usable else DOUBTFUL] += 1
            else:
                outcomes[EMPTY] += 1
    return dict(outcomes)


def by_usefulness(photos: Sequence[Photo]) -> list[Photo]:
    """The proposals, in the order in which correcting them teaches a detector most.

    Class folders take turns, beginning with those that people have labelled least, and each gives its most doubtful
    photo. Copies of a photo that came earlier go last.
    """
    turns = Counter(photo.folder_class for photo in photos if photo.by_person)
    met = {photo.digest for photo in photos if photo.by_person}
    doubts = {photo: photo.proposal.doubt for photo in photos if photo.proposal}
    ranks = {}
    for photo in sorted(doubts, key=lambda photo: -doubts[photo]):
        is_copy = photo.digest in met
        ranks[photo] = is_copy, turns[photo.folder_class]
        turns[photo.folder_class] += not is_copy
        met.add(photo.digest)
    return sorted(ranks, key=ranks.__getitem__)


def describe(outcomes: dict[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items() if count) or "none"
