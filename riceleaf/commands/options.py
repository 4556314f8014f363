"""Arguments that several commands share."""

import functools
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click


class Amount(click.FloatRange):
    """A range that also refuses nan and inf."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


DATA = "DATA is one or more folders of photos, with boxes in any common format, or sorted into a folder for each class."
MODEL = "MODEL is the --out folder of `run` or `train`, a checkpoint, or an export."
RUN = "RUN is the --out folder of `riceleaf gan train`."
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
POSITIVE = Amount(0, min_open=True)

data = click.argument("data", nargs=-1, required=True, type=PATH)
split = click.option(
    "--split",
    type=PATH,
    multiple=True,
    help="A CSV with the columns file,split; one per DATA folder. [default: DATA's split folders, or 70/15/15]",
)
resplit = click.option("--resplit", is_flag=True, help="Pool DATA's train, val and test folders, and split anew.")
seed = click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="For everything random.")
minutes = click.option("--minutes", type=POSITIVE, help="Fit the whole schedule into this time. [default: no limit]")
steps = click.option(
    "--steps", type=COUNT, help="Fit a detector's whole schedule into this many steps. [default: the config's]"
)
model = click.option(
    "--model", required=True, type=PATH, help="The --out folder of `run` or `train`, a checkpoint, or an export."
)
any_model = click.option(
    "--model",
    type=PATH,
    help="What `adapt`, `run` or `train` wrote, a checkpoint, or an export. [default: the rice model that is included]",
)
min_score = click.option(
    "--min-score", type=Amount(0, 1), help="Leave out weaker boxes. [default: what gave the best F1 on validation]"
)
aliases = click.option(
    "--aliases", type=PATH, help="A CSV with the columns alias,class, which merges class names. [default: none]"
)
empty = click.option(
    "--empty",
    type=click.Choice(["healthy", "unlabelled"]),
    help="What a photo is that an export lists without boxes. [default: healthy if they are few, else an error]",
)
skip_bad = click.option("--skip-bad", is_flag=True, help="Go on without files that cannot be read or repaired.")
size = click.option(
    "--size", type=int, help="Side of the GAN's images in pixels, a power of two. [default: the preset's]"
)
kimg = click.option("--kimg", type=POSITIVE, help="Thousands of images that the GAN trains on. [default: the preset's]")
gan_python = click.option(
    "--gan-python",
    envvar="RICELEAF_GAN_PYTHON",
    show_envvar=True,
    help="The Python that has PyTorch. [default: this one, or the GAN environment beside it]",
)


def out(holds: str, required: bool = True) -> Callable[[Any], Any]:
    return click.option("--out", required=required, type=PATH, help=f"The folder for {holds}.")


def as_source(command: Any) -> Any:
    """Hand the command DATA and its options for reading and splitting as one `source: DataOptions`."""

    @functools.wraps(command)
    def bundled(data: tuple[Path, ...], **given: Any) -> Any:
        from riceleaf_tools.data.dataset import DataOptions

        chosen = {field.name: given.pop(field.name) for field in fields(DataOptions) if field.name in given}
        return command(source=DataOptions(data, **chosen), **given)

    return empty(bundled)


def split_data(command: Any) -> Any:
    """DATA, and the options that `splits.load` takes, as the command's `source`."""
    return data(split(resplit(aliases(skip_bad(seed(as_source(command)))))))
