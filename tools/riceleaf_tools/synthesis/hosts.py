"""The photos that get new lesions, and in what order."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from riceleaf_tools.data import diseases
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.synthesis import lesions


class Turn(NamedTuple):
    name: str  # The class that the new photo will have.
    host: Photo  # One of that class, or a healthy leaf.


def healthy(candidates: Sequence[Photo]) -> list[Photo]:
    """The training photos that a person has called healthy, by their class or by labels without a box."""
    return [photo for photo in lesions.distinct(candidates) if _is_healthy(photo)]


def _is_healthy(photo: Photo) -> bool:
    if photo.by_person and photo.boxes is not None and not all(map(diseases.is_healthy, photo.boxes.names)):
        return False
    return diseases.is_healthy(photo.image_class) if photo.image_class else photo.by_person


class Rota:
    """The classes take equal turns, which tops up a rare one. Each uses its own photos and healthy leaves by turns."""

    def __init__(self, diseased: Mapping[str, Sequence[Photo]], healthy_leaves: Sequence[Photo], seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.classes = deque[deque[deque[Turn]]]()
        for name, own in diseased.items():
            kinds = (deque(Turn(name, some[i]) for i in rng.permutation(len(some))) for some in (own, healthy_leaves))
            self.classes.append(deque(filter(None, kinds)))

    def __bool__(self) -> bool:
        return bool(self.classes)

    def take(self) -> Turn:
        kinds = self.classes[0]
        turns = kinds[0]
        turn = turns[0]
        for queue in (self.classes, kinds, turns):
            queue.rotate(-1)
        return turn

    def drop(self, failed: set[Turn]) -> None:
        """A leaf that had no room is not tried again for that class."""
        remaining = (
            deque(filter(None, (deque(turn for turn in turns if turn not in failed) for turns in kinds)))
            for kinds in self.classes
        )
        self.classes = deque(filter(None, remaining))
