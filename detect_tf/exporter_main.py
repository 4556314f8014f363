"""`python -m detect_tf.exporter_main`: a deployable model, with the Object Detection API's flags."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from detect_tf import start_quietly
from riceleaf_tools.util.errors import UserError, clean_exit, require

if TYPE_CHECKING:
    from riceleaf_tools.util.ownership import Output

KINDS = {"savedmodel": "saved_model", "onnx": "model.onnx", "litert": "model.tflite"}
PATH = click.Path(path_type=Path)
half = click.option("--half", is_flag=True, help="Store an ONNX or a LiteRT model's weights in 16 bits: half the size.")


def export(
    model: Path,
    kind: str,
    out: Path,
    half: bool = False,
    pipeline: Path | None = None,
    override: str = "",
    int8: bool = False,
) -> Path:
    """Returns what was written, which gets the name in `KINDS` if `out` is a folder for a file."""
    from detect_tf import checkpoint, eight_bit
    from detect_tf.pipeline_config import config
    from riceleaf_tools.inference import adapted
    from riceleaf_tools.util import folders, ownership

    if adapted.is_adapted(model):
        raise UserError(f"{model}: an adapted model needs no export: copy its folder, or make a site with --to web")
    source = checkpoint.locate(model)
    header = checkpoint.read_header(source)
    _check_precision(kind, half, int8)
    out = _folder(out) if kind == "savedmodel" else _file(out, kind)
    folders.check_writable(out)
    if kind == "onnx":
        require("tf2onnx", "det")
    photos = eight_bit.Photos.of(source, header) if int8 else None
    if pipeline or override:
        text = config.load(config.locate(str(pipeline))).text if pipeline else header.config
        header.config = config.for_export(header.config, text, override, pipeline or source)
    with ownership.guarding(out if kind == "savedmodel" else out.parent, "export") as output:
        _claim(output, out)
        start_quietly()
        from detect_tf.engines import exports
        from detect_tf.modeling.detector import Detector

        detector = Detector.load(source, header)
        if photos is None:
            exports.write(detector, kind, out.absolute(), half)
        else:
            eight_bit.write(lambda path: exports.write(detector, kind, path, half), photos, out)
    return out


def _check_precision(kind: str, half: bool, int8: bool) -> None:
    if half and int8:
        raise UserError("choose either --half or --int8")
    if half and kind == "savedmodel":
        raise UserError("--half goes with onnx or litert")
    if int8 and kind != "onnx":
        raise UserError("--int8 goes with onnx")


def _folder(out: Path) -> Path:
    from riceleaf_tools.inference.model_card import SAVED_CARD

    if out.exists() and not (out / SAVED_CARD).is_file() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out}: exists, and is not a SavedModel of riceleaf's. Choose a new folder")
    return out


def _file(out: Path, kind: str) -> Path:
    if out.is_dir() or not out.suffix:
        return out / KINDS[kind]
    if out.suffix.lower() != (suffix := Path(KINDS[kind]).suffix):
        raise UserError(f"{out}: the name must end in {suffix}, by which riceleaf and other programs know the format")
    return out


def _claim(output: "Output", out: Path) -> None:
    """An earlier export is known by its card too, and may be replaced unless somebody has changed it since."""
    from riceleaf_tools.inference import exported

    if out.is_dir():
        patterns = ("*.pb", "variables/variables.*", "assets.extra/riceleaf.json", "assets.extra/label_map.pbtxt")
        earlier = [path for pattern in patterns for path in out.glob(pattern)]
    else:
        earlier = [out] if exported.has_card(out) else []
    output.adopt(*(path for path in earlier if not output.is_changed(path)))
    output.check(*(earlier if out.is_dir() else [out]))


@click.command(context_settings={"show_default": True})
@click.option("--trained_checkpoint_dir", required=True, type=PATH, help="A training folder, or a checkpoint.")
@click.option("--output_directory", required=True, type=PATH, help="For saved_model/, model.onnx or model.tflite.")
@click.option("--pipeline_config_path", type=PATH, help="For its post-processing. [default: the checkpoint's]")
@click.option("--config_override", default="", help="Config text that is merged over it. [default: none]")
@click.option("--input_type", type=click.Choice(["image_tensor"]), default="image_tensor", help="uint8 [1, H, W, 3].")
@click.option("--to", "kind", type=click.Choice(list(KINDS)), default="savedmodel", help="The format.")
@half
def main(
    trained_checkpoint_dir: Path,
    output_directory: Path,
    pipeline_config_path: Path | None,
    config_override: str,
    input_type: str,
    kind: str,
    half: bool,
) -> None:
    """Export a trained detector."""
    with clean_exit():
        out = output_directory / KINDS[kind]
        click.echo(f"Wrote {export(trained_checkpoint_dir, kind, out, half, pipeline_config_path, config_override)}")


if __name__ == "__main__":
    main()
