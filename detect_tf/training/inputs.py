"""Records in, training batches of fixed shape out. A batch depends only on the seed and the step."""

import copy
import functools
import glob
import math
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from detect_tf import augment, cluster
from detect_tf.augment.steps import Sample
from detect_tf.modeling.network import Batch, Network
from detect_tf.pipeline_config import settings
from riceleaf_tools.data import records
from riceleaf_tools.data.records import Example
from riceleaf_tools.formats import label_map
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import ahead, cores
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

CACHE_BYTES = 2 << 30
THREADS = min(max(cores() // 2, 1), 8)
HEADROOM = 1.5  # Photos are kept this much larger than the input, for crops and zooms.


def read_classes(pipeline: settings.Pipeline) -> list[str]:
    if pipeline.train_inputs.label_map == Path() or not pipeline.train_inputs.records:
        raise UserError(f"{pipeline.source}: train_input_reader needs a label_map_path and an input_path")
    classes = label_map.read(path := pipeline.train_inputs.label_map)
    if len(classes) != pipeline.model.classes:
        raise UserError(f"{pipeline.source}: num_classes is {pipeline.model.classes}, but {path} has {len(classes)}")
    if pipeline.eval_inputs and label_map.read(other := pipeline.eval_inputs.label_map) != classes:
        raise UserError(f"{pipeline.source}: the label maps {path} and {other} differ")
    return classes


def read_sources(inputs: settings.Inputs, classes: Sequence[str]) -> list[list[Example]]:
    """The examples of each `input_path`."""
    sources = []
    for pattern in inputs.records:
        paths = [pattern] if pattern.exists() else sorted(map(Path, glob.glob(str(pattern))))  # noqa: PTH207
        sources.append([example for path in paths or [pattern] for example in records.read(path, classes)])
    return sources


def framed_boxes(examples: Sequence[Example], frame: settings.Frame) -> list[Boxes]:
    """Each photo's boxes in the network's pixels."""
    return [example.boxes.resized((1, 1), frame.fit(example.size)) for example in examples]


def load(example: Example, size: tuple[int, int]) -> Sample:
    pixels = example.read_pixels(side := round(HEADROOM * max(size)))
    pixels = images.limit(pixels, round(side * max(pixels.shape[:2]) / min(pixels.shape[:2])))
    return Sample(pixels, example.boxes.resized((1, 1), images.size_of(pixels)))


def row(network: Network, sample: Sample, classes: Sequence[str], room: int, rng: np.random.Generator) -> Batch:
    """One photo's part of a batch."""
    frame = network.spec.frame
    pixels, boxes = sample.resized(frame.fit(sample.size)).padded(frame.size)
    ids = np.array([classes.index(name) + 1 for name in boxes.names], np.int32)
    return {"pixels": pixels, **network.targets(boxes.xyxy.astype(np.float32), ids, room, rng)}


def stacked(rows: Sequence[Batch]) -> Batch:
    return {key: np.stack([one[key] for one in rows]) for key in rows[0]}


class Feed:
    def __init__(
        self,
        network: Network,
        sources: Sequence[list[Example]],
        weights: Sequence[float],
        training: settings.Training,
        classes: Sequence[str],
        seed: int,
    ) -> None:
        self.network, self.training, self.classes, self.seed = network, training, classes, seed
        self.examples = [example for source in sources for example in source]
        sizes = np.array([len(source) for source in sources])
        shares = np.array(weights or sizes, float) * (sizes > 0)
        if not shares.sum():
            raise UserError("the training records hold no photo to draw from")
        self.sources = np.split(np.arange(len(self.examples)), np.cumsum(sizes)[:-1])
        self.quotas = np.ceil(shares / shares.sum() * len(self.examples) - 1e-9).astype(int)
        mixed = math.prod(step.photos_used for step in training.augmentations)
        self.room = max(1, *(len(example.boxes) for example in self.examples)) * mixed
        self.cache: dict[int, Sample] = {}
        self.cached_bytes = 0
        self.place = cluster.place()
        if training.batch_size % self.place.count:
            raise UserError(f"batch_size {training.batch_size} cannot be shared among {self.place.count} workers")
        self.epoch = functools.lru_cache(2)(self._epoch)

    def first_source(self) -> "Feed":
        """Batches of the same shapes, from the first source that has photos."""
        feed, source = copy.copy(self), next(filter(len, self.sources))
        feed.sources, feed.quotas = [source], np.array([len(source)])
        feed.epoch = functools.lru_cache(2)(feed._epoch)
        return feed

    def _epoch(self, number: int) -> np.ndarray:
        """Each source fills its quota, with none of its examples twice before all have had a turn."""
        rng = np.random.default_rng([self.seed, 0, number])
        parts = [
            np.resize(rng.permutation(source), quota) for source, quota in zip(self.sources, self.quotas, strict=True)
        ]
        return rng.permutation(np.concatenate(parts))

    def _sample(self, index: int) -> Sample:
        if index in self.cache:
            return self.cache[index]
        sample = load(self.examples[index], self.network.spec.size)
        if self.cached_bytes < CACHE_BYTES:
            self.cache[index] = sample
            self.cached_bytes += sample.pixels.nbytes
        return sample

    def _draw(self, order: np.ndarray, rng: np.random.Generator) -> Sample:
        return self._sample(rng.choice(order))

    def batch(self, step: int) -> tuple[Batch, list[str]]:
        """This worker's share of the batch, and the names of the photos in all of it."""
        size, rows, names = self.training.batch_size, [], []
        for position in range(step * size, (step + 1) * size):
            number, place = divmod(position, int(self.quotas.sum()))
            order, rng = self.epoch(number), np.random.default_rng([self.seed, 1, position])
            names.append(self.examples[order[place]].name)
            if position % self.place.count != self.place.index:
                continue
            draw = functools.partial(self._draw, order, rng)
            sample = augment.augmented(draw, self.training.augmentations, rng, self._sample(order[place]))
            rows.append(row(self.network, sample, self.classes, self.room, rng))
        return stacked(rows), names

    def batches(self, first_step: int) -> Iterator[tuple[Batch, list[str]]]:
        """Batches without end, made ahead of time while the model trains."""
        return ahead(self.batch, count(first_step), THREADS, THREADS + 1)
