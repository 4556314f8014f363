"""What to do after a run. Each function gives one piece of advice, or none if there is nothing to say."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from gan_torch.settings import PRESETS
from riceleaf.reports.advice import Advice
from riceleaf_tools.inference.model_card import Header

BRIEF_GAN = 0.1  # Of its preset's kimg.
NEARLY_PERFECT = 0.95  # An AP50 that more labels would hardly raise.


def on_training(header: Header) -> Advice | None:
    if not header.too_short:
        return None
    reason = (
        f"The detector had only {header.step} steps, which is far too few. Its scores say little about your photos or "
        "about the GAN. Repeat the command with more --minutes or --steps."
    )
    return Advice("Train for longer", reason, "detectors")


def on_wrong_photos(wrong: int, photos: int) -> Advice | None:
    if not wrong:
        return None
    reason = (
        f"The model is wrong about {wrong} of the {photos} test photos. Where the label is at fault, correct it. "
        "Otherwise add training photos like them."
    )
    return Advice("Look at the photos that it got wrong", reason, "wrong")


def on_worst_class(classes: dict[str, dict[str, Any]], training_photos: dict[str, int]) -> Advice:
    """`classes` holds each class's test scores."""
    scored = {name: row for name, row in classes.items() if row["AP50"] is not None}
    name = min(scored, key=lambda name: scored[name]["AP50"])
    row = scored[name]
    reason = f"The worst class is {name}: its lesions are found with an AP50 of {row['AP50']:.2f}"
    if row["photos"]:
        right = round(row["diagnosis"] * row["photos"])
        reason += f", and {right} of its {row['photos']} test photos are diagnosed rightly"
    reason += f". It has {training_photos.get(name, 0)} training photos."
    if untested := [name for name in classes if name not in scored]:
        reason += f" No test photo shows {', '.join(untested)}, so nothing is known of that."
    if row["AP50"] >= NEARLY_PERFECT:
        return Advice("Try photos from another field or camera", f"Every class scores well here. {reason}", "classes")
    return Advice(f"Label more photos of {name}", f"{reason} See that every lesion in them has its box.", "classes")


def on_synthetic(classes: Sequence[str], usable: dict[str, int], yields: Sequence[dict[str, Any]]) -> Advice | None:
    """`usable` counts the synthetic images that were trained on, and `yields` what the filter kept, by class."""
    kept = {row["name"]: row["kept"] for row in yields}

    def cause(name: str) -> str:
        if name not in kept:
            return "the GAN leaves out lesions that are too few, too large or at a leaf's edge"
        return "nothing that the GAN drew could be given boxes" if kept[name] else "the filter kept none"

    missing = defaultdict(list)
    for name in classes:
        if not usable.get(name):
            missing[cause(name)].append(name)
    if not missing:
        return None
    reason = " ".join(
        f"No synthetic image of {', '.join(names)} was trained on: {why}." for why, names in missing.items()
    )
    return Advice("Expect no help from the GAN for these classes", reason, "filter")


def on_gan(comparisons: Sequence[dict[str, Any]], kimg: float, preset: str) -> Advice:
    findings = {comparison["finding"] for comparison in comparisons}
    reason = "Each arm was trained once, and another training would differ. `riceleaf study` repeats them."
    if kimg < BRIEF_GAN * PRESETS[preset].kimg:
        reason = f"The GAN saw only {kimg:.1f} of the {PRESETS[preset].kimg:g} thousand images planned for it. {reason}"
    if "helped" in findings:
        return Advice("Confirm the GAN's gain before you rely on it", reason, "gan")
    if "undecided" in findings:
        return Advice("Draw no conclusion about the GAN from this run", reason, "gan")
    return Advice("Next time, spend the minutes on `riceleaf train`", f"The GAN brought no gain here. {reason}", "gan")
