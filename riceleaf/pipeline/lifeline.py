"""However `run` or `study` dies, its jobs end too: one left running would block the next attempt.

The command holds a lock, which the system frees when it ends, and its jobs keep trying that lock. Waiting on a pipe
instead would hang Python on Windows, where a blocked read of standard input stops libraries from loading.
"""

import os
import secrets
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

VARIABLE = "RICELEAF_LIFELINE"  # The lock's path.
POLL_SECONDS = 0.1


@contextmanager
def held(folder: Path) -> Iterator[dict[str, str]]:
    """Yields the environment for jobs that must not outlive the block. Each attempt has a lock of its own."""
    for earlier in folder.glob("lifeline-*"):
        with suppress(OSError):
            earlier.unlink()
    path = folder.resolve() / f"lifeline-{secrets.token_hex(4)}"
    with filelock.FileLock(path):
        yield os.environ | {VARIABLE: str(path)}


def _when_cut(action: Callable[[], object]) -> None:
    def wait(path: str) -> None:
        with suppress(OSError), filelock.FileLock(path).acquire(poll_interval=POLL_SECONDS):
            pass
        action()

    if path := os.environ.get(VARIABLE):
        threading.Thread(target=wait, args=[path], daemon=True).start()


def end_with_the_command() -> None:
    _when_cut(lambda: os._exit(1))


def interrupt_with_the_command() -> None:
    """For Snakemake, which then cancels what it has sent to a cluster. On Windows the signal ends it at once."""

    def once(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is followed by the cut, which must not stop the clean-up.
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, once)  # A shell starts background commands with it ignored.
    _when_cut(lambda: os.kill(os.getpid(), signal.SIGINT))
