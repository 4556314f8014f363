"""The `riceleaf` command."""

import sys

import click

from riceleaf.commands import data, deploy, detect, evaluate, gan, learning, models, pipeline, survey
from riceleaf_tools.util import frameworks
from riceleaf_tools.util.errors import clean_exit

COMMANDS = [
    *(pipeline.demo, pipeline.run, pipeline.study),
    *(data.fetch, data.annotate, data.check, data.convert, data.records, data.filter_, data.blend),
    *(gan.gan, learning.adapt, learning.label, models.train, evaluate.evaluate),
    *(detect.detect, survey.survey, deploy.serve, deploy.export),
]


@click.group(commands=COMMANDS, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="riceleaf")
def cli() -> None:
    """Diagnose diseases in photos of leaves, and train models of your own.

    Start with `riceleaf detect PHOTO`. To teach it your own classes: `riceleaf adapt FOLDERS --out my_model`. To train
    a detector, and find out whether a GAN helps: `riceleaf run PHOTOS --out results --minutes 45`.
    """


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    frameworks.leave_out_options()
    with clean_exit():
        cli(prog_name="riceleaf")
