"""From the messages of a parsed `pipeline.config` to typed settings."""

from typing import Any

from detect_tf.pipeline_config import settings
from detect_tf.pipeline_config.translate import checks, detectors, training


def pipeline(config: Any, text: str, source: str) -> settings.Pipeline:
    checks.check_values(config)
    kind, model = checks.required(config, "model")
    return settings.Pipeline(
        text=text,
        source=source,
        message=config,
        model=detectors.ssd(model) if kind == "ssd" else detectors.faster_rcnn(model),
        training=training.training(config),
        train_inputs=training.inputs(config.train_input_reader),
        eval_inputs=training.inputs(config.eval_input_reader[0]) if config.eval_input_reader else None,
    )
