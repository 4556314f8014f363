"""What `riceleaf check` finds in a set of photos."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from tabulate import tabulate

from riceleaf.tasks import agreement
from riceleaf.tasks.agreement import Conflict, Disagreement, count
from riceleaf_tools.data import classes, dataset, pairing, precedence, split_files, splits
from riceleaf_tools.data.dataset import DataOptions, Dataset, Photo
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images, sharpness
from riceleaf_tools.vision.boxes import area

SHARPNESS_SIDE = 256  # The size at which Haruna 2023 filters.
SHARPNESS_PHOTOS = 300  # Of each class.
TINY = 8  # Pixels.
FEW_PHOTOS = 10  # Distinct photos of a class.
LISTED = 5  # Lines under each heading of the text.
NO_CLASS = "no class"
UNUSED = (pairing.UNREAD, pairing.ORPHAN, pairing.ARCHIVE, precedence.SECOND, precedence.SECOND_FORMAT)


@dataclass(frozen=True)
class Advice:
    key: str
    heading: str
    action: str
    lines: list[str]


@dataclass(frozen=True)
class Findings:
    """`docs/check.md` describes the fields."""

    photos: int
    labelled: int
    class_only: int
    boxes: int
    distinct: int
    scenes: int
    negatives: int
    synthetic: int
    model_labelled: int
    input_size: int
    classes: dict[str, dict[str, Any]]
    image_classes: dict[str, dict[str, int]]
    imbalance: float
    near_misses: list[tuple[str, str]]
    sharpness: dict[str, dict[str, float]]
    splits: dict[str, int]
    unlabelled: list[str]
    repairs: dict[str, list[str]]
    problems: list[str]
    copies: list[list[str]]
    reshoots: list[list[str]]
    conflicts: list[Conflict]
    disagreements: list[Disagreement]
    leaks: list[str]
    folder_leaks: list[str]
    scene_leaks: list[str]
    faults: list[str]  # What would stop training.
    data: Dataset

    def as_json(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "data"}
        values["conflicts"] = [one.as_json() for one in self.conflicts]
        values["disagreements"] = [one.as_json() for one in self.disagreements]
        return values | {"advice": [asdict(one) for one in self.advice]}

    @property
    def summary(self) -> list[str]:
        kinds = {
            f"boxed, with {count(self.boxes, 'box', 'boxes')}": self.labelled,
            "with only a class": self.class_only,
            "unlabelled": len(self.unlabelled),
        }
        extras = {
            "With nothing to find": self.negatives,
            "Synthetic": self.synthetic,
            "Model-labelled": self.model_labelled,
        }
        labels = "; ".join(f"{n} {kind}" for kind, n in kinds.items() if n) or "none usable"
        lines = [
            f"{count(self.photos, 'photo')}: {labels}." + "".join(f" {kind}: {n}." for kind, n in extras.items() if n),
            f"Without copies they are {count(self.distinct, 'distinct photo')} of {count(self.scenes, 'scene')}.",
        ]
        if any(self.splits.values()):
            lines.append(f"Split: {', '.join(f'{n} {name}' for name, n in self.splits.items())}.")
        if self.imbalance > 1:
            lines.append(f"The largest class has {self.imbalance:.1f} times the photos of the smallest.")
        return lines

    @property
    def advice(self) -> list[Advice]:
        """What to do, the most pressing first."""
        few = {name: row["distinct"] for name, row in self.image_classes.items() if row["distinct"] < FEW_PHOTOS}
        everything = [
            Advice("problems", "Bad files", "Mend them, or pass --skip-bad to go on without them.", self.problems),
            Advice(
                "leaks",
                "Copies in two splits",
                "Give all copies of a photo the same split in your --split file, or leave that option out.",
                self.leaks,
            ),
            Advice(
                "conflicts",
                "Class conflicts",
                "Each of these photos is under two classes. Decide which is right, and keep it only in that folder.",
                [str(one) for one in self.conflicts],
            ),
            Advice(
                "disagreements",
                "Copies whose boxes disagree",
                "One photo was boxed in different ways. Keep the copy with the best boxes, and move the others out.",
                [str(one) for one in self.disagreements],
            ),
            Advice(
                "near_misses",
                "Class names that may be one class",
                "If they are, list them in a CSV with the columns alias,class, and pass it as --aliases.",
                [" and ".join(pair) for pair in self.near_misses],
            ),
            Advice(
                "unused",
                "Files that were not used",
                "If one holds labels that you need, make it the only labels of its photos, as COCO, VOC or YOLO.",
                [f"{path}: {kind}" for kind in UNUSED for path in self.repairs.get(kind, [])],
            ),
            Advice(
                "scene_leaks",
                "One leaf in two splits",
                "Testing on a leaf that a model trained on flatters it. Move each group together, or pass --resplit.",
                list(dict.fromkeys(line for line in self.folder_leaks + self.scene_leaks if line not in self.leaks)),
            ),
            Advice(
                "few",
                "Classes with few photos",
                f"Add photos of other leaves, until each class has at least {FEW_PHOTOS}.",
                [f"{name}: {count(number, 'distinct photo')}" for name, number in few.items()],
            ),
            Advice(
                "unlabelled",
                "Unlabelled photos",
                "No detector learns from these. Box them with riceleaf annotate, or sort them into class folders.",
                self.unlabelled,
            ),
        ]
        return [advice for advice in everything if advice.lines]

    @property
    def notes(self) -> dict[str, list[str]]:
        """What was repaired or passed over, and needs no action."""
        return {kind[0].upper() + kind[1:]: paths for kind, paths in self.repairs.items() if kind not in UNUSED}

    def class_table(self) -> tuple[list[str], list[list[str]]]:
        """Headings and rows, without the columns that are empty."""
        rows = [self._row(name) for name in dict.fromkeys([*self.image_classes, *self.classes, *self.sharpness])]
        order = ["class", "photos", "distinct", "boxes", "box size", "tiny boxes", "sharpness", "blurry"]
        headings = [heading for heading in order if any(heading in row for row in rows)]
        return headings, [[str(row.get(heading, "")) for heading in headings] for row in rows]

    def _row(self, name: str) -> dict[str, object]:
        row: dict[str, object] = {"class": name, **self.image_classes.get(name, {})}
        if boxes := self.classes.get(name):
            sides = boxes["box_side"]
            row["boxes"] = boxes["boxes"]
            row["box size"] = f"{sides['median']:.0f} px ({sides['p5']:.0f} to {sides['p95']:.0f})"
            row["tiny boxes"] = f"{boxes['tiny_share']:.0%}"
        if sharp := self.sharpness.get(name):
            row["sharpness"] = f"{sharp['median']:.0f}"
            row["blurry"] = f"{sharp['share_at_most_100']:.0%}"
        return row

    def __repr__(self) -> str:
        def listed(heading: str, lines: list[str], action: str = "") -> str:
            more = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
            return "\n  ".join([f"{heading}: {len(lines)}{action and '. ' + action}", *lines[:LISTED], *more])

        headings, rows = self.class_table()
        parts = ["\n".join(self.summary), tabulate(rows, headings, disable_numparse=True) if rows else ""]
        parts += [listed(one.heading, one.lines, one.action) for one in self.advice]
        parts += [listed(heading, lines) for heading, lines in self.notes.items()]
        return "\n\n".join(filter(None, parts))


def check(source: DataOptions, input_size: int = 256) -> Findings:
    """Read, group and split the photos as training would. Nothing is written, and a bad file raises no error."""
    data = dataset.read(source.folders, source.aliases, source.empty)
    if source.split:
        splits.find_groups(data)
        split_files.apply(data, source.split)
    else:
        splits.assign(data, seed=source.seed, resplit=source.resplit)

    copies = splits.members(data.real, "twin")
    scenes = [splits.members(scene, "twin") for scene in splits.members(data.real, "scene")]
    per_class = {name: _describe_boxes(name, data.labelled, input_size) for name in data.classes}
    image_classes = _count_photos(data)
    sizes = [row["photos"] for row in image_classes.values()]
    class_only = [photo for photo in data.photos if photo.boxes is None and photo.image_class]
    leaks = splits.leaks(data, "twin")
    return Findings(
        photos=len(data.photos),
        labelled=len(data.labelled),
        class_only=len(class_only),
        boxes=sum(row["boxes"] for row in per_class.values()),
        distinct=len(copies),
        scenes=len(scenes),
        negatives=sum(not photo.boxes for photo in data.labelled),
        synthetic=len(data.photos) - len(data.real),
        model_labelled=sum(photo.proposal is not None for photo in data.labelled),
        input_size=input_size,
        classes=per_class,
        image_classes=image_classes,
        imbalance=max(sizes, default=1) / min(sizes, default=1),
        near_misses=classes.near_misses(image_classes),
        sharpness=_sharpness([group[0] for group in copies]),
        splits={name: sum(photo.split == name for photo in data.labelled + class_only) for name in splits.SHARES},
        unlabelled=_paths([photo for photo in data.photos if photo.boxes is None and not photo.image_class]),
        repairs={kind: [str(path) for path in paths] for kind, paths in data.notes_by_kind().items()},
        problems=data.problems,
        copies=[_paths(group) for group in copies if len(group) > 1],
        reshoots=[_paths([group[0] for group in scene]) for scene in scenes if len(scene) > 1],
        conflicts=list(filter(None, map(agreement.conflict, copies))),
        disagreements=sorted(filter(None, map(agreement.disagreement, copies)), key=lambda one: one.f1),
        leaks=leaks,
        folder_leaks=splits.leaks(data, "scene", lambda photo: photo.folder_split),
        scene_leaks=splits.leaks(data, "scene"),
        faults=([] if source.skip_bad else data.problems) + [f"copies in two splits: {line}" for line in leaks],
        data=data,
    )


def _paths(photos: Sequence[Photo]) -> list[str]:
    return [str(photo.path) for photo in photos]


def _count_photos(data: Dataset) -> dict[str, dict[str, int]]:
    """A photo counts for its own class, and for that of each of its boxes."""
    shown = [
        (name, photo) for photo in data.photos for name in {photo.image_class, *dataset.class_names([photo])} if name
    ]
    photos = Counter(name for name, _ in shown)
    distinct = Counter(name for name, _ in {(name, photo.twin) for name, photo in shown if not photo.generator})
    return {name: {"photos": photos[name], "distinct": distinct[name]} for name in sorted(photos)}


def _describe_boxes(name: str, labelled: Sequence[Photo], input_size: int) -> dict[str, Any]:
    scaled = [area(p.boxes.xyxy[p.boxes.names == name]) / (p.size[0] * p.size[1]) for p in labelled if p.boxes]
    sides = np.sqrt(np.concatenate(scaled)) * input_size
    low, median, high = np.percentile(sides, [5, 50, 95]).round(1).tolist()
    return {
        "photos": sum(len(areas) > 0 for areas in scaled),
        "boxes": len(sides),
        "box_side": {"p5": low, "median": median, "p95": high},
        "tiny_share": float((sides < TINY).mean()),
    }


def _sharpness(distinct: Sequence[Photo]) -> dict[str, dict[str, float]]:
    def measure(photo: Photo) -> float:
        pixels = images.read(photo.path, 2 * SHARPNESS_SIDE).pixels
        return sharpness.variance(images.resize(pixels, SHARPNESS_SIDE, SHARPNESS_SIDE))

    found = {}
    for group in splits.members(distinct, "likely_class"):
        step = -(-len(group) // SHARPNESS_PHOTOS)
        values = np.array(list(in_threads("Measuring sharpness", measure, group[::step])))
        blurry = float((values <= sharpness.PAPER_THRESHOLD).mean())
        found[group[0].likely_class or NO_CLASS] = {"median": float(np.median(values)), "share_at_most_100": blurry}
    return found
