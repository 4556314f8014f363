"""Progress bars, messages, and the clock that fits work into `--minutes`."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

SAVE_SECONDS = 60  # The most training that an interruption may lose.


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def bar(title: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar with the time left. Short work shows nothing, and a log file gets a line each half minute."""
    live = sys.stderr.isatty()
    return tqdm(items, title, delay=1 if live else 10, mininterval=0.2 if live else 30, miniters=0, **options)


def fraction_bar(title: str, done: float, smoothing: float = 0.02) -> tqdm:
    """A bar from 0 to 1, for work whose length in steps is not known beforehand."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
    return bar(title, total=1.0, initial=done, bar_format=layout, smoothing=smoothing)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_limit() -> int:
    """The most threads for one network, as the user or a scheduler has set it. 0 stands for no limit."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() else 0


def threads() -> int:
    """How many a network runs on."""
    return min(thread_limit() or cores(), cores())


def ahead[T, R](work: Callable[[T], R], items: Iterable[T], workers: int, waiting: int) -> Iterator[R]:
    """`map` in threads, no more than `waiting` results ahead of its reader."""
    pool = ThreadPoolExecutor(workers)
    queue = deque[Future[R]]()
    try:
        for item in items:
            queue.append(pool.submit(work, item))
            if len(queue) > waiting:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads[T, R](title: str, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` over all cores, with a bar. Only a few results wait at a time, since they may be whole photos."""
    workers = min(cores(), 8)
    return iter(bar(title, ahead(work, items, workers, 3 * workers), total=len(items)))


def crosses(before: float, after: float, marks: int) -> bool:
    """Whether a step from `before` to `after` passed one of that many evenly spaced marks."""
    return int(after * marks) > int(before * marks)


@dataclass
class Budget:
    """How far a job is through its steps or its minutes, whichever run out first."""

    steps: int | None
    minutes: float | None
    seconds_before: float = 0.0  # Spent before a resume.
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return self.seconds_before + time.monotonic() - self.started

    def progress(self, step: int) -> float:
        by_steps = step / self.steps if self.steps else 0.0
        by_time = self.seconds / (60 * self.minutes) if self.minutes and step else 0.0
        return min(max(by_steps, by_time), 1.0)
