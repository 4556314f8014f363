"""What the page needs from either of its back ends."""

from pathlib import Path
from typing import Any

from riceleaf_tools.data import diseases
from riceleaf_tools.inference.model import Model
from riceleaf_tools.vision import drawing

STATIC = Path(__file__).with_name("static")
PREVIEW_SIDE = 1280
# The classes that text.js describes.
DESCRIBED = (
    "bacterial_blight", "bacterial_streak", "blast", "brown_spot", "false_smut", "healthy", "hispa", "leaf_scald",
    "narrow_brown_spot", "neck_blast", "panicle_blight", "sheath_blight", "tungro",
)  # fmt: skip


def describe(model: Model) -> dict[str, Any]:
    """`known_as` leads a user's own name for a class, such as LeafBlast, to the page's notes on it."""
    colours = {name: f"#{bytes(drawing.colour(index)).hex()}" for index, name in enumerate(model.classes)}
    known_as = diseases.matching(model.classes, DESCRIBED)
    return {"classes": model.classes, "colours": colours, "min_score": model.min_score, "known_as": known_as}
