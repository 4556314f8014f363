"""What the diagnoser sees in each photo, and in a few other views of it where there is time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.inference.adapted import head_inputs
from riceleaf_tools.inference.diagnoser import Diagnoser, Reading
from riceleaf_tools.util.progress import in_threads
from riceleaf_tools.vision import images
from riceleaf_tools.vision.boxes import FLIP, MIRROR, TRANSPOSE, Boxes, orient

ORIENTATIONS = (0, TRANSPOSE | MIRROR, MIRROR | FLIP, TRANSPOSE | FLIP)  # Quarter turns.
PASSES = 150  # A set smaller than this is read in several orientations, up to this many pictures in all.
MANY = 1500  # Photos. More than this are read at `SMALL_SIZE`, to save time.
SMALL_SIZE = 224
MARGIN = 0.15  # Of the photo's side, round the boxes in a close-up.


@dataclass(frozen=True)
class Examples:
    """N photos and V further views. I is the number of a head's inputs."""

    inputs: np.ndarray  # [N, I]
    view_inputs: np.ndarray  # [V, I], for learning only.
    view_of: np.ndarray  # [V], the photo of each.
    embeddings: np.ndarray  # [N, 384]
    not_rice: np.ndarray  # [N]
    size: int  # At which they were read.
    feature_count: int  # So many of the inputs are features.


def close_up(pixels: np.ndarray, boxes: Boxes) -> np.ndarray:
    """The part of a photo that its boxes are in, without the background that a head could learn in their stead."""
    size = np.array(images.size_of(pixels))
    left, top = np.maximum(boxes.xyxy[:, :2].min(0) - MARGIN * size, 0).astype(int)
    right, bottom = np.ceil(boxes.xyxy[:, 2:].max(0) + MARGIN * size).astype(int)
    return pixels[top:bottom, left:right]


def read(photos: Sequence[Photo], diagnoser: Diagnoser) -> Examples:
    is_large = len(photos) > MANY
    size = min(diagnoser.size, SMALL_SIZE) if is_large else diagnoser.size
    orientations = ORIENTATIONS[: max(PASSES // len(photos), 1)]

    def views_of(photo: Photo) -> list[np.ndarray]:
        pixels = images.read(photo.path, 2 * size).pixels
        views = [orient(pixels, orientation) for orientation in orientations]
        if photo.by_person and photo.boxes and not is_large:
            boxes = photo.boxes.resized(photo.size, images.size_of(pixels))
            views = [*views[: max(len(views) - 1, 1)], close_up(pixels, boxes)]
        return views

    def read_photo(photo: Photo) -> list[Reading]:
        return [diagnoser.read(np.ascontiguousarray(view), size) for view in views_of(photo)]

    readings = list(in_threads("Looking at photos", read_photo, photos))
    inputs = [np.array([head_inputs(one.features, one.probabilities) for one in views]) for views in readings]
    return Examples(
        inputs=np.array([views[0] for views in inputs]),
        view_inputs=np.concatenate([views[1:] for views in inputs]),
        view_of=np.repeat(np.arange(len(photos)), [len(views) - 1 for views in inputs]),
        embeddings=np.array([views[0].embedding for views in readings]),
        not_rice=np.array([views[0].not_rice for views in readings]),
        size=size,
        feature_count=len(readings[0][0].features),
    )
