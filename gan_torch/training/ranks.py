"""The processes that `torchrun` starts. Without it there is one, and these functions do nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from gan_torch import devices

PATIENCE = timedelta(hours=2)  # The others wait this long while the first reads photos or scores a snapshot.


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def joined() -> Iterator[None]:
    if "LOCAL_RANK" not in os.environ or not distributed.is_torchelastic_launched():
        yield
        return
    if has_gpu := devices.gpu_count():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_gpu else "gloo", timeout=PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def add_up(tensor: Tensor) -> None:
    if count() > 1:
        distributed.all_reduce(tensor)


def from_first(value: Any = None) -> Any:
    """The first process's `value`, in every process."""
    parcel = [value]
    if count() > 1:
        distributed.broadcast_object_list(parcel, device=torch.device("cpu"))
    return parcel[0]
