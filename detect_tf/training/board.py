"""Scalars for TensorBoard. Its own writer works in a thread, where a full disk would be a traceback."""

import os
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.scalar.summary_v2 import scalar_pb

from riceleaf_tools.formats import tfrecord
from riceleaf_tools.util.errors import UserError

FILE = f"events.out.tfevents.{int(time.time())}.{os.getpid()}"


def log(folder: Path, step: int, scalars: dict[str, float]) -> None:
    events = [Event(wall_time=time.time(), step=step, summary=scalar_pb(tag, value)) for tag, value in scalars.items()]
    if not (path := folder / FILE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        events.insert(0, Event(wall_time=time.time(), file_version="brain.Event:2"))
    try:
        with path.open("ab") as file:
            file.writelines(part for event in events for part in tfrecord.framed(event.SerializeToString()))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
