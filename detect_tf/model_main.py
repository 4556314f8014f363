"""`python -m detect_tf.model_main`: the training job, with the Object Detection API's flags."""

import contextlib
import time
from pathlib import Path

import click

from detect_tf import checkpoint, cluster, start_quietly
from detect_tf.pipeline_config import config, settings
from detect_tf.training import resuming
from riceleaf_tools.util import ownership
from riceleaf_tools.util.errors import UserError, clean_exit
from riceleaf_tools.util.progress import say

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.option("--pipeline_config_path", required=True, help="A pipeline.config file, or a shipped config's name.")
@click.option(
    "--model_dir", required=True, type=PATH, help="For checkpoints and TensorBoard logs. Training resumes here."
)
@click.option("--num_train_steps", type=COUNT, help="Stop at this step. [default: the config's num_steps]")
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    help="Fit the whole schedule into this time. [default: no limit]",
)
@click.option(
    "--checkpoint_every_n", type=COUNT, default=1000, help="Steps between checkpoints; at most a minute passes."
)
@click.option("--checkpoint_dir", type=PATH, help="Only evaluate this folder's last checkpoint. [default: train]")
@click.option("--eval_timeout", type=float, default=0, help="With --checkpoint_dir, seconds to wait for a newer one.")
@click.option(
    "--num_workers", type=COUNT, help="Checked against TF_CONFIG, which names the workers. [default: its count]"
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="For the weights and the order of the photos.")
@click.option("--alsologtostderr", is_flag=True, expose_value=False, help="Accepted, without effect.")
def main(
    pipeline_config_path: str,
    model_dir: Path,
    num_train_steps: int | None,
    minutes: float | None,
    checkpoint_every_n: int,
    checkpoint_dir: Path | None,
    eval_timeout: float,
    num_workers: int | None,
    seed: int,
) -> None:
    """Train or evaluate the detector that a pipeline.config describes."""
    with clean_exit(), contextlib.ExitStack() as held:
        pipeline = config.load(config.locate(pipeline_config_path))
        place = cluster.place()
        if num_workers not in (None, place.count):
            raise UserError(f"--num_workers is {num_workers}, but TF_CONFIG names {place.count}")
        start_quietly()
        if checkpoint_dir:
            watch(pipeline, checkpoint_dir, model_dir, eval_timeout)
            return
        if place.index == 0:
            resuming.adopt(held.enter_context(ownership.writing(model_dir, "train")))
        from detect_tf.training.job import Job

        Job(pipeline, model_dir, seed).run(minutes=minutes, stop_at=num_train_steps, save_every=checkpoint_every_n)


def watch(pipeline: settings.Pipeline, checkpoint_dir: Path, model_dir: Path, timeout: float) -> None:
    """Evaluate the last checkpoint, and each newer one that comes within `timeout` seconds."""
    from detect_tf.modeling import detector
    from detect_tf.training import board, inputs, validation

    classes = inputs.read_classes(pipeline)
    if not (examples := validation.read(pipeline, classes)):
        raise UserError(f"{pipeline.source}: eval_input_reader gives no photos")
    path = checkpoint_dir / checkpoint.LAST
    step = None
    deadline = time.monotonic() + timeout
    while True:
        if path.exists() and checkpoint.read_header(path).step != step:
            model = detector.Detector.load(path)
            if model.header.classes != classes:
                raise UserError(f"{path}: knows {model.header.classes}, but the label map has {classes}")
            step = model.header.step
            tags = validation.tags(validation.validate(model, examples))
            board.log(model_dir / "eval", step, tags)
            click.echo("\n".join([f"Step {step}", *(f"{tag}: {value:.4f}" for tag, value in tags.items())]))
            deadline = time.monotonic() + timeout
        if time.monotonic() >= deadline:
            break
        time.sleep(1)
    if step is None:
        raise UserError(f"{path}: no such checkpoint")
    if timeout:
        say(f"No newer checkpoint came in {timeout:g} s")


if __name__ == "__main__":
    main()
