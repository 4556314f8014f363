"""HTML pages that carry their own pictures, so that one file can be mailed."""

import base64
from typing import Any

import jinja2
import numpy as np

from riceleaf_tools.vision import images


def _embed(picture: bytes | np.ndarray) -> str:
    kind, data = ("png", picture) if isinstance(picture, bytes) else ("jpeg", images.jpeg(picture, 85))
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _figure(value: float | None, places: int = 3) -> str:
    return "–" if value is None else f"{value:.{places}f}"


def environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("riceleaf.reports")
    made = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, extensions=["jinja2.ext.do"]
    )
    made.filters |= {"embed": _embed, "figure": _figure}
    return made


def render(template: str, **values: Any) -> bytes:
    return environment().get_template(template).render(values).encode(errors="backslashreplace")
