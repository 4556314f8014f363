"""What a trained detector knows about itself."""

from dataclasses import dataclass, field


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

    @property
    def best(self) -> dict[str, float] | None:
        """The validation with the highest mAP50; the latest of equals."""
        return max(reversed(self.validations), key=lambda row: row["mAP50"], default=None)
