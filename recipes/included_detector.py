"""Train the detector that comes with riceleaf on four public sets, from that of version 0.1.0.

git show 4da75d3:detect_tf/shipped/rice.onnx > first.onnx
python -m recipes.included_detector DATA first.onnx OUT

DATA holds field, tungro and lab, each with its NAME_split.csv, and sources/hasan. It writes OUT/rice.onnx.
"""

import csv
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from detect_tf import DEFAULT_DETECTOR, checkpoint, exporter_main, included
from detect_tf.modeling import detector
from detect_tf.pipeline_config import config, settings, upgrading
from detect_tf.training import validation
from detect_tf.training.job import Job
from recipes import first_detector
from riceleaf_tools.data import dataset, records
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files

ROOT = Path(__file__).parent.parent
CONFIG = Path(__file__).with_suffix(".config")
ALIASES = ROOT / "annotations/rice_aliases.csv"
CLASSES = sorted((ROOT / "annotations/rice_classes.txt").read_text().split())
STEPS = 1257  # All that there was time for.
BLEND = 0.5  # The new weights' part in the result. Alone they lose 0.1 mAP50 on `field`'s validation photos.
FINE_TUNING_RATE = 0.0003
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


def blend(start: Path, trained: Path, out: Path) -> None:
    """Weights between those before and after fine-tuning keep what both know."""
    before = checkpoint.read_arrays(start)
    after = checkpoint.read_arrays(trained)
    between = {name: before[name] + BLEND * (after[name] - before[name]) for name in after}
    checkpoint.save(out, checkpoint.read_header(trained), between)


def publish(trained: Path, folder: Path, out: Path) -> None:
    """Give the weights their threshold and their photos' fingerprints, and export them in 8 bits."""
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
    exported = onnx.load(exporter_main.export(final, "onnx", out / "8_bits.onnx", int8=True))
    name_weights(exported.graph, checkpoint.read_arrays(final))
    exported.metadata_props.add(key=included.CONFIG, value=for_fine_tuning(pipeline).text)
    files.write(out / "rice.onnx", exported.SerializeToString())


def name_weights(graph: onnx.GraphProto, weights: dict[str, np.ndarray]) -> None:
    """For `train --start-from included`. The export lost the names, so each goes to the constant nearest its values."""
    constants = included.constants(graph)
    names = {}
    for name, array in weights.items():
        errors = {key: np.abs(other - array).max() for key, other in constants.items() if other.shape == array.shape}
        nearest = min(errors, key=errors.get)
        assert nearest not in names, name
        assert errors[nearest] <= 0.02 * np.abs(array).max(), name
        names[nearest] = included.PREFIX + name
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]


def for_fine_tuning(pipeline: settings.Pipeline) -> settings.Pipeline:
    """The same network with the default config's photos and views, at this recipe's gentler learning rate."""
    default = config.load(config.locate(DEFAULT_DETECTOR))
    message = deepcopy(default.message)
    message.model.CopyFrom(pipeline.message.model)
    message.model.ssd.post_processing.views = default.model.selection.views
    message.train_config.backbone_rate = pipeline.training.backbone_rate
    rate = message.train_config.optimizer.adam_optimizer.learning_rate.cosine_decay_learning_rate
    rate.learning_rate_base = FINE_TUNING_RATE
    return config.rewritten(default, message)


def main(data: Path, first: Path, out: Path) -> None:
    folder = out / "records"
    write_records(data, folder)
    start = out / "start.safetensors"
    first_detector.convert(first, CONFIG.read_text(), start)
    pipeline = config.with_start(with_records(config.load(CONFIG), folder), start)
    # The last weights are kept: the validation photos are too few to choose among them.
    Job(replace(pipeline, eval_inputs=None), out / "training").run(STEPS)
    blend(start, out / "training" / checkpoint.BEST, out / "blended.safetensors")
    publish(out / "blended.safetensors", folder, out)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
