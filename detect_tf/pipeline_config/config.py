"""Reading and rewriting `pipeline.config`. Whatever is not supported is refused, with its line."""

import dataclasses
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from detect_tf.pipeline_config import fitting, schema, settings, translate
from detect_tf.pipeline_config.translate import Refused
from riceleaf_tools.util import files, protos
from riceleaf_tools.util.errors import UserError, suggest
from riceleaf_tools.vision.boxes import Boxes

SHIPPED = Path(__file__).parent / "configs"
SIGNED = {"mean", "class_prediction_bias_init", "height_offset", "width_offset"}
POSITIVE = re.compile(
    r"(num_classes|height|width|.*batch_size|.*kernel_size|.*_scale|scale_m..|scales|aspect_ratios|base_sizes|num_layers"
    r"|.*crop_size|.*pool_stride|.*max_proposals|.*_candidates|dense_units|max_.*detections.*|decay_steps|delta"
    r"|depth_multiplier|.*_layer_depth|.*predictor_depth|m.._aspect_ratio|m.._area|learning_rate_base"
    r"|anchors_per_shape|size_range|shapes_per_map|scales_per_octave)"
)
SHARE = re.compile(
    r".*(probability|_fraction|_threshold|_iou|_share|_thresh|_covered|_coef|_area)|alpha|decay|moving_average_decay|m.._weight"
)


def locate(name: str) -> Path:
    """A config file, or the shipped config of that name."""
    shipped = sorted(path.stem for path in SHIPPED.glob("*.config"))
    if Path(name).is_file():
        return Path(name)
    if name.removesuffix(".config") in shipped:
        return SHIPPED / f"{name.removesuffix('.config')}.config"
    raise UserError(f"{name}: no such file, nor a shipped config ({', '.join(shipped)}).{suggest(name, shipped)}")


def load(path: Path) -> settings.Pipeline:
    return parse(files.read_text(path), str(path))


def parse(text: str, source: str) -> settings.Pipeline:
    config = protos.parse(text, schema.Config(), source)
    try:
        _check_values(config)
        return translate.pipeline(config, text, source)
    except Refused as refused:
        name, cause, *value = refused.args
        raise UserError(f"{source}{_line(text, name, *value)}: {name} {cause}") from None


def _line(text: str, name: str, value: Any = None) -> str:
    """Where the field `name` is set, preferably to `value`."""
    lines = [(n, line.partition("#")[0]) for n, line in enumerate(text.splitlines(), 1)]
    exact = [n for n, line in lines if re.search(rf"\b{name}\s*:\s*['\"]?{re.escape(str(value))}", line, re.I)]
    found = exact or [n for n, line in lines if re.search(rf"\b{name}\s*[:{{]", line)]
    return f", line {found[0]}" if found else ""


def for_records(
    template: Path,
    classes: int,
    folder: Path,
    train: Sequence[str] = ("train.record",),
    weights: Sequence[float] = (),
    augment: bool = True,
    finish: float = 0.0,
) -> str:
    """The text of `template`, pointed at the records in `folder`.

    Without `weights`, the photos of `train` are pooled. `finish` is a last share of the schedule for the first alone.
    """
    config = protos.parse(load(template).text, schema.Config(), template)
    protos.chosen(config.model)[1].num_classes = classes
    del config.eval_input_reader[:]
    for reader, names in ((config.train_input_reader, train), (config.eval_input_reader.add(), ["val.record"])):
        reader.label_map_path = (folder / "label_map.pbtxt").as_posix()
        reader.tf_record_input_reader.input_path[:] = [(folder / name).as_posix() for name in names]
    config.train_input_reader.sample_from_datasets_weights[:] = weights
    if not augment:
        config.train_config.ClearField("data_augmentation_options")
    if finish:
        config.train_config.first_input_only_from_share = 1 - finish
    return str(text_format.MessageToString(config, as_utf8=True))


def same_training(one: str, other: str) -> bool:
    first, second = (protos.parse(text, schema.Config(), "a config") for text in (one, other))
    return bool(first.train_config == second.train_config)


def for_export(trained: str, given: str, override: str, source: Path) -> str:
    """The config of a checkpoint, with the post-processing of `given`, and `override` merged over that."""
    config, other = (protos.parse(text, schema.Config(), source) for text in (trained, given))
    (kind, ours), (other_kind, theirs) = protos.chosen(config.model), protos.chosen(other.model)
    if kind != other_kind:
        raise UserError(f"{source}: is for {other_kind}, but the checkpoint is of {kind}")
    field = "post_processing" if kind == "ssd" else "second_stage_post_processing"
    getattr(ours, field).CopyFrom(getattr(theirs, field))
    config.MergeFrom(protos.parse(override, schema.Config(), Path("--config_override")))
    return str(text_format.MessageToString(config, as_utf8=True))


def adapted(path: Path, width: float | None = None, backbone: str | None = None) -> str:
    """A config's text, in which any file of starting weights is found from every working folder.

    `width` scales the backbone and the dense layers. `backbone` puts in that trunk, with any ImageNet weights.
    """
    config = protos.parse(load(path).text, schema.Config(), path)
    kind, model = protos.chosen(config.model)
    extractor = model.feature_extractor
    if backbone:
        if backbone not in settings.TRUNKS:
            known = ", ".join(settings.TRUNKS)
            raise UserError(f"{backbone}: the backbones are {known}.{suggest(backbone, settings.TRUNKS)}")
        extractor.type = f"{kind}_{backbone}{'_fpn' * ('_fpn' in extractor.type)}_keras"
        extractor.pretrained_weights = settings.TIMM_TRUNKS.get(backbone, "")
        extractor.frozen_stride *= bool(extractor.pretrained_weights)
    if width and width != 1:
        if extractor.pretrained_weights:
            raise UserError(f"{path}: has pretrained weights, which fit only its full width. Leave out --width")
        extractor.depth_multiplier *= width
        if kind == "faster_rcnn":
            head = model.second_stage_box_predictor.mask_rcnn_box_predictor
            head.dense_units = math.ceil(head.dense_units * width)
    for message, field in ((extractor, "pretrained_weights"), (config.train_config, "fine_tune_checkpoint")):
        if (name := getattr(message, field)) and Path(name).exists():
            setattr(message, field, Path(name).resolve().as_posix())
    return parse(text_format.MessageToString(config, as_utf8=True), str(path)).text


def with_fitted_anchors(pipeline: settings.Pipeline, boxes: Boxes) -> settings.Pipeline:
    """Replace a `fitted_anchor_generator` by anchors for these boxes, which are in the network's pixels."""
    if pipeline.model.anchors:
        return pipeline
    config = protos.parse(pipeline.text, schema.Config(), pipeline.source)
    (kind, model), strides = protos.chosen(config.model), pipeline.model.backbone.strides
    generator = model.anchor_generator if kind == "ssd" else model.first_stage_anchor_generator
    if kind == "ssd":
        fpn = model.feature_extractor.fpn
        fpn.min_level = fitting.finest_level(boxes, fpn.min_level, fpn.max_level)
        strides = tuple(stride for stride in strides if stride >= 2**fpn.min_level)
    for shapes in fitting.shapes(boxes, strides, generator.fitted_anchor_generator.shapes_per_map):
        sizes, ratios = np.sqrt(shapes.prod(1)).round(1), (shapes[:, 0] / shapes[:, 1]).round(2)
        generator.flexible_grid_anchor_generator.anchor_grid.add(
            base_sizes=sizes.clip(1), aspect_ratios=ratios.clip(0.01)
        )
    text = text_format.MessageToString(config, as_utf8=True)
    return dataclasses.replace(pipeline, text=text, model=parse(text, pipeline.source).model)


def _check_values(message: Any) -> None:
    for field, content in message.ListFields():
        name = field.name
        for value in content if field.is_repeated else [content]:
            if field.message_type:
                _check_values(value)
            elif name in schema.FIXED and value != schema.FIXED[name]:
                raise Refused(name, f"is supported only as {str(schema.FIXED[name]).lower() or 'empty'}", value)
            elif name == "metrics_set" and value != "coco_detection_metrics":
                raise Refused(name, "is supported only as coco_detection_metrics", value)
            elif isinstance(value, str):
                continue
            elif not math.isfinite(value) or (value < 0 and name not in SIGNED):
                raise Refused(name, f"cannot be {value:g}", f"{value:g}")
            elif (value == 0 and POSITIVE.fullmatch(name)) or (value > 1 and SHARE.fullmatch(name)):
                raise Refused(name, "must be above 0" if value == 0 else "must be at most 1", f"{value:g}")
    for low in (field.name for field in message.DESCRIPTOR.fields if "min" in field.name.split("_")):
        if 0 < getattr(message, high := low.replace("min", "max"), 0) < getattr(message, low):
            raise Refused(low, f"is above {high}", f"{getattr(message, low):g}")
