"""The least that a command must do. Each prints seconds, which count the imports and the start of its framework.

python -m benchmarks.breadth.floors NAME ARGUMENTS
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

STARTED = time.perf_counter()
SAMPLED_SECONDS = 3


def repeated(work: Callable[[], object], count: int) -> float:
    """The seconds so far, and those of `count` calls. Calls past a few seconds' worth are taken to last as long."""
    work()
    warm, calls = time.perf_counter(), 0
    while calls < count - 1 and time.perf_counter() < warm + SAMPLED_SECONDS:
        work()
        calls += 1
    return warm - STARTED + (time.perf_counter() - warm) * (count - 1) / max(calls, 1)


def decoding(folder: str) -> float:
    """Every photo with Pillow and every XML file with lxml, in a plain loop."""
    import numpy as np
    from lxml import etree
    from PIL import Image

    for path in Path(folder).glob("*.jpg"):
        np.asarray(Image.open(path))
        [(element.tag, element.text) for element in etree.parse(path.with_suffix(".xml")).iter()]
    return time.perf_counter() - STARTED


def onnx(passes: str) -> float:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(Path(__file__).parents[2] / "tools/riceleaf_tools/shipped/rice.onnx")
    blank = {"pixels": np.zeros(session.get_inputs()[0].shape, np.uint8)}
    return repeated(lambda: session.run(None, blank), int(passes))


def keras(model: str, photos: str) -> float:
    import numpy as np

    from detect_tf import models

    searcher = models.load(model)
    blank = np.zeros((searcher.batch, *searcher.frame.size[::-1], 3), np.uint8)
    return repeated(lambda: searcher.predict(blank), -(-int(photos) * searcher.rules.views // searcher.batch))


def detector_steps(model: str, steps: str) -> float:
    """On one batch, over and over."""
    import numpy as np

    from detect_tf import augment, checkpoint
    from detect_tf.pipeline_config import config
    from detect_tf.training import inputs, learner
    from riceleaf_tools.vision.boxes import Boxes

    header = checkpoint.read_header(checkpoint.locate(Path(model)))
    pupil = learner.Learner(pipeline := config.parse(header.config, model), 0)
    sample = augment.Sample(np.zeros((64, 64, 3), np.uint8), Boxes.of([[8, 8, 30, 30]], header.classes[:1]))
    row = inputs.row(sample, pipeline.model.frame, pupil.network.targets, header.classes, 1, np.random.default_rng(0))
    batch = inputs.stacked([row] * pipeline.training.batch_size)
    return repeated(lambda: pupil.step(batch, 0, 0, 1), int(steps))


def gan_steps(run: str) -> float:
    import torch

    from gan_torch import checkpoint
    from gan_torch.training import trainer

    header = checkpoint.load(Path(run)).header
    gan, batch, side = (
        trainer.Trainer(header.settings, len(header.classes)),
        header.settings.batch,
        header.settings.size,
    )
    blank = torch.zeros(batch, side, side, 3, dtype=torch.uint8), torch.zeros(batch, dtype=torch.int64)
    return repeated(lambda: gan.step(1, *blank).tolist(), header.step)


def generator(run: str, count: str) -> float:
    from gan_torch import checkpoint
    from gan_torch.sampling import streams

    sampler = streams.Sampler(checkpoint.load_generator(Path(run))[1])
    batches = sampler.batches(0, [1.0], 0)
    return repeated(lambda: next(batches), -(-int(count) // sampler.batch))


def inception(count: str) -> float:
    import numpy as np

    from gan_torch.metrics import features

    network, blank = features.pretrained(), [np.zeros((64, 64, 3), np.uint8)] * features.BATCH
    return repeated(lambda: network(blank), -(-int(count) // features.BATCH))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
