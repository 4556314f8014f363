"""Heads that were trained without some sources, and what they say of those sources."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from recipes.diagnoser import calibration, catalogue, head, training
from recipes.diagnoser.calibration import Calibration
from recipes.diagnoser.head import Head
from recipes.diagnoser.settings import CLASSES, MAIN_CLASSES, SOURCES, Training
from riceleaf_tools.inference.diagnosis import NOT_RICE, Diagnosis
from riceleaf_tools.util import files, tables

NOT_RICE_FOLDS = 5


class Predictions(NamedTuple):
    logits: Tensor
    whole: Tensor
    not_rice: Tensor
    embeddings: Tensor
    features: Tensor


class HeldOut:
    def __init__(self, corpus: training.Corpus, folder: Path) -> None:
        self.corpus = corpus
        self.entries = corpus.entries
        self.folder = folder

    @functools.cached_property
    def scored(self) -> list[int]:
        return catalogue.for_scoring(self.entries)

    def places(self, source: str) -> list[int]:
        return [place for place in self.scored if self.entries[place].source == source]

    def head_without(self, *sources: str) -> Head:
        """It is trained once, and then read from the folder."""
        path = self.folder / "heads" / f"without_{'_'.join(sorted(sources)) or 'none'}.safetensors"
        if not path.exists():
            left_out = [place for place, entry in enumerate(self.entries) if entry.source in sources]
            trained = training.train(self.corpus.without(left_out), Training())
            files.write(path, safetensors.torch.save(trained.state_dict()))
        model = Head()
        model.load_state_dict(safetensors.torch.load_file(path))
        return model.eval()

    @torch.no_grad()
    def predict(self, model: Head, places: Sequence[int]) -> Predictions:
        parts = []
        for place in places:
            tokens = self.corpus.photos[place].tokens[None]
            outputs = model(tokens)
            parts.append((outputs.logits, head.embedding(tokens), head.features(tokens, outputs)))
        logits, embeddings, features = map(torch.cat, zip(*parts, strict=True))
        not_rice = model.not_rice(embeddings)[:, 0].sigmoid()
        return Predictions(logits, model.whole(features), not_rice, embeddings, features)

    def calibration_without(self, *sources: str) -> Calibration:
        """Fitted to each other source, as judged by a head that saw neither it nor `sources`."""
        entries = []
        parts = []
        for other in SOURCES:
            if other not in sources:
                places = [place for place in self.places(other) if self.entries[place].image_class in MAIN_CLASSES]
                entries += [self.entries[place] for place in places]
                parts.append(self.predict(self.head_without(other, *sources), places))
        logits, whole, *_ = map(torch.cat, zip(*parts, strict=True))
        return calibration.fit(entries, logits, whole)

    def write_source(self, source: str) -> None:
        """Its diagnoses, and its features for `benchmarks/few_photos.py`."""
        places = self.places(source)
        model = self.head_without(source)
        fitted = self.calibration_without(source)
        predictions = self.predict(model, places)
        self._write_diagnoses(source, self._rows(places, predictions, fitted))
        with files.atomic(self.folder / "features" / f"{source}.npz") as path:
            np.savez(
                path,
                label=[self.entries[place].image_class for place in places],
                scene=[self.entries[place].scene for place in places],
                classes=CLASSES,
                probabilities=fitted.probabilities(predictions.logits, predictions.whole).numpy(),
                features=predictions.features.numpy(),
                baseline=predictions.embeddings.numpy(),
            )

    def write_not_rice(self) -> None:
        """Each fifth of the photos is judged by a classifier that was fitted without it."""
        model = self.head_without()
        fitted = self.calibration_without()
        rows = []
        for fold in range(NOT_RICE_FOLDS):
            places = [place for place in self.places("other") if self.entries[place].scene % NOT_RICE_FOLDS == fold]
            model.not_rice.load_state_dict(training.fit_not_rice(self.corpus.without(places)))
            rows += self._rows(places, self.predict(model, places), fitted)
        self._write_diagnoses("other", rows)

    def _rows(self, places: Sequence[int], predictions: Predictions, fitted: Calibration) -> list[list[object]]:
        rows: list[list[object]] = []
        probabilities = fitted.probabilities(predictions.logits, predictions.whole).numpy()
        for place, own, not_rice in zip(places, probabilities, predictions.not_rice, strict=True):
            unfamiliar = NOT_RICE if not_rice > calibration.MAX_NOT_RICE else ""
            diagnosis = Diagnosis.from_probabilities(CLASSES, own, calibration.MIN_CONFIDENCE, unfamiliar)
            entry = self.entries[place]
            rows.append([entry.file, diagnosis.answer, diagnosis.name, diagnosis.confidence, entry.image_class])
        return rows

    def _write_diagnoses(self, source: str, rows: list[list[object]]) -> None:
        columns = ["file", "answer", "class", "confidence", "truth"]
        tables.write_csv(self.folder / "diagnoses" / f"{source}.csv", columns, rows)
