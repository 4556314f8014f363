"""What a trained detector knows about itself."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from riceleaf_tools.inference.settings import Frame, Selection
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

FORMAT = 2  # Of exports.
CARD = "riceleaf.json"  # Its name inside every kind of export.
SAVED_CARD = Path("assets.extra", CARD)


@dataclass
class Header:
    config: str
    classes: list[str]
    trained_on: list[str]  # See `fingerprints.identities`. Those of the starting weights too.
    data: str = ""  # A `records.checksum`, to notice a change on resuming.
    seed: int | None = None
    step: int = 0
    seconds: float = 0.0
    preparation: float = 0.0  # Seconds of a time limit that go on what comes before the first step and after the last.
    stage: int = 0  # Whose optimiser state is stored.
    min_score: float = 0.3  # Gave the best F1 on validation.
    calibration: list[float] | None = None  # See `metrics.diagnosis`.
    curve: list[dict[str, float]] = field(default_factory=list)  # Training losses.
    validations: list[dict[str, float]] = field(default_factory=list)
    validated_on: list[str] = field(default_factory=list)  # The photos that chose the checkpoint and its threshold.
    familiarity: dict[str, Any] | None = None  # From `familiarity.measure`.
    zoom: float = 1.0  # How many times closer than the whole photo it has learnt to look. See `tiles.zooms`.
    too_short: bool = False  # Its training stopped far too early.
    config_format: int = 1  # Which defaults `config` relies on.

    @property
    def best(self) -> dict[str, float] | None:
        """The validation with the highest mAP50; the latest of equals."""
        return max(reversed(self.validations), key=lambda row: row["mAP50"], default=None)


@dataclass(frozen=True)
class Card:
    """All that an export needs beside its network."""

    header: Header
    frame: Frame
    selection: Selection

    def dumps(self) -> str:
        best = self.header.best
        header = replace(self.header, config="", curve=[], validations=[best] if best else [])
        return json.dumps({"format": FORMAT} | asdict(replace(self, header=header)))

    @staticmethod
    def loads(text: str | bytes, path: Path) -> "Card":
        try:
            content = json.loads(text)
            files.check_format(path, content["format"], FORMAT)
            frame = Frame(**content["frame"] | {"size": tuple(content["frame"]["size"])})
            return Card(Header(**content["header"]), frame, Selection(**content["selection"]))
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path}: its {CARD} is damaged. Export the model again") from None
