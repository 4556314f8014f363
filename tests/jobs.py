"""Small training jobs for tests."""

from dataclasses import replace

from helpers import edited

from detect_tf.pipeline_config import config, settings
from detect_tf.training.job import Job
from riceleaf_tools.data import dataset, records
from riceleaf_tools.formats import label_map


def job(folder, text, chosen, batch=1, rate=None, augment=False):
    """Training on `chosen` photos, with no validation."""
    classes = dataset.class_names(chosen) or ["blast"]
    records.write(folder / "train.record", chosen, classes)
    label_map.write(folder / "label_map.pbtxt", classes)
    (folder / "template.config").write_text(text)
    pipeline = config.parse(config.for_records(folder / "template.config", len(classes), folder), "test")
    plan = replace(
        pipeline.training, batch_size=batch, steps=1, augmentations=pipeline.training.augmentations * augment
    )
    if rate:
        plan = replace(plan, stages=(settings.Stage(0, "Adam", {}, lambda share: rate * min(1, 3 - 3 * share)),))
    return Job(replace(pipeline, training=plan, eval_inputs=None), folder / "model")


def small(records_folder, folder, name="ssd_demo", extra="", **fields):
    """The path of a short config for these records. `extra` goes into its train_config."""
    text = edited(name, **{"batch_size": 2, "num_steps": 12} | fields)
    (folder / "template.config").write_text(text.replace("train_config {", "train_config { " + extra))
    (path := folder / "pipeline.config").write_text(config.for_records(folder / "template.config", 3, records_folder))
    return path
