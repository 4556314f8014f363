"""How close a run's untruncated samples come to its training photos, per class and in all."""

from pathlib import Path
from typing import Any

import numpy as np

from gan_torch import checkpoint, distances, sampling
from gan_torch.features import Features
from tools import files
from tools.boxes import orient
from tools.progress import bar

MOST = 2000  # Photos in all.
ALL = "all classes"


def measure(run: Path, features: Features) -> dict[str, Any]:
    """Each distinct photo counts once, and is set against one sample: copies would shrink the neighbourhoods."""
    (header, generator), real = checkpoint.load_generator(run), checkpoint.load_photos(run)
    photos = [real.distinct(label)[: MOST // len(real.classes)] for label in range(len(real.classes))]
    sets = {}
    with bar("Measuring", total=2 * sum(map(len, photos))) as shown:
        for label, (name, own) in enumerate(zip(real.classes, photos, strict=True)):
            as_trained = [orient(pixels, index % header.settings.orientations) for index, pixels in enumerate(own)]
            samples = sampling.untruncated(generator, label, len(own))
            sets[name] = features(as_trained, shown.update), features(samples, shown.update)
    if len(sets) > 1:
        sets[ALL] = np.concatenate([r for r, _ in sets.values()]), np.concatenate([f for _, f in sets.values()])
    rows = [
        {"class": name, "photos": len(r), **(distances.scores(r, f) if len(r) > distances.NEIGHBOURS else {})}
        for name, (r, f) in sets.items()
    ]
    result = {"features": features.name, "size": header.settings.size, "kimg": header.kimg, "rows": rows}
    files.write_json(run / "metrics.json", result)
    return result
