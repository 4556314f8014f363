"""`riceleaf train`: records, a config that points at them, and the training job."""

import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from detect_tf import DEFAULT_DETECTOR, checkpoint, start_quietly
from detect_tf.pipeline_config import config as configs
from detect_tf.pipeline_config.settings import Pipeline
from detect_tf.training import resuming
from riceleaf import loading
from riceleaf_tools.data import records, splits
from riceleaf_tools.data.dataset import DataOptions, Dataset
from riceleaf_tools.formats import label_map, tfrecord
from riceleaf_tools.inference import exported
from riceleaf_tools.util import files, ownership
from riceleaf_tools.util.errors import UserError, require
from riceleaf_tools.util.progress import say


@dataclass(frozen=True)
class Training:
    """A finished training. `riceleaf.load(training)` opens its model."""

    folder: Path
    classes: list[str]
    steps: int
    minutes: float
    scores: dict[str, float] | None  # Of the best validation, if there were validation photos.
    test_photos: int
    too_short: bool  # It stopped far too early.

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        score = f", validation mAP50 {self.scores['mAP50']:.3f}" if self.scores else ""
        warning = ", which is far too few" if self.too_short else ""
        return f"{self.folder}: a detector of {', '.join(self.classes)} after {self.steps:,} steps{warning}{score}"


def train(
    source: DataOptions,
    out: Path,
    config: str | Path | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    start_from: str | Path | None = None,
) -> Training:
    """Train a detector in `out`, or go on with the training that is there.

    `config` is a shipped config's name or a file. Without it, that of `start_from` is used, or else the default.
    """
    require("keras", "det")
    started = time.monotonic()
    pipeline = _choose_config(config, _locate_start(start_from, out))
    saved = out / "pipeline.config"
    saves_config = Path(pipeline.source).resolve() != saved.resolve()
    if saves_config and saved.exists() and not _is_sealed(saved):
        raise UserError(f"{saved}: was edited, and would be overwritten. Pass it as --config, or move it away")
    data = splits.load(out, source)
    with ownership.writing(out, "train") as output:
        resuming.earlier(out, records.checksum_of(data.photos), source.seed)
        resuming.adopt(output)
        if saves_config:
            output.adopt(saved)
        splits.keep(data, out, source)
        folder = out.resolve() / "tfrecords"
        _set_aside_damaged_records(folder, output)
        counts = records.write_splits(folder, data.photos)
        _note_unboxed(data)
        pipeline = configs.with_records(pipeline, len(label_map.read(folder / records.LABEL_MAP)), folder)
        start_quietly()
        from detect_tf.training.job import Job

        spent = time.monotonic() - started
        job = Job(pipeline, out, source.seed)
        if saves_config:
            files.write(saved, _seal(pipeline.text) + "\n" + pipeline.text)
        job.learn_familiarity()
        header = job.run(steps, minutes, spent=spent)
    took = (header.seconds + header.preparation) / 60
    return Training(out, header.classes, header.step, took, header.best, counts["test"], header.too_short)


def _locate_start(start_from: str | Path | None, out: Path) -> Path | None:
    if start_from is None:
        return None
    if loading.path_of(start_from) is None:
        return exported.SHIPPED
    start = checkpoint.locate(Path(start_from))
    if start.resolve() in (out.resolve() / checkpoint.BEST, out.resolve() / checkpoint.LAST):
        raise UserError(f"{start}: would be overwritten by the training that starts from it. Choose a new --out")
    return start


def _choose_config(config: str | Path | None, start: Path | None) -> Pipeline:
    if start is None:
        return configs.load(configs.locate(str(config or DEFAULT_DETECTOR)))
    header = checkpoint.read_header(start)
    pipeline = configs.load(configs.locate(str(config))) if config else configs.parse(header.config, str(start))
    return configs.with_start(pipeline, start)


def _set_aside_damaged_records(folder: Path, output: ownership.Output) -> None:
    for record in filter(output.is_changed, sorted(folder.glob("*.record"))):
        try:
            deque(tfrecord.read(record), maxlen=0)
        except UserError:
            output.set_aside(record)
            say(f"Note: {record} is damaged, so it is written anew. The old one is in {output.earlier}")


def _note_unboxed(data: Dataset) -> None:
    if unboxed := [photo for photo in data.real if photo.boxes is None]:
        say(
            f"Note: {len(unboxed)} photos have no boxes, such as {unboxed[0].path}. They are left out, since their "
            "lesions would be learnt as background. `riceleaf label` proposes boxes for them"
        )


def _seal(text: str) -> str:
    return f"# Written by `riceleaf train` ({files.digest(text.split())[:12]}). After an edit, pass it as --config."


def _is_sealed(path: Path) -> bool:
    first, _, text = files.read_text(path).partition("\n")
    return first.strip() == _seal(text)
