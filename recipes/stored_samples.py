"""Small samples of each stored format, for tests/stored. Run it in both environments whenever a FORMAT goes up.

python recipes/stored_samples.py

It adds the folders of versions that have none. Those that exist stand for users' files, and are never made again.
"""

import os
import re
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

from riceleaf_tools.data import dataset, demo_leaves, records, split_files, splits
from riceleaf_tools.inference import model_card
from riceleaf_tools.util import files
from riceleaf_tools.vision import images

STORED = Path(__file__).resolve().parents[1] / "tests/stored"
LEAVES, LEAF = STORED / "leaves", STORED / "leaves/blast/drawn_000.png"
NARROW = {"height": 64, "width": 64, "depth_multiplier": 0.1, "min_depth": 8, "additional_layer_depth": 8, "depth": 8}
NARROW |= {"output_size": 64, "first_stage_box_predictor_depth": 8, "dense_units": 16, "batch_size": 4}


def missing(kind: str, version: int) -> Path | None:
    return None if (folder := STORED / f"{kind}_{version}").exists() else folder


def note_findings(model: Path, path: Path) -> None:
    from detect_tf import models

    [found] = models.load(model).detect([images.read(LEAF).pixels])
    files.write_json(path, [column[:3].tolist() for column in (found.xyxy, found.names, found.scores)])


def detectors(data: dataset.Dataset) -> None:
    from detect_tf import checkpoint, exporter_main
    from detect_tf.pipeline_config import config
    from detect_tf.training import job

    if folder := missing("detector", checkpoint.FORMAT):
        records.write_splits(Path("tfrecords"), data.photos)
        for name in ("ssd_demo", "frcnn_light"):
            text = config.locate(name).read_text()
            for field, value in NARROW.items():
                text = re.sub(rf"\b{field}: \S+", f"{field}: {value}", text)
            files.write(template := folder / name / "template.config", text)
            text = config.for_records(template, len(data.classes), Path("tfrecords"))
            job.Job(config.parse(text, name), Path(name)).run(steps=300)
            for file in (checkpoint.BEST, checkpoint.LAST):
                shutil.copyfile(Path(name, file), folder / name / file)
            note_findings(folder / name, folder / name / "found.json")
        shutil.copytree("tfrecords", folder / "tfrecords")
    if folder := missing("export", model_card.FORMAT):
        model = STORED / f"detector_{checkpoint.FORMAT}/ssd_demo"
        for kind, name in exporter_main.KINDS.items():
            exporter_main.export(model, kind, folder / name)
        note_findings(model, folder / "found.json")


def gans(data: dataset.Dataset) -> None:
    from dataclasses import replace

    import torch

    from gan_torch import checkpoint
    from gan_torch.settings import PRESETS, Engine
    from gan_torch.training import job

    if not (folder := missing("gan", checkpoint.FORMAT)):
        return
    for name in ("demo", "cpu"):
        settings = replace(PRESETS[name], size=8, channel_max=8, latent=8, batch=8, judge="random")
        job.train(data.photos, run := Path(name), settings, kimg=2.4, engine=Engine("float32"))
        if settings.projected:  # Its optimiser's state would triple the file, and is laid out as the other's is.
            checkpoint.save(run, replace(checkpoint.load(run), optimizers={}))
        (folder / name).mkdir(parents=True)
        for file in (checkpoint.STATE, checkpoint.PHOTOS):
            shutil.copyfile(run / file, folder / name / file)
        generator = checkpoint.load_generator(run)[1].cpu()
        generator.synthesis.precision = None
        torch.manual_seed(0)
        drawn = generator(torch.arange(3), torch.ones(3), torch.zeros(settings.latent))
        files.write(folder / name / "drawn.png", images.png(drawn.flatten(0, 1).numpy()))


def adapted_model() -> None:
    """On the tiny diagnoser of tests/colour_diagnoser.py."""
    import riceleaf
    from riceleaf.tasks import adaptation
    from riceleaf_tools.inference import adapted

    if folder := missing("adapted", adapted.FORMAT):
        model = riceleaf.load(riceleaf.adapt(LEAVES, folder, model=STORED / "colours.onnx"))
        files.write_json(folder / "found.json", [[result.name, result.confidence] for result in model(LEAVES)])
        for path in [*folder.glob(".*"), *(folder / name for name in adaptation.REPORTS)]:
            path.unlink()


def main() -> None:
    if not LEAVES.exists():
        demo_leaves.write(LEAVES, per_class=7, size=64)
    splits.assign(data := dataset.load([LEAVES]), earlier=STORED / "split_1" / splits.FILE)
    if folder := missing("split", split_files.FORMAT):
        splits.keep(data, folder, dataset.DataOptions([LEAVES]))
    adapted_model()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # So that the configs hold relative paths.
        (gans if find_spec("torch") else detectors)(data)


if __name__ == "__main__":
    main()
