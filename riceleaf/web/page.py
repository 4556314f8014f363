"""What the page needs from either of its back ends."""

from pathlib import Path
from typing import Any

from riceleaf_tools.inference.model import Model
from riceleaf_tools.vision import drawing

STATIC = Path(__file__).with_name("static")
PREVIEW_SIDE = 1280


def describe(model: Model) -> dict[str, Any]:
    colours = {name: f"#{bytes(drawing.colour(index)).hex()}" for index, name in enumerate(model.classes)}
    return {"classes": model.classes, "colours": colours, "min_score": model.min_score}
