"""`riceleaf adapt`: a model of the user's own classes, from photos that are sorted into folders."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from detect_tf import checkpoint
from riceleaf.reports import adapt_page
from riceleaf_tools.adaptation import assessment, examples, fitting
from riceleaf_tools.adaptation.assessment import Assessment
from riceleaf_tools.data import class_folders, fingerprints, splits
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo
from riceleaf_tools.inference import adapted
from riceleaf_tools.inference.adapted import Adapted, Head
from riceleaf_tools.inference.diagnoser import Diagnoser
from riceleaf_tools.inference.familiarity import Familiarity
from riceleaf_tools.util import files, folders, ownership, tables
from riceleaf_tools.util.errors import UserError

REPORT = "report.html"
SCORES = "scores.json"
TABLE = "photos.csv"
REPORTS = (REPORT, SCORES, TABLE)
MIN_CONFIDENCE = 0.7
MOSTLY_RICE = 0.9  # The share of its photos that must look like rice for a model to call anything "not rice".


@dataclass(frozen=True)
class Adaptation:
    model: Path
    assessment: Assessment

    @property
    def classes(self) -> list[str]:
        return self.assessment.classes

    @property
    def accuracy(self) -> float | None:
        """By cross-validation. None if no photo could test the model."""
        return self.assessment.scores["accuracy"]

    def __fspath__(self) -> str:
        return str(self.model)

    def __str__(self) -> str:
        return adapt_page.as_text(self.assessment)


def adapt(source: DataOptions, out: Path, base: Path | None = None) -> Adaptation:
    folders.check_output(out, source.folders)
    if (out / checkpoint.BEST).exists():
        raise UserError(f"{out}: holds a trained detector. Choose a new --out")
    network, earlier = _load_base(base)
    with ownership.writing(out, "adapt") as output:
        output.check(*(out / name for name in (adapted.HEAD_FILE, *REPORTS)))
        data = replace(source, empty="unlabelled").load()  # A photo without boxes gets its class from its folder.
        chosen, left_out = _choose(data, source)
        model, result = _learn(chosen, left_out, network, earlier)
        page = adapt_page.render(result)
        model.save(out)
        files.write_json(out / SCORES, result.as_json())
        tables.write_csv(out / TABLE, assessment.COLUMNS, result.rows())
        files.write(out / REPORT, page)
    return Adaptation(out, result)


def _load_base(base: Path | None) -> tuple[Diagnoser, Adapted | None]:
    if base is None:
        return Diagnoser.load(), None
    if adapted.is_adapted(base):
        earlier = Adapted.load(base)
        return earlier.diagnoser, earlier
    if not base.exists():
        raise UserError(f"{base}: no such file or folder")
    if base.suffix.lower() == ".onnx":
        with suppress(KeyError):  # An exported detector has another card.
            return Diagnoser(base), None
    raise UserError(
        f"{base}: not a model that `adapt` made. Leave out --model to build on the included one. "
        "To go on from a detector, use `riceleaf train --start-from`"
    )


def _classes(photos: list[Photo]) -> dict[Photo, str]:
    """A person's boxes outrank the folder, unless all boxes say the same, as when each is called lesion."""
    found = class_folders.of_photos(photos) | {photo: photo.image_class for photo in photos if photo.image_class}
    return found if len(set(found.values())) > 1 else class_folders.outermost(photos) or found


def _choose(data: Dataset, source: DataOptions) -> tuple[dict[Photo, str], dict[Photo, str]]:
    """The class of each photo to learn from, in an order of their content; and why each other is left out."""
    if source.split or (splits.has_split_folders(data) and not source.resplit):
        splits.assign(data, source.split, source.seed, resplit=source.resplit)
        held_out = {photo for photo in data.real if photo.split != "train"}
    else:
        splits.find_groups(data)
        held_out = set()
    classes = _classes(data.real)
    left_out = {photo: assessment.SYNTHETIC for photo in data.photos if photo.generator}
    left_out |= {photo: assessment.NO_CLASS for photo in data.real if photo not in classes}
    left_out |= dict.fromkeys(held_out, assessment.HELD_OUT)

    copies = defaultdict(list)
    for photo in sorted(classes.keys() - left_out.keys(), key=lambda p: (not p.by_person, p.digest, p.path)):
        copies[photo.twin].append(photo)
    for first, *others in copies.values():
        if any(classes[other] != classes[first] for other in others):
            left_out |= dict.fromkeys([first, *others], assessment.CONFLICT)
        else:
            left_out |= dict.fromkeys(others, assessment.COPY)
    chosen = {first: classes[first] for first, *_ in copies.values() if first not in left_out}
    if len(names := set(chosen.values())) < 2:
        found = f"all its usable photos are {min(names)}" if names else "no usable photo has a class"
        raise UserError(
            f"{', '.join(map(str, data.roots))}: {found}. "
            "Sort the photos into a folder for each of two or more classes, such as blast/ and healthy/"
        )
    return chosen, {photo: left_out[photo] for photo in data.photos if photo in left_out}


def _learn(
    chosen: dict[Photo, str], left_out: dict[Photo, str], network: Diagnoser, earlier: Adapted | None
) -> tuple[Adapted, Assessment]:
    photos = list(chosen)
    classes = sorted(set(chosen.values()))
    labels = np.array([classes.index(name) for name in chosen.values()])
    scenes = np.array([photo.scene for photo in photos])
    inherited = earlier.learnt_from if earlier else []
    is_new = ~np.isin(scenes, scenes[fingerprints.seen([*network.trained_on, *inherited], photos)])

    seen = examples.read(photos, network)
    base = earlier.head if earlier else Head.of_diagnoser(network.classes, seen.inputs.shape[1])
    fitted = fitting.fit(seen, labels, scenes, classes, base, is_new)
    is_rice = np.mean(seen.not_rice <= network.max_not_rice) >= MOSTLY_RICE
    model = Adapted(
        diagnoser=network,
        head=fitted.head,
        familiarity=Familiarity.of(seen.embeddings, scenes),
        size=seen.size,
        min_confidence=MIN_CONFIDENCE,
        max_not_rice=network.max_not_rice if is_rice else 1.0,
        learnt_from=sorted({*inherited, *fingerprints.identities(photos)}),
    )
    return model, Assessment(photos, classes, labels, fitted, is_new, left_out, MIN_CONFIDENCE)
