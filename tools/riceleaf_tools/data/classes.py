"""Class names as people type them."""

import difflib
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from riceleaf_tools.util import tables
from riceleaf_tools.util.errors import UserError


def key(name: str) -> str:
    """What is left of a name without case, spaces and separators."""
    return re.sub(r"[\s_\-‐-―/\u200b\ufeff]|(?<!\d)\.|\.(?!\d)", "", unicodedata.normalize("NFKC", name).casefold())


def read_aliases(path: Path) -> dict[str, str]:
    """The class for each alias's key, from a CSV with the columns `alias,class`."""
    aliases: dict[str, str] = {}
    for line, row in tables.read_csv(path, ["alias", "class"]):
        alias = row["alias"]
        name = row["class"]
        if not (alias and name):
            raise UserError(f"{path}, line {line}: needs both an alias and a class")
        if key(aliases.setdefault(key(alias), name)) != key(name):
            raise UserError(f"{path}, line {line}: {alias} is already an alias of {aliases[key(alias)]}")
    for name in list(aliases.values()):
        if key(aliases.setdefault(key(name), name)) != key(name):
            raise UserError(f"{path}: {name} is both a class and an alias of {aliases[key(name)]}")
    return {alias: aliases[key(name)] for alias, name in aliases.items()}


def spellings(names: Iterable[str], aliases: dict[str, str]) -> dict[str, str]:
    """The class for each name as typed: its alias, or else the commonest spelling."""
    counts = Counter(names)
    chosen = dict(aliases)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(key(name), " ".join(unicodedata.normalize("NFC", name).split()))
    return {name: chosen[key(name)] for name in counts}


def known_as(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The spelling among `known` of each name that has one."""
    by_key = {key(name): name for name in known}
    return {name: by_key[key(name)] for name in names if key(name) in by_key}


def near_misses(classes: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs that may be one class: a typo apart, or one name inside the other. Numbered classes are not."""

    def close(a: str, b: str) -> bool:
        if re.sub(r"\d", "", a) == re.sub(r"\d", "", b):
            return False
        a, b = sorted((a, b), key=len)
        return (len(a) >= 4 and a in b) or difflib.SequenceMatcher(None, a, b).ratio() >= 0.8

    return [(a, b) for a, b in itertools.combinations(sorted(classes), 2) if close(key(a), key(b))]


def folder_name(name: str) -> str:
    """A class name as a folder name that is safe on every system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$', "_", name)[:80]
