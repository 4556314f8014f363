"""What `import riceleaf` offers. Each function calls the task that its command calls, and imports it only then."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from riceleaf_tools.util.errors import UserError, suggest

if TYPE_CHECKING:
    from riceleaf.tasks.adaptation import Adaptation
    from riceleaf.tasks.evaluation import Report
    from riceleaf.tasks.findings import Findings
    from riceleaf.tasks.survey import Survey
    from riceleaf.tasks.training import Training
    from riceleaf_tools.data.dataset import DataOptions
    from riceleaf_tools.inference.model import Model

AnyPath = str | os.PathLike
Paths = AnyPath | Sequence[AnyPath]


class Reading(TypedDict, total=False):
    """How a folder of photos is read and split: the commands' options of the same names."""

    split: Paths | None
    resplit: bool
    aliases: AnyPath | None
    empty: str | None
    skip_bad: bool
    seed: int


def load(model: AnyPath | Model | None = None) -> Model:
    """The included rice model, or `model`: what `adapt`, `run` or `train` wrote, a checkpoint, or an export."""
    from riceleaf import loading

    return loading.load(_model(model))


def check(data: Paths, out: AnyPath | None = None, *, input_size: int = 256, **reading: Unpack[Reading]) -> Findings:
    """What is in `data`, what was repaired, and what is wrong. With `out`, check.html is written there."""
    from riceleaf.tasks import check_page, findings
    from riceleaf_tools.util import folders

    _check_positive(input_size=input_size)
    source = _source(data, reading)
    if out is not None:
        folders.check_output(Path(out), source.folders)
    found = findings.check(source, input_size)
    if out is not None:
        check_page.save(found, Path(out))
    return found


def adapt(data: Paths, out: AnyPath, *, model: AnyPath | Model | None = None, **reading: Unpack[Reading]) -> Adaptation:
    """Learn the classes of the folders in `data`, and store the model in `out`. `load` takes the result."""
    from riceleaf.tasks import adaptation

    return adaptation.adapt(_source(data, reading), Path(out), _model(model))


def train(
    data: Paths,
    out: AnyPath,
    *,
    config: AnyPath | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    start_from: AnyPath | Model | None = None,
    **reading: Unpack[Reading],
) -> Training:
    """Train a detector in `out`, or go on with the training that is there. `load` takes the result."""
    from riceleaf import loading
    from riceleaf.tasks import training

    _check_positive(minutes=minutes, steps=steps)
    start = None if start_from is None else _model(start_from) or loading.INCLUDED
    name = None if config is None else os.fspath(config)
    return training.train(_source(data, reading), Path(out), name, minutes, steps, start)


def evaluate(
    model: AnyPath | Model | None = None,
    data: Paths = (),
    *,
    on: str | None = None,
    out: AnyPath | None = None,
    **reading: Unpack[Reading],
) -> Report:
    """Score `model` on its own test photos, or on those in `data` that it has not seen."""
    from riceleaf.tasks import evaluation

    return evaluation.evaluate(_model(model), _source(data, reading, needs_folder=False), on, _optional(out))


def survey(
    folder: AnyPath,
    out: AnyPath,
    *,
    model: AnyPath | Model | None = None,
    plots: AnyPath | None = None,
    pixels_per_mm: float | None = None,
    date_order: str | None = None,
    camera_dates: bool = False,
    find_reshoots: bool = True,
) -> Survey:
    """Incidence and severity for the photos in `folder`, as `riceleaf survey` writes them to `out`."""
    from riceleaf.tasks import survey as task

    paths = (Path(folder), Path(out), _model(model), _optional(plots))
    return task.survey(*paths, pixels_per_mm, date_order, camera_dates, find_reshoots)


def _optional(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def _paths(given: Paths | None) -> list[Path]:
    return [Path(given)] if isinstance(given, AnyPath) else [Path(path) for path in given or ()]


def _model(model: AnyPath | Model | None) -> Path | None:
    """None is the included model."""
    from riceleaf import loading

    if model is None or isinstance(model, AnyPath):
        return loading.path_of(model)
    return model.path


def _source(data: Paths, reading: Reading, needs_folder: bool = True) -> DataOptions:
    from riceleaf_tools.data.dataset import DataOptions

    for name in reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"there is no option {name}.{suggest(name, Reading.__annotations__)}")
    if reading.get("empty") not in (None, "healthy", "unlabelled"):
        raise UserError(f"empty must be healthy or unlabelled, not {reading['empty']!r}")
    folders = _paths(data)
    if needs_folder and not folders:
        raise UserError("give at least one folder of photos")
    return DataOptions(
        folders,
        split=_paths(reading.get("split")),
        resplit=reading.get("resplit", False),
        aliases=_optional(reading.get("aliases")),
        empty=reading.get("empty"),
        skip_bad=reading.get("skip_bad", False),
        seed=reading.get("seed", 0),
    )


def _check_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not 0 < number < math.inf:
            raise UserError(f"{name} must be a number above 0, not {number}")
