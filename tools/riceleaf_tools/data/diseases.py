"""Which of a model's classes a user's class name stands for."""

import re
from collections.abc import Iterable

from riceleaf_tools.data import classes

HEALTHY = "healthy"
SYNONYMS = {"normal": HEALTHY, "blight": "bacterialblight", "blb": "bacterialblight"}


def _plain(name: str) -> str:
    plain = re.sub("rice|paddy|leaf|leaves|disease", "", classes.key(name))
    return SYNONYMS.get(plain, plain) or classes.key(name)


def is_healthy(name: str) -> bool:
    return _plain(name) == HEALTHY


def matching(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The class among `known` of each name that has one: Rice_Blast and LeafBlast are blast.

    A class that two names could stand for goes only to the one that is spelt like it.
    """
    names, known = list(names), list(known)
    found = classes.known_as(names, known)
    for name in names:
        candidates = [other for other in known if _plain(other) == _plain(name)]
        rivals = [other for other in names if _plain(other) == _plain(name)]
        if len(candidates) == len(rivals) == 1:
            found.setdefault(name, candidates[0])
    return found
