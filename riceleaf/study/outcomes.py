"""What a study's trainings under one protocol left behind, read back and compared."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import checkpoint
from riceleaf.pipeline.plan import ARMS, STANDARD, Plan
from riceleaf.reports.verdict import WORTHWHILE
from riceleaf.study import scoring, statistics
from riceleaf_tools.metrics import ap
from riceleaf_tools.util import files

Pair = tuple[str, str]  # A detector and an arm.
HEADLINES = {  # Of several arms, the one whose finding comes first here gives the verdict.
    statistics.GAIN: "The GAN helped",
    statistics.UNDECIDED: "It is undecided whether the GAN helps",
    statistics.NO_GAIN: f"The GAN brought no gain as large as {WORTHWHILE}",
    statistics.LOSS: "The GAN hurt",
}


@dataclass(frozen=True)
class Outcome:
    folder: Path
    result: dict[str, Any]
    header: checkpoint.Header
    stands_in: bool  # An arm without one usable synthetic image is the standard arm over again.

    @property
    def mean(self) -> dict[str, float]:
        return dict(self.result["held_out"]["mean"])

    def curve(self, key: str) -> list[float]:
        return [row[key] for row in self.header.validations]


@dataclass(frozen=True)
class Comparison:
    detector: str
    arm: str
    is_gan: bool
    test: statistics.Test
    adjusted: float | None
    scenes: tuple[float, float]

    @property
    def finding(self) -> str:
        return statistics.conclusion(self.test, self.adjusted, self.scenes)


class Outcomes:
    def __init__(self, plan: Plan, protocol: str) -> None:
        self.plan = plan
        self.protocol = protocol
        self.folds = [fold for fold, own in plan.folds.items() if own == protocol]
        self.seeds = sorted({training.seed for training in plan.trainings.values()})
        self.pairs: list[Pair] = list(itertools.product(plan.steps, plan.arms))
        self.contrasts = [pair for pair in self.pairs if pair[1] != STANDARD]
        self.of = {
            pair: [[self._read(fold, *pair, seed) for seed in self.seeds] for fold in self.folds] for pair in self.pairs
        }
        self.classes = sorted({name for one in self.each(self.pairs[0]) for name in one.header.classes})

    def _read(self, fold: str, detector: str, arm: str, seed: int, stands_in: bool = False) -> Outcome:
        folder = fold / ARMS / self.plan.training(detector, arm, seed)
        if result := files.read_json(folder / "result.json"):
            return Outcome(folder, result, checkpoint.read_header(folder / checkpoint.LAST), stands_in)
        return self._read(fold, detector, STANDARD, seed, stands_in=True)

    def each(self, pair: Pair) -> Iterator[Outcome]:
        return itertools.chain.from_iterable(self.of[pair])

    def values(self, pair: Pair, value: Callable[[Outcome], Any]) -> np.ndarray:
        """[fold, seed], and then the axes of `value`. None becomes NaN."""
        return np.array([[value(outcome) for outcome in seeds] for seeds in self.of[pair]], float)

    def map50(self, pair: Pair) -> np.ndarray:
        return self.values(pair, lambda outcome: outcome.mean["AP50"])

    def class_score(self, pair: Pair, name: str, key: str) -> float | None:
        """The mean over the trainings whose held-out photos have that class."""
        scores = [outcome.result["held_out"]["classes"].get(name, {}).get(key) for outcome in self.each(pair)]
        return statistics.mean_of_known(scores)

    def least_loss(self, pair: Pair, split: str) -> np.ndarray:
        return self.values(pair, lambda outcome: min(outcome.curve(f"{split}_loss")))

    def confusion(self, pair: Pair) -> np.ndarray:
        """Of photos, summed over folds and seeds."""
        total = np.zeros((len(self.classes) + 1,) * 2, int)
        for outcome in self.each(pair):
            places = [*map(self.classes.index, outcome.header.classes), -1]
            total[np.ix_(places, places)] += outcome.result["held_out"]["photo_confusion"]
        return total

    def _redrawn(self, pair: Pair) -> np.ndarray:
        """mAP50 [fold, seed, draw]. A fold's draws are the same for all pairs."""
        runs = [[scoring.read_matches(one.folder, one.header.classes) for one in seeds] for seeds in self.of[pair]]
        scenes = [seeds[0].result["scenes"] for seeds in self.of[pair]]
        return np.array([ap.redrawn(*fold, seed=index) for index, fold in enumerate(zip(runs, scenes, strict=True))])

    @functools.cached_property
    def comparisons(self) -> list[Comparison]:
        """Each arm against the standard arm of its detector."""
        redrawn = functools.cache(self._redrawn)
        tests = [statistics.paired(self.map50(pair) - self.map50((pair[0], STANDARD))) for pair in self.contrasts]
        adjusted = statistics.holm([test.p for test in tests])
        comparisons = []
        for (detector, arm), test, p in zip(self.contrasts, tests, adjusted, strict=True):
            source = self.plan.arms[arm].source
            is_gan = bool(source and self.plan.sources[source].gan)
            scenes = statistics.scene_interval(list(redrawn((detector, arm)) - redrawn((detector, STANDARD))))
            comparisons.append(Comparison(detector, arm, is_gan, test, p, scenes))
        return comparisons

    def verdict(self) -> str:
        if not (of_gans := [comparison for comparison in self.comparisons if comparison.is_gan]):
            return "This study has no GAN arm, so it does not say whether a GAN helps."
        if all(outcome.stands_in for one in of_gans for outcome in self.each((one.detector, one.arm))):
            return f"{HEADLINES[statistics.UNDECIDED]}: nothing that it drew passed the filter and could be labelled."
        return verdict(of_gans)


def leading(comparisons: Sequence[Comparison]) -> Comparison:
    return min(comparisons, key=lambda one: (list(HEADLINES).index(one.finding), -one.test.mean))


def verdict(comparisons: Sequence[Comparison]) -> str:
    """One sentence on the GAN's arms."""
    best = leading(comparisons)
    subject = f"{best.arm} with {best.detector}"
    if len(comparisons) > 1:
        subject = f"its most promising arm, {subject},"
    start = f"{HEADLINES[best.finding]}: {subject} changed mAP50 by {best.test.mean:+.3f}"
    if best.test.low is None or best.test.high is None:
        return f"{start}, and one training an arm gives no interval."
    if best.test.high - best.test.low >= 1:
        return f"{start}, but the 95% interval is wider than the whole scale from 0 to 1."
    return f"{start} (95% interval {best.test.low:+.3f} to {best.test.high:+.3f})."
