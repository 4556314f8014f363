"""Train the detector that comes with riceleaf, from ImageNet weights, on four public sets.

python recipes/included_detector.py DATA OUT

DATA holds field, tungro and lab, each with its NAME_split.csv, and sources/hasan. It writes OUT/rice.onnx, in
8 bits, and OUT/rice.safetensors, from which `train --start-from included` begins.
"""

import csv
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np

from detect_tf import DEFAULT_DETECTOR, checkpoint, exporter_main
from detect_tf.modeling import detector
from detect_tf.pipeline_config import config, settings, upgrading
from detect_tf.training import validation, warm_start
from detect_tf.training.job import Job
from riceleaf_tools.data import dataset, records
from riceleaf_tools.formats import label_map

ROOT = Path(__file__).parent.parent
CONFIG = Path(__file__).with_suffix(".config")
ALIASES = ROOT / "annotations/rice_aliases.csv"
CLASSES = sorted((ROOT / "annotations/rice_classes.txt").read_text().split())
WEIGHTS = {"field": 0.35, "tungro": 0.05, "lab": 0.25, "hasan": 0.35}  # Each set's part of a batch.


def read_set(data: Path, name: str) -> list[dataset.Photo]:
    """Its labelled photos, with their splits. All of `hasan` is for training, since it is full of altered copies."""
    if name == "hasan":
        folders = [folder for folder in sorted((data / "sources/hasan").iterdir()) if folder.name in CLASSES]
        photos = [photo for photo in dataset.load(folders, ALIASES, skip_bad=True).labelled if photo.boxes]
        photos = [photo for photo in photos if set(photo.boxes.names) <= set(CLASSES)]
        splits = {photo.name: "train" for photo in photos}
    else:
        photos = dataset.load([data / name], ALIASES).labelled
        with (data / f"{name}_split.csv").open(newline="") as file:
            splits = {row["file"]: row["split"] for row in csv.DictReader(file)}
    for photo in photos:
        photo.split = splits[photo.name]
    return photos


def write_records(data: Path, folder: Path) -> None:
    """One of training photos for each set, and one of all their validation photos."""
    validation = []
    for name in WEIGHTS:
        photos = read_set(data, name)
        records.write(folder / f"{name}.record", [photo for photo in photos if photo.split == "train"], CLASSES)
        validation += [photo for photo in photos if photo.split == "val"]
    records.write(folder / "val.record", validation, CLASSES)
    label_map.write(folder / records.LABEL_MAP, CLASSES)


def with_records(pipeline: settings.Pipeline, folder: Path) -> settings.Pipeline:
    names = [f"{name}.record" for name in WEIGHTS]
    return config.with_records(pipeline, len(CLASSES), folder, names, list(WEIGHTS.values()))


def publish(trained: Path, folder: Path, out: Path) -> None:
    """Give the weights their threshold and their photos' fingerprints, and write the two files."""
    model = detector.Detector.load(trained)
    header = model.header
    pipeline = with_records(config.parse(header.config, str(trained)), folder)
    learnt = [example for path in pipeline.train_inputs.records for example in records.read(path, CLASSES)]
    header.trained_on = sorted({example.fingerprint for example in learnt})
    held_out = validation.unseen(validation.read(pipeline, CLASSES), header.trained_on)
    header.validated_on = sorted({example.fingerprint for example in held_out})
    header.validations = [{"step": header.step, **validation.validate(model, held_out)}]
    header = replace(header, config=pipeline.text, config_format=upgrading.FORMAT, curve=[], too_short=False)
    final = out / "final.safetensors"
    checkpoint.save(final, header, checkpoint.read_arrays(trained))
    exporter_main.export(final, "onnx", out / "rice.onnx", int8=True)

    start = for_fine_tuning(pipeline)
    network = detector.build(start)
    warm_start.fine_tune(network, final, CLASSES)
    halved = {name: np.array(weight, np.float16) for name, weight in network.named_weights().items()}
    checkpoint.save(out / checkpoint.INCLUDED.name, replace(header, config=start.text), halved)


def for_fine_tuning(pipeline: settings.Pipeline) -> settings.Pipeline:
    """The same network under the default config's schedule, which suits a CPU and a few photos."""
    default = config.load(config.locate(DEFAULT_DETECTOR))
    message = deepcopy(default.message)
    message.model.CopyFrom(pipeline.message.model)
    ssd = message.model.ssd
    ssd.freeze_batchnorm = True
    ssd.feature_extractor.frozen_stride = default.model.backbone.frozen_stride
    ssd.feature_extractor.pretrained_weights = settings.TIMM_TRUNKS[pipeline.model.backbone.name]
    ssd.post_processing.views = default.model.selection.views
    return config.rewritten(default, message)


def main(data: Path, out: Path) -> None:
    folder = out / "records"
    write_records(data, folder)
    # The last weights are kept: the validation photos are too few to choose among them.
    pipeline = replace(with_records(config.load(CONFIG), folder), eval_inputs=None)
    Job(pipeline, out / "training").run()
    publish(out / "training" / checkpoint.BEST, folder, out)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
