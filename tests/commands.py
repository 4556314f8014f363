"""A small call of each command that writes, and what it leaves."""

import json
import shutil

from helpers import STORED, contents

from detect_tf import checkpoint, models

MODEL, GAN = STORED / "detector_1/ssd_demo", STORED / "gan_1/demo"
DETECTOR = ["--config", MODEL / "template.config", "--steps", 40]
BOTH = [*DETECTOR, "--preset", "demo", "--size", 8, "--kimg", 0.3, "--count", 6]
CALLS = {
    "check": ["check", "DATA"],
    "records": ["records", "DATA"],
    "convert": ["convert", "DATA", "--to", "voc"],
    "filter": ["filter", "DATA", "--threshold", 1],
    "blend": ["blend", "DATA", "--count", 40],
    "detect": ["detect", "DATA", "--model", STORED / "export_1/model.onnx", "--voc", "--min-score", 0.02],
    "survey": ["survey", "PLOT"],
    "adapt": ["adapt", "DATA", "--model", STORED / "colours.onnx"],
    "label": ["label", "OUT", "--model", models.SHIPPED, "--min-score", 0.02],
    "evaluate": ["evaluate", MODEL, "DATA"],
    "savedmodel": ["export", MODEL, "--to", "savedmodel"],
    "onnx": ["export", MODEL, "--to", "onnx"],
    "litert": ["export", MODEL, "--to", "litert"],
    "train": ["train", "DATA", *DETECTOR],
    "gan train": ["gan", "train", "DATA", "--preset", "demo", "--size", 8, "--kimg", 1],
    "gan generate": ["gan", "generate", GAN, "--count", 300, "--threshold", 0, "--keep-copies"],
    "run": ["run", "DATA", *BOTH],
    "study": ["study", "DATA", *DETECTOR, "--preset", "demo", "--folds", 2, "--seeds", 1, "--arm", "standard"],
}
QUICK = ["check", "records", "convert", "filter", "blend", "detect", "survey", "adapt", "label"]  # No framework.
TRAININGS = ["run", "study", "train", "gan train"]


def call(name, data, out):
    arguments = [{"DATA": data, "PLOT": data / "blast", "OUT": out}.get(word, word) for word in CALLS[name]]
    return arguments if name == "label" else [*arguments, "--out", out]


def prepare(name, data, out):
    """`label` writes among the photos that it is given."""
    if name == "label":
        shutil.copytree(data, out, ignore=shutil.ignore_patterns("*.xml"))


def outcome(name, out):
    """All of the result that does not depend on the clock."""
    if name in ("savedmodel", "onnx", "litert"):
        return models.load(next(out.glob("model.*"), out)).header
    # What an earlier run wrote may be kept beside the result.
    found = {path: digest for path, digest in contents(out).items() if path.parts[0] != "earlier"}
    if name not in TRAININGS:
        return found
    lasting = {
        path: digest for path, digest in found.items() if path.name in ("split.csv", "train.record", "samples.png")
    }
    for path in sorted(out.rglob(checkpoint.LAST)):
        if "_gan" not in path.parent.name:  # Its images' labels come from a checkpoint that the clock helps to choose.
            arrays = checkpoint.read_arrays(path)
            lasting[path.relative_to(out)] = checkpoint.read_header(path).step, arrays["head_classes/kernel"].tobytes()
    if name in ("run", "study"):
        lasting["results"] = list(json.loads((out / "results.json").read_text())), (out / "report.html").exists()
    return lasting
