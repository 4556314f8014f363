"""What `riceleaf check` finds, as plain values and as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tabulate import tabulate

from riceleaf_tools.data import classes, duplicates, splits
from riceleaf_tools.data.dataset import Dataset, Photo
from riceleaf_tools.metrics import ap
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images, sharpness
from riceleaf_tools.vision.boxes import Boxes, area, iou

SHARPNESS_SIDE = 256  # The size at which the first paper filters.
SHARPNESS_PHOTOS = 300  # Of each class.
TINY = 8  # Pixels.
AGREEING_F1 = 0.8
LISTED = 5


def gather(data: Dataset, input_size: int) -> dict[str, Any]:
    """`data` has its groups and splits. `docs/data.md` describes the keys."""
    real = data.real
    copies, scenes = splits.members(real, "twin"), splits.members(real, "scene")
    per_class = {name: _describe(name, data.labelled, input_size) for name in data.classes}
    photo_counts = [row["photos"] for row in per_class.values()]
    return {
        "photos": len(data.photos),
        "labelled": len(data.labelled),
        "boxes": sum(row["boxes"] for row in per_class.values()),
        "distinct": len(copies),
        "scenes": len(scenes),
        "negatives": sum(not photo.boxes for photo in data.labelled),
        "synthetic": len(data.photos) - len(real),
        "model_labelled": sum(photo.proposal is not None for photo in data.labelled),
        "input_size": input_size,
        "classes": per_class,
        "imbalance": max(photo_counts, default=1) / min(photo_counts, default=1),
        "near_misses": classes.near_misses(data.classes),
        "sharpness": _sharpness([group[0] for group in copies]),
        "splits": {name: sum(photo.split == name for photo in data.labelled) for name in splits.SHARES},
        "unlabelled": [str(photo.path) for photo in data.photos if photo.boxes is None],
        "repairs": {kind: [str(path) for path in paths] for kind, paths in data.notes_by_kind().items()},
        "problems": data.problems,
        "copies": [[str(photo.path) for photo in group] for group in copies if len(group) > 1],
        "reshoots": [[str(g[0].path) for g in views] for s in scenes if len(views := splits.members(s, "twin")) > 1],
        "disagreements": sorted(filter(None, map(_disagreement, copies)), key=lambda found: found["f1"]),
        "leaks": splits.leaks(data, "twin"),
        "folder_leaks": splits.leaks(data, "scene", lambda photo: photo.folder_split),
        "scene_leaks": splits.leaks(data, "scene"),
    }


def _describe(name: str, labelled: Sequence[Photo], input_size: int) -> dict[str, Any]:
    scaled = [area(p.boxes.xyxy[p.boxes.names == name]) / (p.size[0] * p.size[1]) for p in labelled if p.boxes]
    sides = np.sqrt(np.concatenate(scaled)) * input_size
    return {
        "photos": sum(len(areas) > 0 for areas in scaled),
        "boxes": len(sides),
        "box_side": dict(
            zip(("p5", "median", "p95"), np.percentile(sides, [5, 50, 95]).round(1).tolist(), strict=True)
        ),
        "tiny_share": float((sides < TINY).mean()),
    }


def _sharpness(distinct: Sequence[Photo]) -> dict[str, dict[str, float]]:
    def measure(photo: Photo) -> float:
        return sharpness.variance(
            images.resize(images.read(photo.path, 2 * SHARPNESS_SIDE).pixels, *[SHARPNESS_SIDE] * 2)
        )

    found = {}
    for group in splits.members(distinct, "image_class"):
        values = np.array(
            list(in_threads("Measuring sharpness", measure, group[:: -(-len(group) // SHARPNESS_PHOTOS)]))
        )
        blurry = float((values <= sharpness.PAPER_THRESHOLD).mean())
        found[group[0].image_class or "no class"] = {"median": float(np.median(values)), "share_at_most_100": blurry}
    return found


def _disagreement(copies: Sequence[Photo]) -> dict[str, Any] | None:
    """The copy whose labels differ most from the first's, as F1 at IoU 0.5 once both are turned the same way."""
    labelled = [(photo, photo.boxes.resized(photo.size, (1, 1))) for photo in copies if photo.boxes is not None]
    scores = []
    for photo, boxes in labelled[1:]:
        first, first_boxes = labelled[0]
        turned = boxes.oriented(int(duplicates.correlations(photo.thumbnail, first.thumbnail).argmax()), 1, 1)
        scores.append({"files": [str(first.path), str(photo.path)], "f1": _f1(first_boxes, turned)})
    return min((score for score in scores if score["f1"] < AGREEING_F1), key=lambda s: s["f1"], default=None)  # type: ignore


def _f1(a: Boxes, b: Boxes) -> float:
    taken = ap.greedy(iou(a.xyxy, b.xyxy) * (a.names[:, None] == b.names), ap.IOUS[:1])
    return float(2 * (taken >= 0).sum() / (len(a) + len(b))) if len(a) + len(b) else 1.0


def summary(found: dict[str, Any]) -> list[str]:
    extras = {kind: found[kind] for kind in ("negatives", "synthetic", "model_labelled") if found[kind]}
    return [
        f"{found['photos']} photos, of which {found['labelled']} are labelled, with {found['boxes']} boxes."
        + "".join(f" {kind.replace('_', '-').capitalize()}: {count}." for kind, count in extras.items()),
        f"Without copies they are {found['distinct']} distinct photos of {found['scenes']} scenes.",
        f"Split: {', '.join(f'{count} {name}' for name, count in found['splits'].items())}."
        f" The largest class has {found['imbalance']:.1f} times the photos of the smallest.",
    ]


def lists(found: dict[str, Any]) -> dict[str, list[str]]:
    """Everything that deserves a look, under a heading each."""
    headed = {
        "Bad files": found["problems"],
        "Copies in two splits": found["leaks"],
        "Scenes in two splits": [line for line in found["scene_leaks"] if line not in found["leaks"]],
        "Copies or scenes in two of the folders named like splits": found["folder_leaks"],
        "Class names that may be one class (merge them with --aliases)": [
            " and ".join(p) for p in found["near_misses"]
        ],
        **{kind[0].upper() + kind[1:]: paths for kind, paths in found["repairs"].items()},
        "Unlabelled photos (they serve the GAN only)": found["unlabelled"],
        "Copies whose labels disagree": [
            f"F1 {d['f1']:.2f}: {' and '.join(d['files'])}" for d in found["disagreements"]
        ],
    }
    return {heading: lines for heading, lines in headed.items() if lines}


def class_table(found: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    headings = [
        "class",
        "photos",
        "boxes",
        f"box side at {found['input_size']} px (5%, median, 95%)",
        f"under {TINY} px",
    ]
    rows = []
    for name in dict.fromkeys([*found["classes"], *found["sharpness"]]):
        cells = [name, *[""] * 4]
        if row := found["classes"].get(name):
            sides = ", ".join(f"{side:.0f}" for side in row["box_side"].values())
            cells = [name, row["photos"], row["boxes"], sides, f"{row['tiny_share']:.0%}"]
        sharp = found["sharpness"].get(name)
        rows.append(cells + ([f"{sharp['median']:.0f}", f"{sharp['share_at_most_100']:.0%}"] if sharp else ["", ""]))
    return [*headings, "sharpness", "100 or less"], rows


def as_text(found: dict[str, Any]) -> str:
    headings, rows = class_table(found)
    parts = ["\n".join(summary(found)), tabulate(rows, headings, disable_numparse=True)]
    for heading, lines in lists(found).items():
        more = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
        parts.append("\n  ".join([f"{heading}: {len(lines)}", *lines[:LISTED], *more]))
    return "\n\n".join(parts)
