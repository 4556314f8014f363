"""However `run` or `study` dies, its jobs end too: one left running would block the next attempt.

Their standard input is a pipe that the command holds open, and which closes with it.
"""

import os
import signal
import threading
from collections.abc import Callable

VARIABLE = "RICELEAF_LIFELINE"  # Set where standard input is that pipe.


def _when_cut(action: Callable[[], object]) -> None:
    def wait() -> None:
        os.read(0, 1)
        action()

    if VARIABLE in os.environ:
        threading.Thread(target=wait, daemon=True).start()


def end_with_the_command() -> None:
    _when_cut(lambda: os._exit(1))


def interrupt_with_the_command() -> None:
    """For Snakemake, which then cancels what it has sent to a cluster."""

    def once(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is followed by the cut, which must not stop the clean-up.
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, once)  # A shell starts background commands with it ignored.
    _when_cut(lambda: os.kill(os.getpid(), signal.SIGINT))
