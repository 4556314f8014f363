"""What a report tells its reader to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    action: str  # A short order.
    reason: str  # The figures behind it, and how to follow it.
    section: str = ""  # The id of the page's heading that shows more.
