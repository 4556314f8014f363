"""How close a run's samples come to its training pictures, per class and in all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gan_torch import checkpoint
from gan_torch.metrics import distances
from gan_torch.metrics.features import Features
from gan_torch.photos import RealPhotos
from gan_torch.sampling import streams
from gan_torch.sampling.screening import Screen
from gan_torch.settings import Filter
from riceleaf_tools.util import files, ownership
from riceleaf_tools.util.progress import bar
from riceleaf_tools.vision.boxes import orient

FILE = "metrics.json"
MOST = 2000  # Pictures in all.
ALL = "all classes"


def references(real: RealPhotos, orientations: int, most: int) -> list[list[np.ndarray]]:
    """For each class, distinct pictures as the GAN sees them. Copies would shrink the neighbourhoods."""
    chosen = []
    for own in map(real.distinct, range(len(real.classes))):
        spread = np.linspace(0, len(own) - 1, min(len(own), max(most // len(real.classes), 2))).round().astype(int)
        chosen.append([orient(pixels, index % orientations) for index, pixels in enumerate(own[spread])])
    return chosen


def measure(run: Path, features: Features, rules: Filter = Filter(), most: int = MOST) -> dict[str, Any]:
    """Each picture is set against an untruncated sample, one as `generate` draws it, and one that it keeps."""
    header, generator = checkpoint.load_generator(run)
    real = checkpoint.load_photos(run)
    screen = Screen(streams.Sampler(generator), real, replace(rules, top_up=True).or_preset(header.settings))
    sets = {}
    pictures = references(real, header.settings.orientations, most)
    with bar("Measuring", total=4 * sum(map(len, pictures))) as shown:
        for label, (name, own) in enumerate(zip(real.classes, pictures, strict=True)):
            drawn, kept = _drawn_and_kept(screen, label, len(own))
            truncates = screen.rules.truncations != (1,)
            groups = own, streams.untruncated(generator, label, len(own)) if truncates else drawn, drawn, kept
            sets[name] = _once_each(features, groups, shown.update)
    if len(sets) > 1:
        sets[ALL] = [np.concatenate(column) for column in zip(*sets.values(), strict=True)]
    rows = [{"class": name, "photos": len(own[0]), **_scores(*own)} for name, own in sets.items()]
    kimg = header.best["kimg"] if header.best else header.kimg
    result = {"features": features.name, "size": header.settings.size, "kimg": kimg, "rows": rows}
    with ownership.guarding(run, checkpoint.COMMAND):
        files.write_json(run / FILE, result)
    return result


def _drawn_and_kept(screen: Screen, label: int, count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    drawn: list[np.ndarray] = []
    kept = []
    for sample in screen.tries(label, count, seed=0):
        if len(drawn) < count:
            drawn.append(sample.pixels)
        if sample.kept:
            kept.append(sample.pixels.copy())
    return drawn, kept


def _once_each(
    features: Features, groups: Sequence[Sequence[np.ndarray]], on_batch: Callable[[float], object]
) -> list[np.ndarray]:
    """The features of each group. Most samples are in several."""
    everything = np.array([pixels for group in groups for pixels in group])
    digests = [files.digest(pixels.tobytes()) for pixels in everything]
    _, first, places = np.unique(digests, return_index=True, return_inverse=True)
    rows = features(list(everything[first]), lambda count: on_batch(count * len(everything) / len(first)))
    return np.split(rows[places], np.cumsum([len(group) for group in groups[:-1]]))


def _scores(real: np.ndarray, untruncated: np.ndarray, drawn: np.ndarray, kept: np.ndarray) -> dict[str, float]:
    if len(real) <= distances.NEIGHBOURS:
        return {}
    scores = distances.scores(real, untruncated) | {"recall_before_filter": distances.coverage(drawn, real)}
    # Fewer samples have wider neighbourhoods, which would raise the recall of a class that the filter starves.
    return scores | ({"recall_after_filter": distances.coverage(kept, real)} if len(kept) == len(real) else {})
