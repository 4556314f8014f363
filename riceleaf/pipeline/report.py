"""The end of `riceleaf run`: choose on validation, score on test, and write the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import checkpoint
from detect_tf.modeling.detector import Detector
from riceleaf.pipeline import advice
from riceleaf.pipeline import plan as layout
from riceleaf.pipeline.plan import ARMS, LABELS, RECORDS, REPORT, RESULTS, YIELDS, Plan
from riceleaf.reports import charts, pages
from riceleaf.reports.verdict import compare
from riceleaf.tasks import labelling, scoring
from riceleaf.tasks.cases import held_out_records
from riceleaf_tools.data import dataset, records
from riceleaf_tools.synthesis import pasting
from riceleaf_tools.util import files, shell
from riceleaf_tools.vision import drawing, images

GAN = Path(layout.GAN)
SYNTHETIC = Path(layout.SYNTHETIC)
WRONG_PICTURED = 100  # Further wrong photos are listed without pictures, so that the page can still be mailed.


def write(plan: Plan) -> None:
    trained = {name: result for name in plan.trainings if (result := files.read_json(ARMS / name / "result.json"))}
    kept = max(trained, key=lambda name: trained[name]["best"]["mAP50"])  # A tie goes to the standard arm.
    cases = held_out_records(RECORDS, checkpoint.read_header(ARMS / kept / checkpoint.BEST)).cases
    tested = {name: scoring.score(Detector.load(ARMS / name), cases) for name in trained}
    results = {
        "kept": kept,
        "drawn": plan.drawn,
        "arms": {name: _arm_summary(result, tested[name]) for name, result in trained.items()},
        "comparisons": _comparisons(plan, tested, [case.scene for case in cases]),
    }
    files.write(Path(checkpoint.BEST), (ARMS / kept / checkpoint.BEST).read_bytes(), durable=True)
    files.write_json(RESULTS, results)
    files.write(REPORT, _page(plan, results, tested[kept]))


def _arm_summary(result: dict[str, Any], tested: scoring.Evaluation) -> dict[str, Any]:
    best = result["best"]
    return {"steps": result["steps"], "best_step": best["step"], "val_mAP50": best["mAP50"], "test": tested.scores}


def _comparisons(plan: Plan, tested: dict[str, scoring.Evaluation], scenes: list[int]) -> list[dict[str, Any]]:
    matches = {name: evaluation.matches for name, evaluation in tested.items()}
    return [compare(name, matches[f"{name}_standard"], matches.get(f"{name}_gan"), scenes) for name in plan.steps]


def _page(plan: Plan, results: dict[str, Any], best: scoring.Evaluation) -> bytes:
    headers = {name: checkpoint.read_header(ARMS / name / checkpoint.LAST) for name in results["arms"]}
    data = _data_summary(layout.load_photos())
    wrong = [index for index, answer in enumerate(best.answers) if not answer.is_right]
    synthesis = _synthesis(best.header.classes)
    todo = [
        advice.on_training(headers[results["kept"]]),
        advice.on_wrong_photos(len(wrong), len(best.answers)),
        advice.on_worst_class(best.scores["classes"], {name: row[0][0] for name, row in data["classes"].items()}),
        advice.on_synthetic(best.header.classes, synthesis["synthetic"], synthesis["yields"]),
        advice.on_gan(results["comparisons"], synthesis["gan"]["kimg"], plan.gans[layout.GAN].preset),
    ]
    return pages.render(
        "report.html",
        plan=plan,
        results=results,
        advice=[item for item in todo if item],
        folder=shell.quote(Path.cwd().name),
        kept=best.scores,
        data=data,
        wrong=[(best.answers[index], *best.pictures(index)) for index in wrong[:WRONG_PICTURED]],
        more_wrong=[best.answers[index] for index in wrong[WRONG_PICTURED:]],
        learning=charts.for_page(charts.learning(headers)),
        precision_recall=charts.for_page(charts.precision_recall(best.matches)),
        **best.confusions(),
        activations=best.activations(),
        examples=best.examples(),
        **synthesis,
    )


def _synthesis(classes: list[str]) -> dict[str, Any]:
    """What the page shows of the GAN and its images."""
    gan = files.read_json(GAN / "training.json")
    labels = files.read_json(LABELS / f"{SYNTHETIC}.json")
    generated = layout.lesion_folder(layout.SYNTHETIC) if gan["lesions"] else SYNTHETIC
    return {
        "gan": gan,
        "gan_curves": charts.for_page(charts.gan_curves(gan["curve"])),
        "samples": images.read(GAN / "samples.png").pixels,
        "metrics": files.read_json(GAN / "metrics.json"),
        "yields": files.read_json(YIELDS / f"{SYNTHETIC}.json"),
        "filtered": images.read(generated / "kept_and_rejected.png").pixels,
        "nearest": images.read(generated / "nearest.png").pixels,
        "blended": images.read(SYNTHETIC / pasting.SHEET).pixels if gan["lesions"] else None,
        "labels": labelling.describe(labels["outcomes"]),
        "synthetic": labels["usable"],
        "proposals": _proposals(classes),
    }


def _data_summary(everything: Sequence[dataset.Photo]) -> dict[str, Any]:
    splits = [[p for p in everything if p.split == split and p.boxes is not None] for split in records.SPLITS]

    def counts(name: str, photos: list[dataset.Photo]) -> tuple[int, int]:
        boxes = [int((photo.boxes.names == name).sum()) for photo in photos if photo.boxes]
        return int(np.count_nonzero(boxes)), sum(boxes)

    return {
        "splits": list(records.SPLITS),
        "classes": {name: [counts(name, photos) for photos in splits] for name in dataset.class_names(everything)},
        "labelled": [len(photos) for photos in splits],
        "scenes": [len({photo.scene for photo in photos}) for photos in splits],
        "unlabelled": sum(photo.boxes is None for photo in everything),
    }


def _proposals(classes: list[str], count: int = 10, side: int = 190) -> list[np.ndarray]:
    examples = [example for example in records.read(RECORDS / "synthetic.record", classes) if example.synthetic]
    return [
        drawing.draw(
            images.resize(e.read_pixels(), side, side), e.boxes.resized((1, 1), (side, side)), classes, scores=False
        )
        for e in examples[:: max(len(examples) // count, 1)][:count]
    ]
