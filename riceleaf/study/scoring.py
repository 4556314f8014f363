"""Scoring one training's chosen checkpoint, once, on the photos that its fold holds out."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import models
from riceleaf.pipeline.plan import EXPLORE, RECORDS
from riceleaf.tasks import cases, scoring
from riceleaf_tools.metrics import ap
from riceleaf_tools.util import files

MATCHES = "matches.npz"
TRAINING_PHOTOS = 100  # Enough for the accuracy on training photos.


def held_out_split(protocol: str) -> str:
    return "val" if protocol == EXPLORE else "test"


def score(folder: Path, protocol: str, source: str | None) -> dict[str, Any]:
    model = models.load(folder)
    held_out = cases.from_records(RECORDS, held_out_split(protocol))
    trained = cases.from_records(RECORDS, "train")
    tested = scoring.score(model, held_out)
    scores = {
        "held_out": tested.scores,
        "scenes": [case.scene for case in held_out],
        "train": scoring.score(model, trained[:: -(-len(trained) // TRAINING_PHOTOS)]).scores,
    }
    if (path := RECORDS / f"{source}_test.record").exists() and path.stat().st_size:
        scores["with_synthetic"] = scoring.score(model, [*held_out, *cases.from_records(RECORDS, path.stem)]).scores
    arrays = [array for matches in tested.matches.values() for array in vars(matches).values()]
    with files.atomic(folder / MATCHES) as scratch:
        np.savez_compressed(scratch, *arrays)
    return scores


def read_matches(folder: Path, classes: list[str]) -> dict[str, ap.Matches]:
    with np.load(folder / MATCHES) as stored:
        arrays = iter(stored.values())
        return {name: ap.Matches(*(next(arrays) for _ in dataclasses.fields(ap.Matches))) for name in classes}
