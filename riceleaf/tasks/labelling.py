"""A detector proposes boxes for images that no person has labelled."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gan_torch.settings import UNCONDITIONAL
from riceleaf_tools.data import classes, provenance
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.formats import voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.inference.predictor import Predictor
from riceleaf_tools.metrics.diagnosis import FLOOR
from riceleaf_tools.util import files
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes, area

SURE = 1.25  # The best box must pass the threshold by this factor.
BORDERLINE = 0.75  # Boxes from this share of the threshold up to it may be lesions that stay unlabelled.
BLENDED = "with blended lesions, whose boxes are known"
USABLE, DOUBTFUL, EMPTY, PERSONS = (
    "labelled",
    "doubtful and left out",
    "without a box and left out",
    "labelled by a person",
)


def judge(found: Boxes, only: str | None, min_score: float) -> tuple[Boxes, float, bool]:
    """The boxes to propose, a doubt from 0 to 1, and whether training may use them. `only` restricts the class."""
    own = np.array([only is None or classes.key(name) == classes.key(only) for name in found.names], bool)
    mine, rivals = found[own], found[~own]
    best, rival = mine.scores.max(initial=0), rivals.scores.max(initial=0)
    kept = mine.moved(mine.xyxy.round())
    kept = kept[(kept.scores >= min_score) & (area(kept.xyxy) > 0)]
    borderline = ((mine.scores >= BORDERLINE * min_score) & (mine.scores < min_score)).sum()
    sure = best >= min(SURE * min_score, (1 + min_score) / 2) and best > rival and 0 < len(kept) >= borderline
    return kept, float(1 - max(best - rival, 0)), bool(sure)


def label(folder: Path, photos: Sequence[Photo], detector: Predictor, min_score: float | None = None) -> dict[str, int]:
    """Write or renew proposals, and count the images by outcome."""
    unsure = [image for image in photos if not image.label_file or image.proposal]
    waiting = [image for image in unsure if not (image.proposal and image.proposal.teacher == image.generator)]
    outcomes = Counter({USABLE: 0, DOUBTFUL: 0, EMPTY: 0, PERSONS: len(photos) - len(unsure)})
    outcomes[BLENDED] = len(unsure) - len(waiting)
    teacher, side = provenance.record(folder, detector.header.trained_on), max(detector.frame.size)
    min_score = detector.header.min_score if min_score is None else min_score
    pictures = in_threads("Labelling", lambda image: images.read(image.path, side).pixels, waiting)
    found = detector.detect(pictures, [image.size for image in waiting], min(BORDERLINE * min_score, FLOOR), False)
    for image, boxes in zip(waiting, found, strict=True):
        only = image.image_class if image.generator and image.image_class != UNCONDITIONAL else None
        kept, doubt, usable = judge(boxes, only, min_score)
        if voc.is_persons(path := image.label_file or image.path.with_suffix(".xml")):  # Saved while we were busy.
            outcomes[PERSONS] += 1
        elif len(kept):
            files.write(path, voc.dumps(image.path, image.size, kept, Proposal(doubt, usable, teacher)))
            outcomes[USABLE if usable else DOUBTFUL] += 1
        else:
            path.unlink(missing_ok=True)  # XML without boxes would declare the leaf healthy.
            outcomes[EMPTY] += 1
    return dict(outcomes)


def describe(outcomes: dict[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items() if count) or "none"
