"""Small inputs that tests make for themselves."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from riceleaf_tools.formats import voc
from riceleaf_tools.util import files
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
CASES = ROOT / "tests/data/cases"
STORED = ROOT / "tests/stored"
needs_shared = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the real photos are not here")


def texture(seed, width=160, height=120):
    """A picture like no other, with detail at several scales."""
    rng = np.random.default_rng(seed)
    layers = [rng.normal(0, 30, (cells, cells, 3)) + rng.normal(0, 25, (cells, cells, 1)) for cells in (5, 14, 36)]
    total = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (128 + 0.7 * total).clip(0, 255).astype(np.uint8)


def save(path, pixels, boxes=None):
    """`boxes` holds (class, xmin, ymin, xmax, ymax). None leaves the photo unlabelled."""
    files.write(path, images.png(pixels) if path.suffix == ".png" else images.jpeg(np.ascontiguousarray(pixels)))
    if boxes is not None:
        files.write(path.with_suffix(".xml"), voc.dumps(path, images.size_of(pixels), as_boxes(boxes)))
    return path


def xml(corners=(20, 10, 60, 40), size=(160, 120), name="blast"):
    edges = "".join(f"<{t}>{v}</{t}>" for t, v in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True))
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name><bndbox>{edges}</bndbox></object></annotation>"
    )


def put(folder, contents):
    """None stands for a photo."""
    for index, (name, content) in enumerate(contents.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            save(folder / name, texture(index))
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def as_boxes(rows, scores=None):
    return Boxes.of([row[1:] for row in rows], [row[0] for row in rows], scores)


def as_rows(boxes):
    return [[name, *xyxy] for name, xyxy in zip(boxes.names, boxes.xyxy.round(2).tolist(), strict=True)]


def labelled_folder(folder, count, first=0):
    for index in range(first, first + count):
        name = ("blast", "tungro")[index % 2]
        save(folder / name / f"{index}.jpg", texture(index), [(name, 20, 10, 60, 40)])
    return folder


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """The digest of each file but the hidden ones."""
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    return {path: files.digest_file(folder / path) for path in paths if not any(p.startswith(".") for p in path.parts)}


def versions(kind, latest):
    """The folder of samples for each version of a stored format."""
    return [pytest.param(STORED / f"{kind}_{number}", id=f"format {number}") for number in range(1, latest + 1)]


def command_line(*arguments, module="riceleaf"):
    return [sys.executable, "-m", module, *map(str, arguments)]


def riceleaf(*arguments, fails=False, module="riceleaf", inside=(), **options):
    """Run the command as a user does. A failure must be a message, never a traceback."""
    command = [*inside, *command_line(*arguments, module=module)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=500, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    return result


def edited(name, **fields):
    """The text of a shipped config with some fields set to other values."""
    text = (ROOT / f"detect_tf/configs/{name}.config").read_text()
    for field, value in fields.items():
        text, count = re.subn(rf"\b{field}: (\[.*?\]|\S+)", f"{field}: {value}", text)
        assert count, field
    return text
