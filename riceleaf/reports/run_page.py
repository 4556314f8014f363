"""The end of `riceleaf run`: choose on validation, score on test, and write the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf import checkpoint
from detect_tf.modeling.detector import Detector
from riceleaf.pipeline import plan as layout
from riceleaf.pipeline.plan import ARMS, LABELS, RECORDS, YIELDS, Plan
from riceleaf.reports import charts, pages
from riceleaf.reports.verdict import compare
from riceleaf.tasks import labelling, scoring
from riceleaf.tasks.cases import held_out_records
from riceleaf_tools.data import dataset, records
from riceleaf_tools.data.splits import SHARES
from riceleaf_tools.synthesis import pasting
from riceleaf_tools.util import files
from riceleaf_tools.vision import drawing, images

GAN, SYNTHETIC = Path(layout.GAN), Path(layout.SYNTHETIC)


def write(plan: Plan) -> None:
    trained = {name: result for name in plan.trainings if (result := files.read_json(ARMS / name / "result.json"))}
    kept = max(trained, key=lambda name: trained[name]["best"]["mAP50"])  # A tie goes to the standard arm.

    cases = held_out_records(RECORDS, checkpoint.read_header(ARMS / kept / checkpoint.BEST)).cases
    tested = {name: scoring.score(Detector.load(ARMS / name), cases) for name in trained}
    arms = {
        name: {
            "steps": r["steps"],
            "best_step": r["best"]["step"],
            "val_mAP50": r["best"]["mAP50"],
            "test": tested[name].scores,
        }
        for name, r in trained.items()
    }
    matches, scenes = {name: result.matches for name, result in tested.items()}, [case.scene for case in cases]
    comparisons = [
        compare(name, matches[f"{name}_standard"], matches.get(f"{name}_gan"), scenes) for name in plan.steps
    ]
    results = {"kept": kept, "drawn": plan.drawn, "arms": arms, "comparisons": comparisons}
    files.write(Path(checkpoint.BEST), (ARMS / kept / checkpoint.BEST).read_bytes(), durable=True)
    files.write_json(Path("results.json"), results)

    best, gan, labels = (
        tested[kept],
        files.read_json(GAN / "training.json"),
        files.read_json(LABELS / f"{SYNTHETIC}.json"),
    )
    generated = layout.lesion_folder(layout.SYNTHETIC) if gan["lesions"] else SYNTHETIC
    page = pages.render(
        "report.html",
        plan=plan,
        results=results,
        kept=best.scores,
        data=_data_summary(layout.load_photos()),
        learning=charts.learning({name: checkpoint.read_header(ARMS / name / checkpoint.LAST) for name in trained}),
        precision_recall=charts.precision_recall(best.matches),
        **best.confusions(),
        activations=best.activations(),
        examples=best.examples(),
        gan=gan,
        gan_curves=charts.gan_curves(gan["curve"]),
        samples=images.read(GAN / "samples.png").pixels,
        metrics=files.read_json(GAN / "metrics.json"),
        yields=files.read_json(YIELDS / f"{SYNTHETIC}.json"),
        filtered=images.read(generated / "kept_and_rejected.png").pixels,
        nearest=images.read(generated / "nearest.png").pixels,
        blended=images.read(SYNTHETIC / pasting.SHEET).pixels if gan["lesions"] else None,
        labels=labelling.describe(labels["outcomes"]),
        synthetic=labels["usable"],
        proposals=_proposals(best.header.classes),
    )
    files.write(Path("report.html"), page)


def _data_summary(everything: Sequence[dataset.Photo]) -> dict[str, Any]:
    parts = [[p for p in everything if p.split == split and p.boxes is not None] for split in SHARES]

    def counts(name: str, part: list[dataset.Photo]) -> tuple[int, int]:
        boxes = [int((photo.boxes.names == name).sum()) for photo in part if photo.boxes]
        return int(np.count_nonzero(boxes)), sum(boxes)

    return {
        "splits": list(SHARES),
        "classes": {name: [counts(name, part) for part in parts] for name in dataset.class_names(everything)},
        "labelled": [len(part) for part in parts],
        "scenes": [len({photo.scene for photo in part}) for part in parts],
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
