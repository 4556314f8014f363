"""What `run` and `study` hand to their stages: `plan.json`, and a `photos.json` in each fold.

A fold is one division of the photos, with a folder for all that is trained on it. `run` has just one.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gan_torch.settings import Filter
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files
from riceleaf_tools.vision.boxes import Boxes

# In --out.
PLAN = Path("plan.json")
REPORT = Path("report.html")
RESULTS = Path("results.json")
ERROR = Path(".error")
CONFIGS = Path("configs")
PACE = Path("pace")
LOGS = Path("logs")

# In a fold's folder.
PHOTOS = Path("photos.json")
RECORDS = Path("tfrecords")
ARMS = Path("arms")
YIELDS = Path("yields")
LABELS = Path("labels")

GAN = "gan"
SYNTHETIC = "synthetic"
STANDARD = "standard"
COMMAND = "run"  # The name under which `run`, `study` and their stages own files.

# Protocols: the ways to divide the photos.
RUN = "run"
CLEAN = "clean"
EXPLORE = "explore"
FIRST_PAPER = "first_paper"
SECOND_PAPER = "second_paper"

LEAST_COUNT = 200
MEASURED = 240  # Pictures that the metrics can afford when time is short.
UNFILTERED = -1.0  # A threshold that every image passes.
ARM_TIME = 0.31  # Of a run's minutes, for all standard arms. The GAN arms take as long again.
SLACK = 1.08  # A GAN arm has a fixed number of steps, so leave it room to be slower.


@dataclass(frozen=True)
class Gan:
    preset: str
    size: int | None = None
    kimg: float | None = None


@dataclass(frozen=True)
class Source:
    """A set of synthetic images."""

    gan: str | None  # None: real lesions.
    lesions: bool  # Whether lesions are blended into real photos.
    count: int | None = None
    threshold: float | None = None
    top_up: bool = True
    keep_copies: bool = False
    truncation: float | None = None
    teacher: float | None = None  # The score from which boxes are proposed.

    def filter(self) -> Filter:
        return Filter(self.threshold, self.keep_copies, (self.truncation,) if self.truncation else (), self.top_up)

    def wanted(self, photos: Sequence[Photo]) -> int:
        return self.count or max(sum(photo.split == "train" for photo in photos), LEAST_COUNT)


@dataclass(frozen=True)
class Arm:
    source: str | None = None
    augment: bool = True
    synthetic_fraction: float | None = None  # Of the images drawn, at most. None pools them with the real photos.
    finish: float = 0.0  # The last fraction of the steps, on real photos only.


@dataclass(frozen=True)
class Training:
    detector: str
    arm: str
    seed: int


@dataclass(frozen=True)
class Plan:
    """Folds, GANs, sources and trainings are keyed by their folders."""

    data: list[str]
    folds: dict[str, str]  # With their protocols.
    steps: dict[str, int | None]  # By detector. None: as many as its standard arm takes.
    gans: dict[str, Gan]
    sources: dict[str, Source]
    arms: dict[str, Arm]
    trainings: dict[str, Training]
    features: str = "random"
    measured: int | None = None  # Pictures for a GAN's metrics. None: as for `gan metrics`.
    seed: int = 0
    gan_python: str = ""
    corrections: dict[str, str] = field(default_factory=dict)  # By fold; see `workflow.corrections`.
    drawn: bool = False
    minutes: float | None = None  # For `run`. A study turns its minutes into steps beforehand.
    reading_seconds: float = 0.0
    photos: int | None = None  # Training photos a class, where a study limits them.
    jobs: int = 1  # At once.
    gpus: list[str] = field(default_factory=list)  # Shared out among the jobs.
    cluster: bool = False
    limits: dict[str, int] = field(default_factory=dict)  # By rule, the minutes to ask of a cluster.

    @property
    def is_study(self) -> bool:
        return RUN not in self.folds.values()

    def training(self, detector: str, arm: str, seed: int) -> str:
        return next(name for name, one in self.trainings.items() if one == Training(detector, arm, seed))

    def teachers(self) -> list[str]:
        return [self.training(detector, STANDARD, self.seed) for detector in self.steps]

    def filter_of(self, gan: str) -> Filter:
        """The strictest that is used on this GAN's images, at the preset's truncation."""
        source = min((s for s in self.sources.values() if s.gan == gan), key=lambda s: s.threshold == UNFILTERED)
        return dataclasses.replace(source, truncation=None).filter()

    def save(self, folder: Path) -> None:
        files.write_json(folder / PLAN, dataclasses.asdict(self))

    @staticmethod
    def load() -> "Plan":
        stored: dict[str, Any] = files.read_json(PLAN)
        for key, kind in (("gans", Gan), ("sources", Source), ("arms", Arm), ("trainings", Training)):
            stored[key] = {name: kind(**fields) for name, fields in stored[key].items()}
        return Plan(**stored)

    def _training_minutes(self, minutes: float) -> float:
        """What is left after reading, starting frameworks, generating, labelling, measuring and reporting."""
        return max(0.97 * minutes - 1.25 - 2 * self.reading_seconds / 60, 0.2 * minutes)

    def arm_minutes(self) -> float | None:
        return self.minutes and ARM_TIME * self._training_minutes(self.minutes) / len(self.steps)

    def gan_minutes(self, standard_seconds: float) -> float | None:
        if not self.minutes:
            return None
        available = self._training_minutes(self.minutes)
        return max(available - (1 + SLACK) * standard_seconds / 60, 0.1 * available)


def lesion_folder(source: str) -> Path:
    """Where the lesions are that go into a source's images."""
    return Path(source.replace(SYNTHETIC, "lesions", 1))


def save_photos(folder: Path, photos: Sequence[Photo]) -> None:
    """Both environments read this list, so the data is read and split only once."""
    roots = {root: root.resolve() for root in {photo.root for photo in photos}}
    rows = [
        {"path": str(roots[photo.root] / photo.name), "root": str(roots[photo.root])}
        | {"size": photo.size, "digest": photo.digest, "subject": photo.likely_class}
        | {"twin": photo.twin, "scene": photo.scene, "split": photo.split}
        | {"boxes": None if photo.boxes is None else _columns(photo.boxes)}
        for photo in photos
    ]
    files.write_json(folder / PHOTOS, rows)


def _columns(boxes: Boxes) -> list[list[object]]:
    """Crowd flags and outlines only where there are some, so that the list of an earlier run does not go stale."""
    columns = [boxes.xyxy, boxes.names, boxes.scores, boxes.difficult]
    if boxes.is_outlined.any():
        return [*(column.tolist() for column in (*columns, boxes.crowd)), boxes.outline_lists()]
    if boxes.crowd.any():
        columns.append(boxes.crowd)
    return [column.tolist() for column in columns]


def load_photos(folder: Path = Path()) -> list[Photo]:
    return [
        Photo(
            path=Path(row["path"]),
            root=Path(row["root"]),
            size=tuple(row["size"]),
            digest=row["digest"],
            boxes=row["boxes"] and Boxes.of(*row["boxes"]),
            image_class=row["subject"],
            twin=row["twin"],
            scene=row["scene"],
            split=row["split"],
        )
        for row in files.read_json(folder / PHOTOS)
    ]
