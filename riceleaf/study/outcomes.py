"""What a study's trainings under one protocol left behind, read back and compared."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import checkpoint
from riceleaf.pipeline.plan import ARMS, STANDARD, Plan
from riceleaf.study import scoring, statistics
from riceleaf_tools.metrics import ap
from riceleaf_tools.util import files

Pair = tuple[str, str]  # A detector and an arm.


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
    def finding(self) -> int:
        return statistics.finding(self.adjusted, self.scenes)


class Outcomes:
    def __init__(self, plan: Plan, protocol: str) -> None:
        self.plan, self.protocol = plan, protocol
        self.parts = [part for part, own in plan.parts.items() if own == protocol]
        self.seeds = sorted({training.seed for training in plan.trainings.values()})
        self.pairs: list[Pair] = list(itertools.product(plan.steps, plan.arms))
        self.contrasts = [pair for pair in self.pairs if pair[1] != STANDARD]
        self.of = {
            pair: [[self._read(part, *pair, seed) for seed in self.seeds] for part in self.parts] for pair in self.pairs
        }
        self.classes = sorted({name for one in self.each(self.pairs[0]) for name in one.header.classes})

    def _read(self, part: str, detector: str, arm: str, seed: int, stands_in: bool = False) -> Outcome:
        folder = part / ARMS / self.plan.training(detector, arm, seed)
        if result := files.read_json(folder / "result.json"):
            return Outcome(folder, result, checkpoint.read_header(folder / checkpoint.LAST), stands_in)
        return self._read(part, detector, STANDARD, seed, stands_in=True)

    def each(self, pair: Pair) -> Iterator[Outcome]:
        return itertools.chain.from_iterable(self.of[pair])

    def values(self, pair: Pair, value: Callable[[Outcome], Any]) -> np.ndarray:
        """[part, seed], and then the axes of `value`. None becomes NaN."""
        return np.array([[value(outcome) for outcome in seeds] for seeds in self.of[pair]], float)

    def map50(self, pair: Pair) -> np.ndarray:
        return self.values(pair, lambda outcome: outcome.mean["AP50"])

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
        """mAP50 [part, seed, draw]. A part's draws are the same for all pairs."""
        runs = [[scoring.read_matches(one.folder, one.header.classes) for one in seeds] for seeds in self.of[pair]]
        scenes = [seeds[0].result["scenes"] for seeds in self.of[pair]]
        return np.array([ap.redrawn(*part, seed=index) for index, part in enumerate(zip(runs, scenes, strict=True))])

    @functools.cached_property
    def comparisons(self) -> list[Comparison]:
        """Each arm against the standard arm of its detector."""
        redrawn, plan = functools.cache(self._redrawn), self.plan
        tests = [statistics.paired(self.map50(pair) - self.map50((pair[0], STANDARD))) for pair in self.contrasts]
        return [
            Comparison(
                detector,
                arm,
                bool((source := plan.arms[arm].source) and plan.sources[source].gan),
                test,
                adjusted,
                statistics.scene_interval(list(redrawn((detector, arm)) - redrawn((detector, STANDARD)))),
            )
            for (detector, arm), test, adjusted in zip(
                self.contrasts, tests, statistics.holm([test.p for test in tests]), strict=True
            )
        ]

    def verdict(self) -> str:
        if not (of_gans := [comparison for comparison in self.comparisons if comparison.is_gan]):
            return "This study has no GAN arm, so it does not say whether a GAN helps."
        best = max(of_gans, key=lambda comparison: (comparison.finding, comparison.test.mean))
        subject = f"{'its best arm, ' * (len(of_gans) > 1)}{best.arm} with {best.detector}{',' * (len(of_gans) > 1)}"
        change = f"{subject} changed mAP50 by {best.test.mean:+.3f}"
        if all(
            outcome.stands_in for comparison in of_gans for outcome in self.each((comparison.detector, comparison.arm))
        ):
            return "No measurable gain from the GAN: nothing that it drew both passed the filter and could be labelled."
        if best.test.p is None:
            return f"One training an arm cannot tell whether the GAN helped: {change}."
        headline = ("No measurable gain from the GAN", "The GAN helped", "The GAN hurt")[best.finding]
        return f"{headline}: {change} (95% interval {best.test.low:+.3f} to {best.test.high:+.3f})."
