"""What Snakemake cannot see by files' times: a checkpoint of another recipe, and a record that was cut short."""

import itertools
from pathlib import Path
from typing import Any

from riceleaf_tools.util import files
from riceleaf_tools.util.ownership import Output
from riceleaf_tools.util.progress import say


def set_aside_if_stale(folder: Path, recipe: Any) -> None:
    """Training under another recipe is kept, under another name."""
    stamp = folder / ".recipe"
    wanted = files.digest(recipe)
    if stamp.exists() and stamp.read_text() != wanted:
        names = (Path("earlier", f"{folder.name}_{number}") for number in itertools.count(1))
        (aside := next(name for name in names if not name.exists())).parent.mkdir(exist_ok=True)
        folder.rename(aside)
        say(f"The data or settings have changed, so {folder} starts anew. Its earlier training is in {aside}")
    files.write(stamp, wanted)


def _stamp(record: Path) -> Path:
    return record.with_name(f".{record.name}.json")


def note_record(record: Path, photos: int) -> None:
    files.write_json(_stamp(record), {"bytes": record.stat().st_size, "photos": photos})


def photos_in(record: Path) -> int:
    return int(files.read_json(_stamp(record))["photos"])


def set_aside_cut_records(output: Output) -> None:
    """They are then written anew. A cut between two photos would otherwise pass for a smaller set."""
    for record in [*output.folder.glob("tfrecords/*.record"), *output.folder.glob("*/tfrecords/*.record")]:
        if _stamp(record).exists() and record.stat().st_size < files.read_json(_stamp(record))["bytes"]:
            output.set_aside(record)
            say(f"Note: {record} is damaged, so it is written anew. The old one is in {output.earlier}")
