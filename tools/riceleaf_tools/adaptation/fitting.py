"""Fitting a head, and judging it on scenes that it has not seen.

A head is the sum of two opinions: a regression on the user's photos, and what the base model says of the classes
that it knows. Cross-validation sets the weight of each, which also calibrates the probabilities.

Axes: N photos, K classes, I inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from sklearn.linear_model import Ridge

from riceleaf_tools.adaptation.examples import Examples
from riceleaf_tools.data import diseases
from riceleaf_tools.inference.adapted import Head

FOLDS = 10
RIDGE = 0.3
BLOCK = 384  # The features come in blocks of this width, some of which vary far less than others. All count alike.
OPINION = 0.3  # How much the base's log-probabilities count in the regression, beside one such block.
USUAL_WEIGHTS = np.array([6.0, 0.3])  # Of the two opinions, until cross-validation shows better.
SPREAD = np.array([3.0, 0.2])  # How far from those a set of photos is expected to lie.


@dataclass(frozen=True)
class Fitted:
    head: Head
    held_out: np.ndarray  # [N, K]: each photo's probabilities from a head that never saw its scene.
    is_testable: np.ndarray  # [N]: whether that head had seen another photo of its class.


def fit(
    examples: Examples, labels: np.ndarray, scenes: np.ndarray, classes: Sequence[str], base: Head, is_new: np.ndarray
) -> Fitted:
    """`labels` index `classes`. `is_new` marks the photos that the base never saw: on the others it seems too good."""
    prior = prior_head(base, classes)
    folds = deal(labels, scenes)
    opinions = np.zeros((len(labels), len(classes), 2))
    opinions[..., 1] = prior.logits(examples.inputs)
    is_testable = np.zeros(len(labels), bool)
    for fold in np.unique(folds):
        held = folds == fold
        if not held.all():
            head = regression(examples, labels, scenes, classes, ~held)
            opinions[held, :, 0] = head.logits(examples.inputs[held])
            is_testable[held] = np.isin(labels[held], labels[~held])

    judges = is_testable & is_new
    held_out = np.zeros(opinions.shape[:2])
    for fold in np.unique(folds):
        held = folds == fold
        weights = _weigh(opinions[judges & ~held], labels[judges & ~held])
        held_out[held] = scipy.special.softmax(opinions[held] @ weights, axis=1)

    own_weight, prior_weight = _weigh(opinions[judges], labels[judges])
    own = regression(examples, labels, scenes, classes, np.ones(len(labels), bool))
    weights = own_weight * own.weights + prior_weight * prior.weights
    bias = own_weight * own.bias + prior_weight * prior.bias
    return Fitted(Head(list(classes), weights.astype(np.float32), bias.astype(np.float32)), held_out, is_testable)


def deal(labels: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """A fold for each photo. Each class's scenes go round the folds in turn, so that no fold takes all of a class."""
    _, firsts, scene_of = np.unique(scenes, return_index=True, return_inverse=True)
    order = np.lexsort((firsts, labels[firsts]))
    return (np.argsort(order) % FOLDS)[scene_of]


def prior_head(base: Head, classes: Sequence[str]) -> Head:
    """The base's logits of the classes that it knows, about their mean. A new class gets zero: no opinion."""
    shared = diseases.matching(classes, base.classes)
    choice = np.zeros((len(base.classes), len(classes)))
    for name, theirs in shared.items():
        choice[base.classes.index(theirs), classes.index(name)] = 1
    choice -= np.outer(choice.any(1), choice.any(0)) / max(len(shared), 1)
    return Head(list(classes), base.weights @ choice, base.bias @ choice)


def regression(
    examples: Examples, labels: np.ndarray, scenes: np.ndarray, classes: Sequence[str], chosen: np.ndarray
) -> Head:
    """Ridge regression onto the classes. Every class counts alike, and within it every scene."""
    views = chosen[examples.view_of]
    inputs = np.concatenate([examples.inputs[chosen], examples.view_inputs[views]])
    photos = np.concatenate([np.flatnonzero(chosen), examples.view_of[views]])
    labels = labels[photos]
    weights = 1 / np.bincount(scenes[photos])[scenes[photos]]
    weights *= weights.sum() / len(set(labels)) / np.bincount(labels, weights)[labels]
    scale = _scale(inputs, examples.feature_count)
    ridge = Ridge(RIDGE).fit(inputs * scale, np.eye(len(classes), dtype=np.float32)[labels], weights)
    return Head(list(classes), ridge.coef_.T * scale[:, None], ridge.intercept_)


def _scale(inputs: np.ndarray, feature_count: int) -> np.ndarray:
    """A factor for each input, after which the variances of all add up to about one."""
    blocks = np.arange(inputs.shape[1]) // BLOCK
    blocks[feature_count:] = blocks[feature_count - 1] + 1
    variances = np.bincount(blocks, inputs.var(0)) + 1e-9
    importance = np.ones(len(variances))
    importance[-1] = OPINION
    return np.sqrt(importance / importance.sum() / variances)[blocks].astype(np.float32)


def _weigh(opinions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The likeliest weights of the opinions [N, K, 2]. Without photos, the usual ones."""

    def loss(weights: np.ndarray) -> float:
        chances = scipy.special.log_softmax(opinions @ weights, axis=1)[np.arange(len(labels)), labels]
        return float(np.square((weights - USUAL_WEIGHTS) / SPREAD).sum() / 2 - chances.sum())

    return scipy.optimize.minimize(loss, USUAL_WEIGHTS, bounds=[(0, None), (0, None)]).x
