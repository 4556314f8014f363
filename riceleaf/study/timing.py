"""How long a study's jobs will take, and the steps that fit a time limit."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tabulate import tabulate

from detect_tf.pipeline_config.settings import comparable_validations
from riceleaf.pipeline.plan import ARMS, LABELS, PACE, REPORT, YIELDS, Plan
from riceleaf.study import leaky, scoring
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files
from riceleaf_tools.util.progress import fraction_bar

GAN_TIME = 0.3  # Of the time left for training, where there are GANs.
LEAST_STEPS = 10
LEAST_KIMG = 0.1
# Costs that no trial measures, from runs on a CPU.
BLEND_SECONDS = 0.08
RECORD_SECONDS = 0.004
REPORT_SECONDS = 10
SNAPSHOTS = 1.15  # What scoring them adds to a GAN's training.
PROBED = 50  # The losses at each validation take about as long as scoring this many photos.


@dataclass(frozen=True)
class Job:
    rule: str
    name: str
    output: Path
    seconds: float


def pace_files(plan: Plan) -> list[Path]:
    return [
        PACE / kind / f"{name}.json" for kind, some in (("detectors", plan.steps), ("gans", plan.gans)) for name in some
    ]


class Clock:
    def __init__(self, folder: Path, plan: Plan, folds: dict[str, list[Photo]]) -> None:
        self.folds = folds
        self.pace = {path.parts[1:]: files.read_json(folder / path) for path in pace_files(plan)}

    def _detector(self, name: str) -> dict[str, float]:
        return dict(self.pace["detectors", f"{name}.json"])

    def _gan(self, name: str) -> dict[str, float]:
        return dict(self.pace["gans", f"{name}.json"])

    def jobs(self, plan: Plan) -> list[Job]:
        jobs = [job for fold in plan.folds for job in self._of_fold(plan, fold)]
        return [*jobs, Job("report", "", REPORT, REPORT_SECONDS + 0.1 * len(jobs))]

    def _of_fold(self, plan: Plan, fold: str) -> Iterator[Job]:
        photos = self.folds[fold]
        count = {
            split: sum(p.split == split and p.boxes is not None for p in photos) for split in ("train", "val", "test")
        }
        if order := leaky.ORDERS.get(plan.folds[fold]):
            count = {split: round(share * count["train"]) for split, share in order.shares.items()}
        scored = count[scoring.held_out_split(plan.folds[fold])] + min(count["train"], scoring.TRAINING_PHOTOS)
        written = len(photos) * (2 * order.copies if order else 1)
        yield Job("records", "", Path(fold, "tfrecords/train.record"), 1 + RECORD_SECONDS * written)
        for name, training in plan.trainings.items():
            pace = self._detector(training.detector)
            steps = plan.steps[training.detector] or int(pace["length"])
            seen = comparable_validations(steps) * (count["val"] + PROBED) + scored
            seconds = pace["start"] + steps * pace["step"] + seen * pace["photo"]
            yield Job("arm", f"{training.detector}, {training.arm}", fold / ARMS / name / "result.json", seconds)
        for name, gan in plan.gans.items():
            pace = self._gan(name)
            seconds = pace["start"] + SNAPSHOTS * (gan.kimg or pace["length"]) * pace["kimg"]
            yield Job("gan", name, Path(fold, name, "training.json"), seconds)
            seconds = pace["start"] + 2 * min(plan.measured or math.inf, 2 * count["train"]) * pace["picture"]
            yield Job("gan_metrics", name, Path(fold, name, "metrics.json"), seconds)
        for name, source in plan.sources.items():
            wanted = source.wanted(photos)
            teacher = self._detector(next(iter(plan.steps)))
            if source.gan:
                pace = self._gan(source.gan)
                yield Job(
                    "generate", name, fold / YIELDS / f"{name}.json", pace["start"] + wanted * pace["kimg"] / 2000
                )
            seconds = 2 + BLEND_SECONDS * wanted if source.lesions else teacher["start"] / 2 + wanted * teacher["photo"]
            yield Job("label", name, fold / LABELS / f"{name}.json", seconds)

    def fit(self, plan: Plan, minutes: float) -> Plan:
        """The most training within `minutes`, for what has no length yet. All detectors get the same time."""

        def stretched(seconds: float) -> Plan:
            """With `seconds` for each detector's training."""
            for_gans = seconds * len(plan.trainings) * GAN_TIME / (1 - GAN_TIME) / max(len(plan.gans), 1)
            steps = {name: max(int(seconds / self._detector(name)["step"]), LEAST_STEPS) for name in plan.steps}
            kimg = {name: max(round(for_gans / self._gan(name)["kimg"], 1), LEAST_KIMG) for name in plan.gans}
            return replace(
                plan,
                steps={name: given or steps[name] for name, given in plan.steps.items()},
                gans={name: replace(gan, kimg=gan.kimg or kimg[name]) for name, gan in plan.gans.items()},
            )

        low = 0.0
        high = 60 * minutes * plan.jobs
        while high - low > 0.1:
            middle = (low + high) / 2
            fits = wall_minutes(self.jobs(stretched(middle)), plan.jobs) <= 0.9 * minutes - 0.5
            low, high = (middle, high) if fits else (low, middle)
        return stretched(low)


def _longest(jobs: Sequence[Job]) -> dict[str, float]:
    return {job.rule: job.seconds for job in sorted(jobs, key=lambda job: job.seconds)}


def wall_minutes(jobs: Sequence[Job], at_once: int) -> float:
    """Towards the end some slots stand idle, and however many there are, one stage follows another."""
    longest = _longest(jobs).values()
    shared = (sum(job.seconds for job in jobs) + (at_once - 1) * max(longest, default=0) / 2) / at_once
    return max(shared, sum(longest)) / 60


def limits(jobs: Sequence[Job]) -> dict[str, int]:
    """Minutes to ask of a cluster for each rule, with room to spare."""
    return {rule: math.ceil(10 + seconds / 20) for rule, seconds in _longest(jobs).items()}


def duration(minutes: float) -> str:
    return f"{max(minutes, 1):.0f} min" if minutes < 120 else f"{minutes / 60:.1f} hours"


def table(jobs: Sequence[Job]) -> str:
    kinds = defaultdict(list)
    for job in jobs:
        kinds[job.rule, job.name].append(job.seconds / 60)
    rows = [[*kind, len(minutes), sum(minutes) / len(minutes)] for kind, minutes in kinds.items()]
    return tabulate(rows, ["stage", "of", "jobs", "minutes each"], floatfmt=".1f")


class Progress:
    """A bar over the jobs, by their estimates. A job is done when its output is newer than the bar."""

    def __init__(self, out: Path, jobs: Sequence[Job], at_once: int) -> None:
        self.out = out
        self.jobs = jobs
        self.waiting = list(jobs)
        self.at_once = at_once
        self.started = self.last_ended = time.time()
        self.bar = fraction_bar("The study", 0, smoothing=0)

    def _is_done(self, job: Job) -> bool:
        try:
            return (self.out / job.output).stat().st_mtime >= self.started
        except FileNotFoundError:
            return False

    def look(self) -> None:
        if len(waiting := [job for job in self.waiting if not self._is_done(job)]) < len(self.waiting):
            self.waiting = waiting
            self.last_ended = time.time()
        left = [job.seconds for job in waiting]
        under_way = min((time.time() - self.last_ended) * self.at_once, max(left, default=0))
        progress = 1 - (sum(left) - 0.9 * under_way) / max(sum(job.seconds for job in self.jobs), 1)
        self.bar.set_postfix_str(f"{len(self.jobs) - len(waiting)} of {len(self.jobs)} jobs", refresh=False)
        self.bar.update(max(progress - self.bar.n, 0))
