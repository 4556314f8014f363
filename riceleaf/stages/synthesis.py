"""The stages that make synthetic images: training a GAN, measuring it, generating and labelling."""

import math
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from detect_tf import start_quietly
from riceleaf.pipeline.plan import ARMS, LABELS, RECORDS, YIELDS, Plan, lesion_folder, load_photos
from riceleaf.pipeline.stale import note_record, photos_in, set_aside_if_stale
from riceleaf.study import leaky
from riceleaf.tasks import labelling
from riceleaf_tools.data import classes, dataset, provenance, records
from riceleaf_tools.formats import label_map
from riceleaf_tools.synthesis import pasting
from riceleaf_tools.util import files, folders, frameworks
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import say

LESION_STOCK = 1000  # Generated lesions, of which each new one is chosen to suit its photo.


def _teachers(plan: Plan) -> dict[str, dict[str, Any]]:
    return {name: files.read_json(ARMS / name / "result.json") for name in plan.teachers()}


def gan(plan: Plan, _: str, name: str) -> None:
    frameworks.load("torch")
    from gan_torch import devices, photos, settings
    from gan_torch.training import job, warm_start

    wanted = plan.gans[name]
    folder = Path(name)
    real = load_photos()
    chosen = settings.choose(wanted.preset, wanted.size)
    minutes = plan.minutes and plan.gan_minutes(sum(result["seconds"] for result in _teachers(plan).values()))
    kimg = wanted.kimg or (chosen.kimg if wanted.preset == "paper" else None)
    # A run's GAN may be trained further. A study's must be what its settings say, whatever came before.
    length = [kimg] if plan.is_study else []
    set_aside_if_stale(folder, [photos.identity(real, chosen), asdict(chosen), plan.seed, *length])
    # In a study, public lesions would give the GAN's arm more data than the arm that pastes real ones.
    start = None if plan.is_study else warm_start.included_if_fit(real, chosen)
    with folders.held(folder), devices.explained():
        job.train(real, folder, chosen, kimg, minutes, plan.seed, start_from=start)


def gan_metrics(plan: Plan, _: str, name: str) -> None:
    frameworks.load("torch")
    from gan_torch.metrics import features, quality

    say("Measuring the GAN")
    quality.measure(Path(name), features.or_random(plan.features), plan.filter_of(name), plan.measured or quality.MOST)


def generate(plan: Plan, _: str, name: str) -> None:
    frameworks.load("torch")
    from gan_torch.sampling import export, screening

    source = plan.sources[name]
    run = Path(source.gan or "")
    out = lesion_folder(name) if source.lesions else Path(name)
    count = LESION_STOCK if source.lesions else source.wanted(load_photos())
    if plan.minutes or (plan.measured and (source.lesions or not source.count)):
        # Time is short. At worst, as many tries as images trained on: a try costs about a tenth as much.
        trained = 1000 * files.read_json(run / "training.json")["kimg"]
        affordable = math.ceil(trained / (screening.TRIES_PER_IMAGE if source.top_up else 2))
        if affordable < count:
            say(f"Note: a GAN trained this briefly draws {affordable} images instead of {count}, to save time")
            count = affordable
    yields = export.generate(run, out, count, source.filter(), plan.seed)
    say(f"The filter kept {sum(got.kept for got in yields)} of {sum(got.tried for got in yields)} generated images")
    for got in yields:
        if got.kept < (got.wanted if source.top_up else 1):
            say(f"Note: {got.shortfall()}")
    rows = [
        {key: getattr(y, key) for key in ("name", "tried", "kept", "copies", "low")}
        | {"high": y.high if y.high < math.inf else None}
        for y in yields
    ]
    files.write_json(YIELDS / f"{name}.json", rows)


def label(plan: Plan, fold: str, name: str) -> None:
    source = plan.sources[name]
    folder = Path(name)
    real = load_photos()
    known = label_map.read(RECORDS / records.LABEL_MAP)
    if source.lesions:
        blended = pasting.write(
            real, folder, source.wanted(real), lesion_folder(name) if source.gan else None, plan.seed
        )
        outcomes = {labelling.BLENDED: blended.total()}
    else:
        outcomes = _propose(plan, folder, source.teacher)
    images = dataset.read([folder]).labelled if any(folder.glob("*/*.png")) else []
    usable = [_as_training_image(image, known) for image in images if image.generator]
    provenance.check(real + usable)
    seen = {digest for (key, _), path in provenance.makers(usable).items() for digest in provenance.seen(key, path)}
    if order := leaky.ORDERS.get(plan.folds[fold]):
        splits = order.split(usable, plan.seed)
        usable = splits["train"]
        records.write(RECORDS / f"{name}_test.record", splits["test"], known)
    extra = usable + (pasting.balancing_repeats(real, usable) if source.lesions else [])
    records.write(RECORDS / f"{name}.record", extra, known)
    note_record(RECORDS / f"{name}.record", len(extra))
    say(f"Synthetic images: {labelling.describe(outcomes)}")
    summary = {
        "outcomes": outcomes,
        "usable": Counter(image.image_class or "" for image in usable),
        "pooled_share": len(extra) / (len(extra) + photos_in(RECORDS / "train.record")),
        "trained_on": sorted(seen),
    }
    files.write_json(LABELS / f"{name}.json", summary)


def _propose(plan: Plan, folder: Path, min_score: float | None) -> dict[str, int]:
    if not any(folder.glob("*/*.png")):
        return {}
    start_quietly()
    from detect_tf.modeling.detector import Detector

    results = _teachers(plan)
    teacher = Detector.load(ARMS / max(results, key=lambda name: results[name]["best"]["mAP50"]))
    return labelling.label(folder, dataset.load([folder]).photos, teacher, min_score)


def _as_training_image(image: dataset.Photo, known: list[str]) -> dataset.Photo:
    """With the real photos' spelling of any class that a person typed."""
    assert image.boxes is not None
    spelling = classes.known_as(image.boxes.names, known)
    if strangers := set(image.boxes.names) - spelling.keys():
        raise UserError(f"{image.label_file}: {min(strangers)} is not among the classes {', '.join(known)}")
    boxes = image.boxes.renamed(spelling)
    return replace(image, boxes=boxes, image_class=boxes.commonest() or image.image_class, split="train")
