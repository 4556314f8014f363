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
from detect_tf.modeling.targets import Batch, TargetAssigner
from detect_tf.pipeline_config import fitting, settings
from detect_tf.training import crops, prefetch
from riceleaf_tools.data import records
from riceleaf_tools.data.records import Example
from riceleaf_tools.formats import label_map
from riceleaf_tools.inference import tiles
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import ahead, cores
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import Boxes

CACHE_BYTES = 2 << 30
THREADS = min(max(cores() // 2, 1), 8)
PROCESSES = min(cores() - 2, 12) if cores() >= 4 else 0  # For a GPU.
HEADROOM = 1.5  # Photos are kept this much larger than the input, for crops and zooms.


def read_classes(pipeline: settings.Pipeline) -> list[str]:
    if pipeline.train_inputs.label_map == Path() or not pipeline.train_inputs.records:
        raise UserError(f"{pipeline.source}: train_input_reader needs a label_map_path and an input_path")
    path = pipeline.train_inputs.label_map
    classes = label_map.read(path)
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


def framed_boxes(examples: Sequence[Example], frame: settings.Frame, zoom: float = 1.0) -> list[Boxes]:
    """Each photo's boxes in the network's pixels, at the closest that it looks."""
    framed = []
    for example in examples:
        closest = max(tiles.zooms(zoom, example.size, frame), default=1.0)
        if closest > 1:
            size = np.array(example.size) * closest * max(frame.size) / max(example.size)
        else:
            size = np.array(frame.fit(example.size))
        framed.append(example.boxes.resized((1, 1), tuple(size)))
    return framed


def choose_zoom(examples: Sequence[Example], pipeline: settings.Pipeline) -> float:
    if not pipeline.train_inputs.may_crop:
        return 1.0
    frame = pipeline.model.frame
    return fitting.zoom(framed_boxes(examples, frame), [max(one.size) / max(frame.size) for one in examples])


def load(example: Example, size: tuple[int, int], zoom: float = 1.0) -> Sample:
    """The photo, no larger than training can use."""
    if zoom > 1:
        side = round(zoom * max(size))
        pixels = images.limit(example.read_pixels(side), side)
    else:
        side = round(HEADROOM * max(size))
        pixels = example.read_pixels(side)
        pixels = images.limit(pixels, round(side * max(pixels.shape[:2]) / min(pixels.shape[:2])))
    return Sample(pixels, example.boxes.resized((1, 1), images.size_of(pixels)))


def row(
    sample: Sample,
    frame: settings.Frame,
    assigner: TargetAssigner,
    classes: Sequence[str],
    max_boxes: int,
    rng: np.random.Generator,
) -> Batch:
    """One photo's part of a batch."""
    pixels, boxes = sample.resized(frame.fit(sample.size)).padded(frame.size)
    ids = np.array([classes.index(name) + 1 for name in boxes.names], np.int32)
    return {"pixels": pixels, **assigner(boxes.xyxy.astype(np.float32), ids, max_boxes, rng)}


def stacked(rows: Sequence[Batch]) -> Batch:
    return {key: np.stack([one[key] for one in rows]) for key in rows[0]}


class Feed:
    def __init__(
        self,
        pipeline: settings.Pipeline,
        assigner: TargetAssigner,
        sources: Sequence[list[Example]],
        header: Header,
        processes: int = 0,
    ) -> None:
        """Batches are made in that many `processes`, or else in threads."""
        self.frame = pipeline.model.frame
        self.batch_size = pipeline.training.batch_size
        self.augmentations = pipeline.training.augmentations
        self.assigner = assigner
        self.classes = header.classes
        self.seed = header.seed or 0
        self.zoom = header.zoom
        self.processes = processes
        self.examples = [example for source in sources for example in source]
        sizes = np.array([len(source) for source in sources])
        weights = np.array(pipeline.train_inputs.weights or sizes, float) * (sizes > 0)
        if not weights.sum():
            raise UserError("the training records hold no photo to draw from")
        self.sources = np.split(np.arange(len(self.examples)), np.cumsum(sizes)[:-1])
        self.quotas = np.ceil(weights / weights.sum() * len(self.examples) - 1e-9).astype(int)
        photos_mixed = math.prod(step.photos_used for step in self.augmentations)
        self.max_boxes = max(1, *(len(example.boxes) for example in self.examples)) * photos_mixed
        self.cache: dict[int, Sample] = {}
        self.cached_bytes = 0
        self.last_epoch = (-1, np.zeros(0, int))
        self.place = cluster.place()
        if self.batch_size % self.place.count:
            raise UserError(f"batch_size {self.batch_size} cannot be shared among {self.place.count} workers")

    def first_source(self) -> "Feed":
        """Batches of the same shapes, from the first source that has photos."""
        source = next(filter(len, self.sources))
        feed = copy.copy(self)
        feed.sources = [source]
        feed.quotas = np.array([len(source)])
        feed.last_epoch = (-1, source)
        return feed

    def epoch(self, number: int) -> np.ndarray:
        """Each source fills its quota, with none of its examples twice before all have had a turn."""
        known, order = self.last_epoch
        if known != number:
            rng = np.random.default_rng([self.seed, 0, number])
            quotas = zip(self.sources, self.quotas, strict=True)
            order = rng.permutation(np.concatenate([np.resize(rng.permutation(s), quota) for s, quota in quotas]))
            self.last_epoch = number, order
        return order

    def _sample(self, index: int, rng: np.random.Generator) -> Sample:
        photo = self._photo(index)
        if self.zoom == 1:
            return photo
        crop = crops.draw(photo, self.zoom, self.frame, rng)
        pixels = images.limit(crop.pixels, max(self.frame.size))
        return Sample(pixels, crop.boxes.resized(crop.size, images.size_of(pixels)))

    def _photo(self, index: int) -> Sample:
        if index in self.cache:
            return self.cache[index]
        sample = load(self.examples[index], self.frame.size, self.zoom)
        if self.cached_bytes < CACHE_BYTES / math.sqrt(self.processes or 1):
            self.cache[index] = sample
            self.cached_bytes += sample.pixels.nbytes
        return sample

    def _draw(self, order: np.ndarray, rng: np.random.Generator) -> Sample:
        return self._sample(rng.choice(order), rng)

    def batch(self, step: int) -> tuple[Batch, list[str]]:
        """This worker's part of the batch, and the names of the photos in all of it."""
        rows = []
        names = []
        for position in range(step * self.batch_size, (step + 1) * self.batch_size):
            number, place = divmod(position, int(self.quotas.sum()))
            order = self.epoch(number)
            names.append(self.examples[order[place]].name)
            if position % self.place.count != self.place.index:
                continue
            rng = np.random.default_rng([self.seed, 1, position])
            draw = functools.partial(self._draw, order, rng)
            sample = augment.augmented(draw, self.augmentations, rng, self._sample(order[place], rng))
            rows.append(row(sample, self.frame, self.assigner, self.classes, self.max_boxes, rng))
        return stacked(rows), names

    def batches(self, first_step: int) -> Iterator[tuple[Batch, list[str]]]:
        """Batches without end, made ahead of time while the model trains."""
        if self.processes:
            return prefetch.in_processes(self.batch, first_step, self.processes)
        return ahead(self.batch, count(first_step), THREADS, THREADS + 1)
