"""The stages on the detectors' side: records, training and the report."""

from pathlib import Path
from typing import Any

from detect_tf import start_quietly
from riceleaf.pipeline.plan import ARMS, CONFIGS, LABELS, RECORDS, STANDARD, Arm, Plan, load_photos
from riceleaf.pipeline.stale import note_record, set_aside_if_stale
from riceleaf.study import leaky
from riceleaf_tools.data import records as record_files
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files, ownership
from riceleaf_tools.util.progress import say


def records(plan: Plan, fold: str, _: str) -> None:
    photos = load_photos()
    if order := leaky.ORDERS.get(plan.folds[fold]):
        photos = order.copy_then_split(photos, Path("copies"), plan.seed)
    counts = record_files.write_splits(RECORDS, photos)
    for split, count in counts.items():
        note_record(RECORDS / f"{split}.record", count)
    say(f"Photos: {', '.join(f'{count} {split}' for split, count in counts.items())}")


def arm(plan: Plan, fold: str, name: str) -> None:
    training = plan.trainings[name]
    folder = ARMS / name
    if (inputs := _inputs(plan.arms[training.arm])) is None:
        files.write_json(folder / "result.json", None)
        return
    steps = plan.steps[training.detector]
    if not steps and training.arm != STANDARD:
        standard = plan.training(training.detector, STANDARD, training.seed)
        steps = files.read_json(ARMS / standard / "result.json")["steps"]
    length = f", for {steps} steps" if steps else ""
    say(f"The {training.arm} arm of {training.detector}{length}")
    files.write_json(folder / "result.json", _train(plan, fold, name, inputs, steps))


def _inputs(recipe: Arm) -> tuple[list[str], list[float]] | None:
    """The records to train on, and their weights unless they are pooled. None if there is no synthetic image."""
    if not recipe.source:
        return ["train.record"], []
    if not (pooled := files.read_json(LABELS / f"{recipe.source}.json")["pooled_share"]):
        return None
    fraction = recipe.synthetic_fraction
    # A few synthetic images are never drawn more often than the real ones.
    weights = [1 - fraction, fraction] if fraction and fraction < pooled else []
    return ["train.record", f"{recipe.source}.record"], weights


def _train(
    plan: Plan, fold: str, name: str, inputs: tuple[list[str], list[float]], steps: int | None
) -> dict[str, Any]:
    start_quietly()
    from detect_tf.pipeline_config import config
    from detect_tf.training import job
    from riceleaf.study import scoring

    training = plan.trainings[name]
    recipe = plan.arms[training.arm]
    folder = ARMS / name
    sources, weights = inputs
    names = label_map.read(RECORDS / record_files.LABEL_MAP)
    template = Path(".." if plan.is_study else ".", CONFIGS, f"{training.detector}.config")
    text = config.for_records(template, len(names), RECORDS, sources, weights, recipe.augment, recipe.finish)
    content = [files.digest_file(RECORDS / source) for source in [*sources, "val.record"]]
    set_aside_if_stale(folder, [text, content, training.seed, steps or [plan.minutes, len(plan.steps)]])
    with ownership.writing(folder, "train"):
        files.write(path := folder / "pipeline.config", text)
        minutes = None if steps else plan.arm_minutes()
        work = job.Job(config.load(path), folder, training.seed)
        if not plan.is_study:
            work.learn_familiarity()
        header = work.run(steps, minutes, comparable=plan.is_study)
        result = {"steps": header.step, "seconds": header.seconds, "best": header.best}
        return result | scoring.score(folder, plan.folds[fold], recipe.source) if plan.is_study else result


def report(plan: Plan, *_: str) -> None:
    if plan.is_study:
        from riceleaf.study import report as study_report

        return study_report.write(plan)
    start_quietly()
    from riceleaf.pipeline import report as run_report

    say("Scoring the test photos and writing the report")
    run_report.write(plan)
