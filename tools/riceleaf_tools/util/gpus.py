"""The NVIDIA cards in this machine, whether or not a framework can use them. It needs only Python's own library."""

import subprocess
from dataclasses import dataclass

QUERY = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]  # CUDA's compute capability: (7, 0) for a V100.
    driver: int  # The major version.


def cards() -> list[Card]:
    """Empty where there is no working driver that is recent enough to say."""
    try:
        listed = subprocess.run(QUERY, capture_output=True, text=True, check=True, timeout=30).stdout
        return [_card(line) for line in listed.strip().splitlines()]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


def _card(line: str) -> Card:
    name, capability, driver = line.rsplit(",", 2)
    major, minor = capability.split(".")
    return Card(name.strip(), (int(major), int(minor)), int(driver.partition(".")[0]))
