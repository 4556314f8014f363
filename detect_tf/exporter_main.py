"""`python -m detect_tf.exporter_main`: a deployable model, with the Object Detection API's flags."""

from pathlib import Path
from typing import Any

import click

from detect_tf import start_quietly
from riceleaf_tools.util.errors import UserError, clean_exit, require

KINDS = {"savedmodel": "saved_model", "onnx": "model.onnx", "litert": "model.tflite"}
PATH = click.Path(path_type=Path)
half = click.option("--half", is_flag=True, help="Store an ONNX or a LiteRT model's weights in 16 bits: half the size.")


def export(
    model: Path, kind: str, out: Path, half: bool = False, pipeline: Path | None = None, override: str = ""
) -> Path:
    """Returns what was written, which gets the name in `KINDS` if `out` is a folder for a file."""
    from detect_tf import checkpoint
    from detect_tf.pipeline_config import config
    from riceleaf_tools.inference.model_card import SAVED_CARD
    from riceleaf_tools.util import folders

    source = checkpoint.locate(model)
    header = checkpoint.read_header(source)
    if kind == "savedmodel":
        if half:
            raise UserError("--half goes with onnx or litert")
        if out.exists() and not (out / SAVED_CARD).is_file() and (out.is_file() or any(out.iterdir())):
            raise UserError(f"{out}: exists, and is not a SavedModel of riceleaf's. Choose a new folder")
    elif out.is_dir() or not out.suffix:
        out /= KINDS[kind]
    elif out.suffix.lower() != (suffix := Path(KINDS[kind]).suffix):
        raise UserError(f"{out}: the name must end in {suffix}, by which riceleaf and other programs know the format")
    folders.check_writable(out)
    if kind == "onnx":
        require("tf2onnx", "det")
    if pipeline or override:
        text = config.load(config.locate(str(pipeline))).text if pipeline else header.config
        header.config = config.for_export(header.config, text, override, pipeline or source)
    start_quietly()
    from detect_tf.engines import exports
    from detect_tf.modeling.detector import Detector

    exports.write(Detector.load(source, header), kind, out.absolute(), half)
    return out


@click.command(context_settings={"show_default": True})
@click.option("--trained_checkpoint_dir", required=True, type=PATH, help="A training folder, or a checkpoint.")
@click.option("--output_directory", required=True, type=PATH, help="For saved_model/, model.onnx or model.tflite.")
@click.option("--pipeline_config_path", type=PATH, help="For its post-processing. [default: the checkpoint's]")
@click.option("--config_override", default="", help="Config text that is merged over it. [default: none]")
@click.option("--input_type", type=click.Choice(["image_tensor"]), default="image_tensor", help="uint8 [1, H, W, 3].")
@click.option("--to", "kind", type=click.Choice(list(KINDS)), default="savedmodel", help="The format.")
@half
def main(trained_checkpoint_dir: Path, output_directory: Path, kind: str, half: bool, **flags: Any) -> None:
    """Export a trained detector."""
    with clean_exit():
        out, pipeline = output_directory / KINDS[kind], flags["pipeline_config_path"]
        click.echo(f"Wrote {export(trained_checkpoint_dir, kind, out, half, pipeline, flags['config_override'])}")


if __name__ == "__main__":
    main()
