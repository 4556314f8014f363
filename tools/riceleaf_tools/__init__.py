"""Photos, labels, splits, records, scores and diagnosis. Imports no deep learning framework."""

from pathlib import Path

SHIPPED_WEIGHTS = Path(__file__).with_name("shipped")
