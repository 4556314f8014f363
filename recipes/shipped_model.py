"""Train the model that comes with riceleaf, on the training splits of three public sets.

python recipes/shipped_model.py DATA OUT   # DATA holds field, tungro and lab, each with its NAME_split.csv.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from detect_tf import checkpoint, exporter_main, start_quietly
from detect_tf.pipeline_config import config, schema
from riceleaf_tools.data import dataset, records, splits
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files, folders, protos

SETS = ("field", "tungro", "lab")
ALIASES = Path(__file__).parent.parent / "annotations/rice_aliases.csv"
LAB_MINUTES = 30


def write_records(data: Path, folder: Path) -> None:
    """Pooled ones for validation, and one of training photos for each set, and for hispa."""
    found = dataset.load([data / name for name in SETS], ALIASES)
    splits.assign(found, [data / f"{name}_split.csv" for name in SETS])
    records.write_splits(folder, found.photos)
    for name in (*SETS, "hispa"):
        own = [p for p in found.labelled if p.split == "train" and name in (p.root.name, p.image_class)]
        records.write(folder / f"{name}.record", own, label_map.read(folder / records.LABEL_MAP))


def pipeline(folder: Path, start: Path, shares: dict[str, float]) -> Any:
    """The default detector, with other backgrounds and closer views. `shares` are those of each batch."""
    classes, sources = label_map.read(folder / records.LABEL_MAP), [f"{name}.record" for name in shares]
    made = protos.parse(
        config.for_records(config.locate("ssd_resnet18"), len(classes), folder, sources), schema.Config(), folder
    )
    made.train_input_reader.sample_from_datasets_weights[:] = shares.values()
    made.train_config.fine_tune_checkpoint = (start / checkpoint.BEST).as_posix()
    made.model.ssd.post_processing.views = 1  # For 30 frames a second.
    steps = made.train_config.data_augmentation_options
    steps[0].random_scale_crop_and_pad_to_square.scale_max = 1.7
    steps.insert(0, text_format.Parse("random_background { probability: 0.4 }", type(steps[0])()))
    return made


def train(made: Any, out: Path, steps: int) -> None:
    start_quietly()
    from detect_tf.training import job

    with folders.held(out):
        files.write(path := out / "pipeline.config", text_format.MessageToString(made))
        job.Job(config.load(path), out).run(steps)


def main(data: Path, out: Path) -> None:
    # The faint marks in `lab` take longest to learn, so they come first.
    if not (out / "lab" / checkpoint.BEST).exists():
        arguments = [data / "lab", "--split", data / "lab_split.csv", "--out", out / "lab", "--minutes", LAB_MINUTES]
        subprocess.run([sys.executable, "-m", "riceleaf", "train", *map(str, arguments)], check=True)
    write_records(data, folder := out / "tfrecords")
    train(pipeline(folder, out / "lab", {"field": 0.36, "tungro": 0.08, "lab": 0.56}), out / "all", 9000)

    # Last, gentler changes of scale, a backbone that learns faster, and more of the class most often missed.
    last = pipeline(folder, out / "all", {"field": 0.28, "tungro": 0.05, "lab": 0.57, "hispa": 0.1})
    last.train_config.backbone_rate = 0.25
    last.train_config.optimizer.adam_optimizer.learning_rate.cosine_decay_learning_rate.learning_rate_base = 0.0007
    for step in last.train_config.data_augmentation_options:
        if step.HasField("random_scale_crop_and_pad_to_square"):
            step.random_scale_crop_and_pad_to_square.scale_min = 0.7
            step.random_scale_crop_and_pad_to_square.scale_max = 1.4
        if step.HasField("random_mosaic"):
            step.random_mosaic.probability = 0.15
    train(last, out / "last", 5000)
    print(f"Wrote {exporter_main.export(out / 'last', 'onnx', out / 'rice.onnx', half=True)}")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
