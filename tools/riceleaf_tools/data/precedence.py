"""Which of a photo's labels count. A person's outrank a model's, whatever their formats."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from riceleaf_tools.data import classes, diseases, layout, pairing
from riceleaf_tools.formats.labels import Labels
from riceleaf_tools.util.errors import UserError, explain

HEALTHY = "healthy"
UNLABELLED = "unlabelled"
# A listing with more photos without boxes than both of these may well be unfinished.
MOST_EMPTY = 2
MOST_EMPTY_FRACTION = 0.25
SECOND = "second labels for a photo ignored"
SECOND_FORMAT = "labels in a second format ignored, since VOC comes first, then YOLO, then LabelMe"
EMPTY_FOLDERS = {"background", "backgrounds", "negative", "negatives"}


@dataclass
class Chosen:
    labels: dict[Path, Labels] = field(default_factory=dict)  # By photo.
    faults: dict[Path, str] = field(default_factory=dict)  # By photo: why its labels cannot be read.
    problems: list[str] = field(default_factory=list)
    notes: list[tuple[str, Path]] = field(default_factory=list)


def choose(pairs: pairing.Pairs, roots: dict[Path, Path], aliases: dict[str, str], empty: str | None) -> Chosen:
    """`roots` has each photo's DATA folder. `empty` is what the user says of photos that are listed without boxes."""
    chosen = Chosen()
    for photo, claims in pairs.claims.items():
        _choose_for(photo, claims, chosen)
    for photo in _unlabelled(chosen, roots, aliases, empty):
        del chosen.labels[photo]
        _choose_for(photo, [claim for claim in pairs.claims[photo] if not _is_only_listed(claim.read())], chosen)
    passed_over = []
    for photo, labels in chosen.labels.items():
        others = [claim for claim in pairs.claims[photo] if claim.source != labels.source]
        passed_over += [(_passed_over(claim, labels), claim.source) for claim in others]
    chosen.notes += dict.fromkeys(passed_over)
    return chosen


def _is_only_listed(labels: Labels) -> bool:
    return labels.lists_all and not (len(labels.boxes) or labels.ignored or labels.image_class)


def _choose_for(photo: Path, claims: Sequence[pairing.Claim], chosen: Chosen) -> None:
    try:
        if claims:
            chosen.labels[photo] = _best(photo, claims)
    except (UserError, OSError) as error:
        chosen.faults[photo] = explain(error)


def _best(photo: Path, claims: Sequence[pairing.Claim]) -> Labels:
    """What a person drew, else a person's tag or listing without boxes, else what a model proposed."""

    def is_drawn(labels: Labels) -> bool:
        return not labels.proposal and bool(len(labels.boxes) or not (labels.lists_all or labels.image_class))

    for position, claim in enumerate(claims):
        labels = claim.read()
        if not is_drawn(labels):
            continue
        for rival in claims[position + 1 :]:
            is_as_good = pairing.rank(rival, photo) == pairing.rank(claim, photo)
            if is_as_good and is_drawn(rival.read()) and not _agree(labels, rival.read()):
                both = f"{claim.source} and {rival.source} both label {photo}"
                if rival.source == claim.source:
                    both = f"{claim.source} has two sets of labels for {photo}"
                raise UserError(f"{both}, and they disagree")
        return labels
    return min((claim.read() for claim in claims), key=lambda labels: (bool(labels.proposal), not labels.image_class))


def _agree(a: Labels, b: Labels) -> bool:
    """Two exports of one project may round differently."""
    rows = [sorted(zip(labels.boxes.names, labels.boxes.xyxy.tolist(), strict=True)) for labels in (a, b)]
    names = [[name for name, _ in side] for side in rows]
    corners = [[xyxy for _, xyxy in side] for side in rows]
    return names[0] == names[1] and np.allclose(corners[0], corners[1], rtol=0, atol=1e-3 if a.relative else 1)


def _passed_over(claim: pairing.Claim, winner: Labels) -> str:
    with suppress(UserError, OSError):
        if claim.read().proposal and not winner.proposal:
            return "a model's labels ignored, since a person has labelled the photo"
        if _is_only_listed(claim.read()):
            return "listing without boxes ignored, since the photo has other labels"
    return SECOND if claim.source.suffix.lower() == winner.source.suffix.lower() else SECOND_FORMAT


def _unlabelled(chosen: Chosen, roots: dict[Path, Path], aliases: dict[str, str], empty: str | None) -> list[Path]:
    """The photos that a tool listed without boxes only because nobody has labelled them yet."""
    listings = defaultdict(list)
    for photo, labels in chosen.labels.items():
        if labels.lists_all:
            is_sidecar = not labels.filename or labels.source.stem == photo.stem
            listings[labels.source.parent if is_sidecar else labels.source].append(photo)

    def key(name: str) -> str:
        return classes.key(aliases.get(classes.key(name), name))

    boxed = set(map(key, {name for labels in chosen.labels.values() for name in labels.boxes.names}))
    unlabelled = []
    for source, photos in listings.items():
        bare = [photo for photo in photos if _is_only_listed(chosen.labels[photo])]
        if empty:
            unlabelled += bare if empty == UNLABELLED else []
            continue
        unclear = []
        for photo in bare:
            folders = layout.class_candidates(photo.relative_to(roots[photo]).parts[:-1])
            if boxed.intersection(map(key, folders)):
                unlabelled.append(photo)
                chosen.notes.append(("photo listed without boxes in a disease's folder taken as unlabelled", photo))
            elif not any(diseases.is_healthy(name) or name.lower() in EMPTY_FOLDERS for name in folders):
                unclear.append(photo)
        unlabelled += _judge_listing(source, len(photos), unclear, chosen)
    return unlabelled


def _judge_listing(source: Path, listed: int, unclear: list[Path], chosen: Chosen) -> list[Path]:
    if len(unclear) < listed and len(unclear) <= max(MOST_EMPTY, MOST_EMPTY_FRACTION * listed):
        kind = f"photo listed without boxes taken as healthy. If it is not, pass --empty {UNLABELLED}"
        chosen.notes += [(kind, photo) for photo in unclear]
        return []
    chosen.problems.append(
        f"{source}: {len(unclear)} of its {listed} photos have no boxes, such as {unclear[0].name}. "
        f"If they show nothing to find, pass --empty {HEALTHY}. If nobody has labelled them, pass --empty {UNLABELLED}"
    )
    return unclear
