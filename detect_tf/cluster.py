"""This process's place among the workers that `TF_CONFIG` names."""

import json
import os
from dataclasses import dataclass

from riceleaf_tools.util.errors import UserError


@dataclass(frozen=True)
class Place:
    index: int  # Worker 0 validates and writes.
    count: int


def place() -> Place:
    try:
        given = json.loads(os.environ.get("TF_CONFIG") or "{}")
        tasks = [
            (kind, index)
            for kind in ("chief", "worker")
            for index, _ in enumerate(given.get("cluster", {}).get(kind, []))
        ]
        return Place(tasks.index((given["task"]["type"], given["task"]["index"])), len(tasks)) if given else Place(0, 1)
    except (ValueError, KeyError, TypeError, AttributeError):
        example = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        raise UserError(f"TF_CONFIG must be JSON that places this task in its cluster, such as {example}") from None
