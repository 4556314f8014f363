"""Parts of large photos, at each of the scales at which `Predictor` searches them."""

import numpy as np

from detect_tf.augment.geometry import in_view
from detect_tf.augment.steps import Sample
from riceleaf_tools.inference import tiles
from riceleaf_tools.inference.settings import Frame

CLOSEST = 0.5  # Of the crops. The other scales, the whole photo among them, have equal parts of the rest.
ON_A_BOX = 0.75  # Of the crops. The others lie anywhere, so that bare ground is learnt too.


def draw(sample: Sample, zoom: float, frame: Frame, rng: np.random.Generator) -> Sample:
    scales = [1.0, *tiles.zooms(zoom, sample.size, frame)]
    if len(scales) == 1:
        return sample
    scale = scales[-1] if rng.random() < CLOSEST else rng.choice(scales[:-1])
    size = np.array(sample.size)
    sides = np.minimum(round(size.max() / scale), size)
    xyxy = sample.boxes.xyxy
    if len(xyxy) and rng.random() < ON_A_BOX:
        centre = rng.choice(xyxy).reshape(2, 2).mean(0)
        corner = (centre - rng.uniform(0.1, 0.9, 2) * sides).astype(int).clip(0, size - sides)
    else:
        corner = rng.integers(0, size - sides + 1)
    x0, y0, x1, y1 = np.concatenate([corner, corner + sides])
    return in_view(sample.pixels[y0:y1, x0:x1], sample.boxes.moved(xyxy - [x0, y0, x0, y0]))
