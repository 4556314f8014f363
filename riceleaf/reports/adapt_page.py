"""What `riceleaf adapt` found, as text and as a page with pictures."""

from collections import defaultdict
from typing import Any

from tabulate import tabulate

from riceleaf.reports import pages
from riceleaf_tools.adaptation.assessment import Assessment, Guess
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.vision import images

HEADINGS = ["class", "photos", "scenes", "recall", "precision"]
NAMED = 5  # In the text.
SHOWN = 24
SIDE = 256


def _estimate(scores: dict[str, Any], name: str) -> str:
    if scores[name] is None:
        return "–"
    low, high = scores[f"{name}_interval"]
    return f"{scores[name]:.0%} ({low:.0%} to {high:.0%})"


def _summary(result: Assessment) -> list[str]:
    lines = [f"Learnt {len(result.classes)} classes from {len(result.photos)} photos."]
    scores = result.scores
    if not scores["photos"]:
        return [*lines, "Its accuracy is not measured, since no photo could test it fairly."]
    lines.append(
        f"Accuracy by cross-validation over scenes: {_estimate(scores, 'accuracy')} of {scores['photos']} photos."
    )
    diagnosed = result.diagnosed
    lines.append(f"It was sure enough to diagnose {diagnosed['photos']} of those, and right on {diagnosed['right']}.")
    return lines


def _class_rows(result: Assessment) -> list[list[Any]]:
    scenes = result.scene_counts
    return [
        [name, int((result.labels == label).sum()), scenes[name], _estimate(row, "recall"), _estimate(row, "precision")]
        for label, (name, row) in enumerate(result.scores["classes"].items())
    ]


def _advice(result: Assessment) -> list[str]:
    lines = []
    if confusions := result.confusions[:NAMED]:
        named = ", ".join(f"{truth} for {guess} ({count})" for (truth, guess), count in confusions)
        lines.append(f"Most often it took {named}.")
    if needy := result.needing_photos:
        lines.append(f"More photos, of other leaves, would help most for: {', '.join(needy[:NAMED])}.")
    return lines


def _unused(result: Assessment) -> dict[str, list[Photo]]:
    groups = defaultdict(list)
    for kind, reasons in (("Left out", result.left_out), ("Learnt from, but not scored", result.unscored)):
        for photo, reason in reasons.items():
            groups[f"{kind} ({reason})"].append(photo)
    return groups


def _caption(guess: Guess) -> str:
    return f"{guess.photo.path} looks like {guess.name} ({min(guess.confidence, 0.99):.0%})"


def as_text(result: Assessment) -> str:
    table = tabulate(_class_rows(result), HEADINGS, disable_numparse=True)
    lines = [*_summary(result), "", table, "", *_advice(result)]
    if suspects := result.mislabelled:
        lines.append(f"{len(suspects)} photo(s) may be mislabelled:")
        lines += [f"  {_caption(guess)}" for guess in suspects[:NAMED]]
    lines += [f"{kind}: {len(photos)}, such as {photos[0].path}" for kind, photos in _unused(result).items()]
    return "\n".join(lines)


def render(result: Assessment) -> bytes:
    suspects = result.mislabelled
    suspected = {guess.photo for guess in suspects}
    wrong = [guess for guess in result.scored if guess.name != guess.truth and guess.photo not in suspected]
    wrong.sort(key=lambda guess: -guess.confidence)

    def gallery(guesses: list[Guess]) -> list[tuple[str, Any]]:
        return [(_caption(guess), images.limit(images.read(guess.photo.path, SIDE).pixels, SIDE)) for guess in guesses]

    return pages.render(
        "adapt.html",
        summary=_summary(result),
        advice=_advice(result),
        is_good=(result.scores["accuracy"] or 0) >= 0.8,
        headings=HEADINGS,
        rows=_class_rows(result),
        classes=result.classes,
        confusion=result.confusion.tolist() if result.scored else None,
        galleries=[
            ("Photos that may be mislabelled", len(suspects), gallery(suspects[:SHOWN])),
            ("Other photos that it got wrong", len(wrong), gallery(wrong[:SHOWN])),
        ],
        unused=_unused(result),
    )
