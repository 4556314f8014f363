"""Short trials that time a detector or a GAN, from which a study's length is worked out."""

import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from detect_tf import start_quietly
from riceleaf.pipeline.plan import CONFIGS, PACE, RECORDS, Plan, load_photos
from riceleaf_tools.data import records
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files, frameworks

SECONDS = 2.0


def _timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds for the first call, and for each later one."""
    started = time.monotonic()
    calls = 0
    work()
    warm = time.monotonic()
    while time.monotonic() < warm + SECONDS:
        work()
        calls += 1
    return warm - started, (time.monotonic() - warm) / calls


def detector_pace(plan: Plan, _: str, name: str) -> None:
    started = time.monotonic()
    folder = next(iter(plan.folds)) / RECORDS
    start_quietly()
    from detect_tf.modeling import detector
    from detect_tf.pipeline_config import config
    from detect_tf.training import validation
    from detect_tf.training.job import Job

    text = config.for_records(CONFIGS / f"{name}.config", len(label_map.read(folder / records.LABEL_MAP)), folder)
    with tempfile.TemporaryDirectory() as empty:
        job = Job(config.parse(text, name), Path(empty))
    built = time.monotonic() - started
    job.learner.planned_steps = plan.steps[name]
    batches = job.feed.batches(0)
    first_step, step = _timed(lambda: job.learner.step(next(batches)[0], 0, 0, job.length))
    model = detector.Detector(job.learner.for_use(), job.header)
    some = (job.validation * detector.BATCH)[: detector.BATCH]
    first_scores, scores = _timed(lambda: validation.validate(model, some))
    # A job traces the network again for its losses, and once more for its final scores.
    pace = {"start": built + first_step + 3 * first_scores, "step": step, "photo": scores / len(some)}
    files.write_json(PACE / "detectors" / f"{name}.json", pace | {"length": job.length})


def gan_pace(plan: Plan, _: str, name: str) -> None:
    started = time.monotonic()
    frameworks.load("torch")
    from gan_torch import devices, photos, settings
    from gan_torch.metrics import features
    from gan_torch.training import trainer

    chosen = settings.choose(plan.gans[name].preset, plan.gans[name].size)
    real = photos.load(load_photos(Path(next(iter(plan.folds)))), chosen)
    engine = settings.Engine(compiled=None if devices.best_device().type == "cuda" else False)
    gan = trainer.Trainer(chosen, len(real.classes), engine=engine)
    batches = photos.Batches(real, chosen, 0)
    built = time.monotonic() - started
    steps = itertools.count()
    first, step = _timed(lambda: gan.step(index := next(steps), *batches[index]).tolist())
    measurer = features.or_random(plan.features)
    some = list(real.pixels[:4])
    measure = _timed(lambda: measurer(some))[1] / len(some)
    pace = {"start": built + first, "kimg": 1000 * step / chosen.batch, "picture": measure, "length": chosen.kimg}
    files.write_json(PACE / "gans" / f"{name}.json", pace)
