"""Errors that the user can mend, and how they end a command."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class UserError(Exception):
    """Bad input or surroundings. The message names the file and the cause, and is shown without a traceback."""


def explain(error: UserError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error when `word` looks like a typo, or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def install(extra: str) -> str:
    return f'Install riceleaf with its {extra} extra. In a checkout that is: pip install ".[{extra}]"'


def require(module: str, extra: str) -> None:
    if not find_spec(module):
        raise UserError(f"this needs {module}. {install(extra)}")


def listing(headline: str, lines: list[str]) -> str:
    return "\n  ".join([f"{headline}:", *lines])


@contextmanager
def clean_exit() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {explain(error)}")
    except MemoryError:
        sys.exit("error: out of memory. Close other programs, or give fewer photos or a smaller batch")
    except KeyboardInterrupt:
        sys.exit(130)
