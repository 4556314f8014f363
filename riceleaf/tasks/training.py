"""`riceleaf train`: records, a config that points at them, and the training job."""

import time
from pathlib import Path

from detect_tf import start_quietly
from detect_tf.pipeline_config import config
from detect_tf.training import resuming
from riceleaf_tools.data import records, splits
from riceleaf_tools.data.dataset import DataOptions
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError


def train(out: Path, name: str, minutes: float | None, steps: int | None, source: DataOptions) -> None:
    started, seed, path = time.monotonic(), source.seed, out / "pipeline.config"
    config.load(template := config.locate(name))
    if (saves_config := template.resolve() != path.resolve()) and path.exists() and not _is_sealed(path):
        raise UserError(f"{path}: was edited, and would be overwritten. Pass it as --config, or move it away")
    data = splits.load(out, source)
    with folders.held(out):
        resuming.earlier(out, records.checksum_of(data.photos), seed)
        splits.keep(data, out, source)
        records.write_splits(folder := out.resolve() / "tfrecords", data.photos)
        text = config.for_records(template, len(label_map.read(folder / records.LABEL_MAP)), folder)
        start_quietly()
        from detect_tf.training.job import Job

        spent, job = time.monotonic() - started, Job(config.parse(text, str(template)), out, seed)
        if saves_config:
            files.write(path, _seal(text) + "\n" + text)
        job.learn_familiarity()
        job.run(steps, minutes, spent=spent)


def _seal(text: str) -> str:
    return f"# Written by `riceleaf train` ({files.digest(text.split())[:12]}). After an edit, pass it as --config."


def _is_sealed(path: Path) -> bool:
    first, _, text = files.read_text(path).partition("\n")
    return first.strip() == _seal(text)
