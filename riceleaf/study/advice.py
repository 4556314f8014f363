"""What to do after a study."""

from pathlib import Path

import numpy as np

from riceleaf.pipeline.plan import CLEAN, STANDARD, load_photos
from riceleaf.reports.advice import Advice
from riceleaf.study import outcomes, power, statistics
from riceleaf.study.outcomes import Outcomes


def of(study: Outcomes) -> list[Advice]:
    todo = [_on_training(study), _on_protocol(study), _on_arms(study), _on_worst_class(study)]
    return [item for item in todo if item]


def _on_training(study: Outcomes) -> Advice | None:
    standard = [outcome for detector in study.plan.steps for outcome in study.each((detector, STANDARD))]
    if not (short := sum(outcome.header.too_short for outcome in standard)):
        return None
    reason = (
        f"{short} of the standard arm's {len(standard)} trainings were far too short, and arms cannot be compared "
        "before they have learnt. Repeat the command with more --minutes or --steps."
    )
    return Advice("Train for longer", reason, f"{study.protocol}-learning")


def _on_protocol(study: Outcomes) -> Advice | None:
    if study.protocol == CLEAN:
        return None
    return Advice("Run --protocol clean before you publish a figure", "Only its scores hold for new leaves.")


def _on_arms(study: Outcomes) -> Advice | None:
    added = [comparison for comparison in study.comparisons if study.plan.arms[comparison.arm].source]
    if not added:
        return None
    best = outcomes.leading(added)
    section = f"{study.protocol}-gains"
    if best.finding == statistics.GAIN:
        reason = f"With {best.detector} it gained {best.test.mean:.3f} mAP50, by more than chance explains."
        return Advice(f"Train with the images of {best.arm}", reason, section)
    if best.finding == statistics.UNDECIDED:
        photos = {fold: load_photos(Path(fold)) for fold in study.folds}
        reason = f"It neither shows a gain nor rules one out. {power.of_protocol(study.plan, photos, study.protocol)}"
        return Advice("Report the result as undecided, or run a larger study", reason, section)
    return Advice("Train on real photos alone", "No arm with synthetic images gained enough to be worth it.", section)


def _on_worst_class(study: Outcomes) -> Advice:
    detector = max(study.plan.steps, key=lambda name: study.map50((name, STANDARD)).mean())
    scores = {name: study.class_score((detector, STANDARD), name, "AP50") for name in study.classes}
    score, name = min((score, name) for name, score in scores.items() if score is not None)
    reason = f"The worst class is {name}: the standard arm of {detector} finds its lesions with an AP50 of {score:.2f}."
    row = study.confusion((detector, STANDARD))[index := study.classes.index(name)]
    if mistakes := int(row.sum() - row[index]):
        taken_for = [*study.classes, "nothing"][int(np.argmax(np.where(np.arange(len(row)) == index, -1, row)))]
        reason += f" Of its photos, {mistakes / row.sum():.0%} are diagnosed wrongly, most often as {taken_for}."
    return Advice(f"Label more photos of {name}", reason, f"{study.protocol}-classes")
