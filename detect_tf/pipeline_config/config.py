"""Reading and rewriting `pipeline.config`. Whatever is not supported is refused, with its line."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from detect_tf.pipeline_config import fitting, schema, settings, translate
from detect_tf.pipeline_config.translate import backbones
from detect_tf.pipeline_config.translate.checks import Refused
from riceleaf_tools.util import files, protos
from riceleaf_tools.util.errors import UserError, suggest
from riceleaf_tools.vision.boxes import Boxes

SHIPPED = Path(__file__).parent.parent / "configs"
EXTRACTOR_TYPE = re.compile(r"""^[^#\n]*\btype\s*:\s*['"]((ssd|faster_rcnn)_[^'"]*)""", re.MULTILINE)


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
    with _refusals(text, source):
        # First, since the fields that only an unsupported network has would hide the cause.
        if found := EXTRACTOR_TYPE.search(text):
            backbones.trunk(found[1], found[2])
        return translate.pipeline(protos.parse(text, schema.Config(), source), text, source)


@contextmanager
def _refusals(text: str, source: str) -> Iterator[None]:
    try:
        yield
    except Refused as refused:
        name, cause, *value = refused.args
        raise UserError(f"{source}{_line(text, name, *value)}: {name} {cause}") from None


def rewritten(pipeline: settings.Pipeline, config: Any) -> settings.Pipeline:
    """`config` is a changed copy of the pipeline's message."""
    text = schema.as_text(config)
    with _refusals(text, pipeline.source):
        return translate.pipeline(config, text, pipeline.source)


def _line(text: str, name: str, value: Any = None) -> str:
    """Where the field `name` is set, preferably to `value`."""
    lines = [(n, line.partition("#")[0]) for n, line in enumerate(text.splitlines(), 1)]
    exact = [n for n, line in lines if re.search(rf"\b{name}\s*:\s*['\"]?{re.escape(str(value))}", line, re.I)]
    found = exact or [n for n, line in lines if re.search(rf"\b{name}\s*[:{{]", line)]
    return f", line {found[0]}" if found else ""


def with_records(
    pipeline: settings.Pipeline,
    classes: int,
    folder: Path,
    train: Sequence[str] = ("train.record",),
    weights: Sequence[float] = (),
) -> settings.Pipeline:
    """Pointed at the records in `folder`. Without `weights`, the photos of `train` are pooled."""
    config = deepcopy(pipeline.message)
    protos.chosen(config.model)[1].num_classes = classes
    del config.eval_input_reader[:]
    for reader, names in ((config.train_input_reader, train), (config.eval_input_reader.add(), ["val.record"])):
        reader.label_map_path = (folder / "label_map.pbtxt").as_posix()
        reader.tf_record_input_reader.input_path[:] = [(folder / name).as_posix() for name in names]
    config.train_input_reader.sample_from_datasets_weights[:] = weights
    return rewritten(pipeline, config)


def with_start(pipeline: settings.Pipeline, checkpoint: Path) -> settings.Pipeline:
    config = deepcopy(pipeline.message)
    config.train_config.fine_tune_checkpoint = checkpoint.resolve().as_posix()
    return rewritten(pipeline, config)


def for_records(
    template: Path,
    classes: int,
    folder: Path,
    train: Sequence[str] = ("train.record",),
    weights: Sequence[float] = (),
    augment: bool = True,
    finish: float = 0.0,
) -> str:
    """The text of `template`, `with_records`. In the last `finish` of the schedule only the first is drawn from."""
    config = with_records(load(template), classes, folder, train, weights).message
    if not augment:
        config.train_config.ClearField("data_augmentation_options")
    if finish:
        config.train_config.first_input_only_from_share = 1 - finish
    return schema.as_text(config)


def for_export(trained: str, given: str, override: str, source: Path) -> str:
    """The config of a checkpoint, with the post-processing of `given`, and `override` merged over that."""
    config = protos.parse(trained, schema.Config(), source)
    kind, ours = protos.chosen(config.model)
    other_kind, theirs = protos.chosen(protos.parse(given, schema.Config(), source).model)
    if kind != other_kind:
        raise UserError(f"{source}: is for {other_kind}, but the checkpoint is of {kind}")
    field = "post_processing" if kind == "ssd" else "second_stage_post_processing"
    getattr(ours, field).CopyFrom(getattr(theirs, field))
    config.MergeFrom(protos.parse(override, schema.Config(), Path("--config_override")))
    return schema.as_text(config)


def adapted(path: Path, width: float | None = None, backbone: str | None = None) -> str:
    """A config's text, in which any file of starting weights is found from every working folder.

    `width` scales the backbone and the dense layers. `backbone` puts in that trunk, with any ImageNet weights.
    """
    pipeline = load(path)
    config = deepcopy(pipeline.message)
    kind, model = protos.chosen(config.model)
    extractor = model.feature_extractor
    if backbone:
        _swap_trunk(extractor, kind, backbone)
    if width and width != 1:
        if extractor.pretrained_weights:
            raise UserError(f"{path}: has pretrained weights, which fit only its full width. Leave out --width")
        extractor.depth_multiplier *= width
        if isinstance(pipeline.model, settings.FasterRcnn):
            head = model.second_stage_box_predictor.mask_rcnn_box_predictor
            head.dense_units = math.ceil(pipeline.model.head_units * width)
    for message, field in ((extractor, "pretrained_weights"), (config.train_config, "fine_tune_checkpoint")):
        name = getattr(message, field)
        if name and Path(name).exists():
            setattr(message, field, Path(name).resolve().as_posix())
    return rewritten(pipeline, config).text


def _swap_trunk(extractor: Any, detector: str | None, trunk: str) -> None:
    if trunk not in settings.TRUNKS:
        raise UserError(f"{trunk}: the backbones are {', '.join(settings.TRUNKS)}.{suggest(trunk, settings.TRUNKS)}")
    pyramid = "_fpn" if "_fpn" in extractor.type else ""
    extractor.type = f"{detector}_{trunk}{pyramid}_keras"
    extractor.pretrained_weights = settings.TIMM_TRUNKS.get(trunk, "")
    if not extractor.pretrained_weights:
        extractor.frozen_stride = 0


def with_fitted_anchors(pipeline: settings.Pipeline, boxes: Boxes) -> settings.Pipeline:
    """Replace a `fitted_anchor_generator` by anchors for these boxes, which are in the network's pixels."""
    if pipeline.model.anchors:
        return pipeline
    config = deepcopy(pipeline.message)
    kind, model = protos.chosen(config.model)
    strides = pipeline.model.backbone.strides
    generator = _anchor_generator(config)
    if kind == "ssd":
        fpn = model.feature_extractor.fpn
        fpn.min_level = fitting.finest_level(boxes, fpn.min_level, fpn.max_level)
        strides = tuple(stride for stride in strides if stride >= 2**fpn.min_level)
    for shapes in fitting.shapes(boxes, strides, generator.fitted_anchor_generator.shapes_per_map):
        sizes = np.sqrt(shapes.prod(1)).round(1).clip(1)
        ratios = (shapes[:, 0] / shapes[:, 1]).round(2).clip(0.01)
        generator.flexible_grid_anchor_generator.anchor_grid.add(base_sizes=sizes, aspect_ratios=ratios)
    return _with_model(pipeline, config)


def with_anchors_of(pipeline: settings.Pipeline, earlier: settings.Pipeline) -> settings.Pipeline:
    """Replace a `fitted_anchor_generator` by the anchors that an earlier training of this network has learnt with."""
    if pipeline.model.anchors or type(pipeline.model) is not type(earlier.model):
        return pipeline
    config = deepcopy(pipeline.message)
    _anchor_generator(config).CopyFrom(_anchor_generator(earlier.message))
    if config.model.HasField("ssd"):
        config.model.ssd.feature_extractor.fpn.min_level = earlier.message.model.ssd.feature_extractor.fpn.min_level
    return _with_model(pipeline, config)


def _anchor_generator(config: Any) -> Any:
    kind, model = protos.chosen(config.model)
    return model.anchor_generator if kind == "ssd" else model.first_stage_anchor_generator


def _with_model(pipeline: settings.Pipeline, config: Any) -> settings.Pipeline:
    changed = rewritten(pipeline, config)
    return dataclasses.replace(pipeline, text=changed.text, message=config, model=changed.model)
