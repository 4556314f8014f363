"""How small a gain a study's design can find, before anything is trained."""

import math

from scipy import optimize, stats

from riceleaf.pipeline.plan import CLEAN, EXPLORE, Plan
from riceleaf.reports.verdict import WORTHWHILE
from riceleaf.study import leaky, scoring, statistics
from riceleaf_tools.data.dataset import Photo

POWER = 0.8
# Standard deviations of a gain in mAP50, from the study in docs/reproduction.md. Other photos will differ.
PER_TRAINING = 0.05  # Between pairs of trainings on the same photos.
PER_SCENE = 0.15  # From which scenes are held out; it shrinks with the root of their number.


def smallest_gain(folds: int, seeds: int, comparisons: int, scenes: float) -> float | None:
    """The gain that `statistics.paired` finds with probability `POWER`, as the first that Holm's correction takes.

    `scenes` is the number held out in each fold. None if the design allows no test.
    """
    from_scenes = PER_SCENE / math.sqrt(scenes)
    from_training = PER_TRAINING / math.sqrt(seeds)
    if folds > 1:
        error = math.hypot(from_training, from_scenes) / math.sqrt(folds)
        return error * _noncentrality(folds - 1, comparisons, math.sqrt(1 + folds / (folds - 1)))
    if seeds == 1:
        return None
    # The seeds share their held-out scenes, whose own interval must leave out zero too.
    by_scenes = from_scenes * float(stats.norm.ppf(1 - statistics.LEVEL / 2) + stats.norm.ppf(POWER))
    return max(from_training * _noncentrality(seeds - 1, comparisons, 1.0), by_scenes)


def _noncentrality(freedom: int, comparisons: int, widening: float) -> float:
    """The gain, in standard errors, at which a t-test whose interval is widened by that factor has the power."""
    critical = widening * stats.t.ppf(1 - statistics.LEVEL / comparisons / 2, freedom)
    return float(optimize.brentq(lambda shift: stats.nct.sf(critical, freedom, shift) - POWER, 0, 2 * critical + 2))


def of_protocol(plan: Plan, photos: dict[str, list[Photo]], protocol: str) -> str:
    """A sentence or two for the user, or none if nothing is compared."""
    comparisons = len(plan.steps) * (len(plan.arms) - 1)
    if not comparisons:
        return ""
    folds = [photos[fold] for fold, own in plan.folds.items() if own == protocol]
    seeds = len({training.seed for training in plan.trainings.values()})
    scenes = sum(_held_out_scenes(some, protocol) for some in folds) / len(folds)
    gain = smallest_gain(len(folds), seeds, comparisons, scenes)
    remedy = "More --folds and fewer arms help most" if protocol == CLEAN else "More --seeds and fewer arms help"
    if gain is None or gain >= 1:
        return f"This design is too small to find any gain, so expect an undecided result. {remedy}."
    found = f"This design can find a gain of about {gain:.2f} mAP50 or more, four times in five."
    return found if gain <= WORTHWHILE else f"{found} A smaller one will often be undecided. {remedy}."


def _held_out_scenes(photos: list[Photo], protocol: str) -> float:
    labelled = [photo for photo in photos if photo.boxes is not None]
    if protocol in (CLEAN, EXPLORE):
        return len({photo.scene for photo in labelled if photo.split == scoring.held_out_split(protocol)})
    return leaky.ORDERS[protocol].shares["test"] * len({photo.scene for photo in labelled})


def outlook(plan: Plan, photos: dict[str, list[Photo]]) -> list[str]:
    """A line for each protocol."""
    lines = {protocol: of_protocol(plan, photos, protocol) for protocol in dict.fromkeys(plan.folds.values())}
    return [f"{protocol}: {line}" if len(lines) > 1 else line for protocol, line in lines.items() if line]
