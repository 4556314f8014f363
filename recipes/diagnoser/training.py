"""Training one head on stored tokens."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from recipes.diagnoser import catalogue, head
from recipes.diagnoser.catalogue import NOT_RICE_LABEL, Entry
from recipes.diagnoser.head import Head
from recipes.diagnoser.settings import CLASS_WEIGHTS, CLASSES, MAIN_CLASSES, Training
from recipes.diagnoser.tokens import NO_GROUND, Example

LESION_COVER = 0.15  # A patch is a lesion when a label covers this much of it.


@dataclass(frozen=True)
class Corpus:
    entries: Sequence[Entry]
    photos: dict[int, Example]
    composed: Sequence[Example]

    def without(self, held_out: Collection[int]) -> "Corpus":
        """What may be trained on: nothing that shows a held-out, validation or test photo, even as a ground."""
        usable = {*catalogue.for_training(self.entries, held_out), NO_GROUND}
        photos = {place: example for place, example in self.photos.items() if place in usable}
        composed = [example for example in self.composed if {example.subject, example.ground} <= usable]
        return Corpus(self.entries, photos, composed)

    def label(self, example: Example) -> int:
        return self.entries[example.subject].label


class Batch(NamedTuple):
    tokens: Tensor
    labels: Tensor
    prior: Tensor  # [B, C]
    is_lesion: Tensor  # [B, P]
    is_far: Tensor  # [B, P]: from any labelled lesion.


def train(corpus: Corpus, settings: Training) -> Head:
    torch.manual_seed(settings.seed)
    random = np.random.default_rng(settings.seed)
    photos = [example for example in corpus.photos.values() if corpus.label(example) >= 0]
    composed = [example for example in corpus.composed if corpus.label(example) >= 0]
    photo_chances = catalogue.chances([corpus.entries[example.subject] for example in photos])
    composed_chances = _balanced(corpus, composed, settings)
    priors = _source_priors(corpus, photos, settings)

    model = Head()
    some_patches = torch.cat([head.without_setting(example.tokens[None])[0] for example in photos[::25]])
    model.gains = settings.spread / some_patches.std(0)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=settings.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, settings.rate, settings.steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(settings.steps):
        # Photos differ in shape, so each is a batch of its own.
        groups = [[photos[index]] for index in random.choice(len(photos), settings.photos, p=photo_chances)]
        groups.append([composed[i] for i in random.choice(len(composed), settings.composed, p=composed_chances)])
        for group in groups:
            batch = _batch(corpus, group, priors)
            outputs = model(batch.tokens)
            on_photos = functional.cross_entropy(
                outputs.logits + batch.prior, batch.labels, reduction="sum", label_smoothing=0.03
            )
            loss = on_photos + settings.lesion_weight * _patch_loss(outputs.patch_logits, batch)
            (loss / (settings.photos + settings.composed)).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    model.whole.load_state_dict(fit_whole(corpus, model.eval()))
    model.not_rice.load_state_dict(fit_not_rice(corpus))
    return model


@torch.no_grad()
def fit_whole(corpus: Corpus, model: Head) -> dict[str, Tensor]:
    photos = [example for example in corpus.photos.values() if 0 <= corpus.label(example) < len(MAIN_CLASSES)]
    weights = len(photos) * catalogue.chances([corpus.entries[example.subject] for example in photos])
    labels = [corpus.label(example) for example in photos]
    features = torch.cat([head.features(example.tokens[None], model(example.tokens[None])) for example in photos])
    fitted = LogisticRegression(alpha=1 / 30, max_iter=500).fit(features.numpy(), labels, weights)
    # With two sources held out a class may have no photos, and then keeps these.
    layer = {"weight": torch.zeros(len(MAIN_CLASSES), head.FEATURES), "bias": torch.full([len(MAIN_CLASSES)], -5.0)}
    for name, values in _layer(fitted).items():
        layer[name][fitted.classes_] = values
    return layer


def fit_not_rice(corpus: Corpus) -> dict[str, Tensor]:
    examples = [*corpus.photos.values(), *corpus.composed]
    is_other = [corpus.label(example) == NOT_RICE_LABEL for example in examples]
    return _layer(
        LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=500).fit(_embeddings(examples), is_other)
    )


def _embeddings(examples: Sequence[Example]) -> np.ndarray:
    return head.embedding(torch.stack([example.tokens[:1] for example in examples])).numpy()


def _layer(fitted: LogisticRegression) -> dict[str, Tensor]:
    return {"weight": torch.tensor(fitted.coef_).float(), "bias": torch.tensor(fitted.intercept_).float()}


def _balanced(corpus: Corpus, examples: Sequence[Example], settings: Training) -> np.ndarray:
    labels = np.array([corpus.label(example) for example in examples])
    weights = np.array([CLASS_WEIGHTS.get(name, 1) for name in CLASSES])[labels] / np.bincount(labels)[labels]
    weights[[example.is_composite for example in examples]] *= settings.composite_weight
    return weights / weights.sum()


def _source_priors(corpus: Corpus, photos: Sequence[Example], settings: Training) -> dict[str, Tensor]:
    """These explain which classes a source lacks, so the head gains less from recognising the source."""
    priors: dict[str, Tensor] = {}
    for example in photos:
        entry = corpus.entries[example.subject]
        priors.setdefault(entry.source, torch.full([len(CLASSES)], -settings.source_prior))[entry.label] = 0
    return priors


def _batch(corpus: Corpus, examples: Sequence[Example], priors: dict[str, Tensor]) -> Batch:
    entries = [corpus.entries[example.subject] for example in examples]
    lesions = torch.stack([example.lesions for example in examples])
    is_in_setting = torch.tensor([not example.is_composite for example in examples])
    return Batch(
        tokens=torch.stack([example.tokens for example in examples]),
        labels=torch.tensor([entry.label for entry in entries]),
        prior=torch.stack([priors[entry.source] for entry in entries]) * is_in_setting[:, None],
        is_lesion=lesions.flatten(1) >= LESION_COVER,
        is_far=functional.max_pool2d(lesions, 3, 1, 1).flatten(1) == 0,
    )


def _patch_loss(patch_logits: Tensor, batch: Batch) -> Tensor:
    """Summed over the photos. A labelled patch has the photo's class, and any other has that class or none."""
    log_p = patch_logits.log_softmax(2)
    own = log_p.take_along_dim(batch.labels[:, None, None], 2)[:, :, 0]
    clear = log_p[:, :, 0]
    is_healthy = (batch.labels == 0)[:, None]
    has_lesions = batch.is_lesion.any(1, keepdim=True)
    on_lesions = (own * batch.is_lesion).sum(1) / batch.is_lesion.sum(1).clamp(min=1)
    on_clear = (clear * (is_healthy | (has_lesions & batch.is_far))).mean(1)
    on_unlabelled = (torch.logaddexp(own, clear) * ~is_healthy).mean(1)
    return -(on_lesions + 2 * on_clear + on_unlabelled).sum()
