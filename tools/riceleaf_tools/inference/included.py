"""The rice model that comes with riceleaf: its diagnoser gives the answer, and its detector the boxes."""

from dataclasses import dataclass

import numpy as np

from riceleaf_tools.inference import exported
from riceleaf_tools.inference.diagnoser import Diagnoser
from riceleaf_tools.inference.diagnosis import NOT_RICE, Diagnosis
from riceleaf_tools.inference.model import Model
from riceleaf_tools.inference.predictor import Predictor


@dataclass(frozen=True)
class RiceClassifier:
    diagnoser: Diagnoser

    @property
    def classes(self) -> list[str]:
        return self.diagnoser.classes

    @property
    def trained_on(self) -> list[str]:
        return self.diagnoser.trained_on

    def diagnose(self, pixels: np.ndarray) -> Diagnosis:
        reading = self.diagnoser.read(pixels)
        unfamiliar = NOT_RICE if reading.not_rice > self.diagnoser.max_not_rice else ""
        return Diagnosis.from_probabilities(
            self.classes, reading.probabilities, self.diagnoser.min_confidence, unfamiliar
        )


def detector() -> Predictor:
    """A second view adds 0.02 mAP50, and takes little time beside the diagnoser's."""
    return exported.load(exported.SHIPPED).with_views(2)


def load() -> Model:
    return Model(detector(), RiceClassifier(Diagnoser.load()))
