"""Batches made in worker processes, for a GPU that takes them faster than one Python process can make them."""

import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import loky
import numpy as np

from detect_tf.modeling.targets import Batch

MakeBatch = Callable[[int], tuple[Batch, list[str]]]  # From the step, its batch and the names of the photos in it.
IDLE_SECONDS = 120  # After which a worker ends, so that none outlives a killed training for long.
_worker: dict[str, Any] = {}


def in_processes(make: MakeBatch, first_step: int, workers: int) -> Iterator[tuple[Batch, list[str]]]:
    """The batches from `first_step` on. They come back through a mapped file, since a pipe is too slow for them."""
    example, _ = make(first_step)
    layout = np.dtype([(key, array.dtype, array.shape) for key, array in example.items()], align=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "batches")
        # As an argument it would fill the pipe, and a worker that died while starting would leave us waiting.
        path.with_name("maker").write_bytes(pickle.dumps(make))
        slots = np.memmap(path, layout, "w+", shape=workers + 2)
        pool = loky.ProcessPoolExecutor(
            workers,
            timeout=IDLE_SECONDS,
            initializer=_start,
            initargs=(path, layout),
            env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        try:
            waiting = deque(pool.submit(_fill, first_step + index) for index in range(len(slots)))
            for step in count(first_step):
                names = waiting.popleft().result()
                batch = {key: np.array(slots[key][step % len(slots)]) for key in example}
                waiting.append(pool.submit(_fill, step + len(slots)))
                yield batch, names
        finally:
            pool.shutdown()


def _start(path: Path, layout: np.dtype) -> None:
    cv2.setNumThreads(1)
    _worker["make"] = pickle.loads(path.with_name("maker").read_bytes())
    _worker["slots"] = np.memmap(path, layout, "r+")


def _fill(step: int) -> list[str]:
    batch, names = _worker["make"](step)
    slots = _worker["slots"]
    for key, array in batch.items():
        slots[key][step % len(slots)] = array
    return list(names)
