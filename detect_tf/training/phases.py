"""Faster R-CNN's four-phase alternating training (Ren and others, section 3.2; the second paper's box 3)."""

from collections.abc import Callable

import keras
import numpy as np

from detect_tf import engines
from detect_tf.modeling.network import Network
from detect_tf.modeling.targets import Batch

# The stage whose loss counts, and whether the backbone learns with it.
ALTERNATING = (("rpn", True), ("head", True), ("rpn", False), ("head", False))


class Phases:
    """Each phase takes an equal part of the job. Joint training is a single phase."""

    def __init__(self, network: Network, alternating: bool) -> None:
        self.network = network
        self.count = len(ALTERNATING) if alternating else 1
        self.phase = -1
        self.may_train = [(part, layer) for part in network.layers for layer in part.layers if layer.trainable]
        self.proposer: Network | None = None

    def at(self, progress: float) -> tuple[int, float]:
        """The phase, and the progress within it."""
        phase = min(int(progress * self.count), self.count - 1)
        return phase, progress * self.count - phase

    def enter(self, phase: int, copy: Callable[[], Network]) -> None:
        if self.count == 1 or phase == self.phase:
            return
        stage, with_backbone = ALTERNATING[phase]
        network = self.network
        self.phase = phase
        for part, layer in self.may_train:
            layer.trainable = part is getattr(network, stage) or (with_backbone and part is network.backbone)
        network.teaches = (stage,)
        # While the backbone moves under a still RPN, proposals come from both as the first phase left them.
        self.proposer = proposer = copy() if (stage, with_backbone) == ("head", True) else None
        if proposer:
            self._propose = _Proposals(proposer)
            self._propose.jit_compile = engines.current().COMPILES_PREDICTION

    def proposals(self, pixels: np.ndarray) -> Batch:
        return self._propose.predict_on_batch(pixels) if self.proposer else {}


class _Proposals(keras.Model):
    def __init__(self, network: Network) -> None:
        super().__init__(name="proposals")
        self.network = network
        self.built = True

    def call(self, pixels: np.ndarray) -> Batch:
        maps = self.network.backbone(pixels, training=False)["maps"]
        proposals, proposed = self.network.propose(*self.network.rpn(maps, training=False))
        return {"proposals": proposals, "proposed": proposed}
