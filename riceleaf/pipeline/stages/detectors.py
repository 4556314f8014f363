"""The stages on the detectors' side: records, training and the report."""

from pathlib import Path

from detect_tf import start_quietly
from riceleaf.pipeline.plan import ARMS, CONFIGS, LABELS, RECORDS, STANDARD, Plan, load_photos
from riceleaf.pipeline.stages.stale import note_record, set_aside_if_stale
from riceleaf.study import leaky
from riceleaf_tools.data import records as record_files
from riceleaf_tools.formats import label_map
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.progress import say


def records(plan: Plan, part: str, _: str) -> None:
    photos = load_photos()
    if order := leaky.ORDERS.get(plan.parts[part]):
        photos = order.copy_then_split(photos, Path("copies"), plan.seed)
    counts = record_files.write_splits(RECORDS, photos)
    for split, count in counts.items():
        note_record(RECORDS / f"{split}.record", count)
    say(f"Photos: {', '.join(f'{count} {split}' for split, count in counts.items())}")


def arm(plan: Plan, part: str, name: str) -> None:
    one, folder = plan.trainings[name], ARMS / name
    recipe, sources, weights = plan.arms[one.arm], ["train.record"], []
    if recipe.source:
        if not (pooled := files.read_json(LABELS / f"{recipe.source}.json")["pooled_share"]):
            return files.write_json(folder / "result.json", None)
        sources.append(f"{recipe.source}.record")
        # A few synthetic images are never drawn more often than the real ones.
        weights = [1 - recipe.share, recipe.share] if recipe.share and recipe.share < pooled else []
    steps = plan.steps[one.detector]
    if not steps and one.arm != STANDARD:
        steps = files.read_json(ARMS / plan.training(one.detector, STANDARD, one.seed) / "result.json")["steps"]
    say(f"The {one.arm} arm of {one.detector}" + f", for {steps} steps" * bool(steps))

    start_quietly()
    from detect_tf.pipeline_config import config
    from detect_tf.training import job

    names = label_map.read(RECORDS / record_files.LABEL_MAP)
    template = Path(".." if plan.is_study else ".", CONFIGS, f"{one.detector}.config")
    text = config.for_records(template, len(names), RECORDS, sources, weights, recipe.augment, recipe.finish)
    content = [files.digest_file(RECORDS / source) for source in [*sources, "val.record"]]
    set_aside_if_stale(folder, [text, content, one.seed, steps or [plan.minutes, len(plan.steps)]])
    with folders.held(folder):
        files.write(path := folder / "pipeline.config", text)
        minutes = None if steps else plan.arm_minutes()
        training = job.Job(config.load(path), folder, one.seed)
        if not plan.is_study:
            training.learn_familiarity()
        header = training.run(steps, minutes, comparable=plan.is_study)
        result = {"steps": header.step, "seconds": header.seconds, "best": header.best}
        if plan.is_study:
            from riceleaf.study import scoring

            result |= scoring.score(folder, plan.parts[part], recipe.source)
    files.write_json(folder / "result.json", result)


def report(plan: Plan, *_: str) -> None:
    if plan.is_study:
        from riceleaf.study import report as study_report

        return study_report.write(plan)
    start_quietly()
    from riceleaf.reports import run_page

    say("Scoring the test photos and writing the report")
    run_page.write(plan)
