"""`export --int8`: quantising on a detector's own training photos, and checking it on its validation photos."""

import glob
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from detect_tf.pipeline_config import config
from riceleaf_tools.data import records
from riceleaf_tools.data.records import Example
from riceleaf_tools.inference import exported, quantization
from riceleaf_tools.inference.model_card import Header
from riceleaf_tools.metrics import ap
from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import bar, say

CHECKED = 300  # Validation photos.
MAX_LOSS = 0.1  # Of mAP50. Some networks do not bear 8 bits.


@dataclass(frozen=True)
class Photos:
    training: list[Example]
    validation: list[Example]

    @staticmethod
    def of(checkpoint: Path, header: Header) -> "Photos":
        """From the records beside the checkpoint, or else from those that its config names."""
        if (own := checkpoint.parent / "tfrecords/train.record").exists():
            training = [own]
            validation = [own.with_name("val.record")]
        else:
            pipeline = config.parse(header.config, str(checkpoint))
            training = list(pipeline.train_inputs.records)
            validation = list(pipeline.eval_inputs.records) if pipeline.eval_inputs else []
        if not (examples := _spread(training, header.classes, quantization.PHOTOS)):
            raise UserError(f"{training[0]}: not found, and --int8 needs the training photos in it")
        return Photos(examples, _spread(validation, header.classes, CHECKED))


def _spread(patterns: Sequence[Path], classes: Sequence[str], count: int) -> list[Example]:
    """At most `count` examples, from all over the records that exist."""
    names = [name for path in patterns for name in ([path] if path.exists() else sorted(glob.glob(str(path))))]  # noqa: PTH207
    examples = [example for name in names for example in records.read(Path(name), classes)]
    count = min(count, len(examples))
    return [examples[index * len(examples) // count] for index in range(count)]


def write(write_float: Callable[[Path], None], photos: Photos, out: Path) -> None:
    """`write_float` writes the ordinary ONNX export to the path that it is given."""
    with tempfile.TemporaryDirectory() as folder:
        before = Path(folder, "float.onnx")
        after = Path(folder, "int8.onnx")
        write_float(before)
        after.write_bytes(quantization.quantize(before, (example.read_pixels() for example in photos.training)))
        if photos.validation:
            was = _map50(before, photos.validation)
            now = _map50(after, photos.validation)
            scores = (
                f"mAP50 on {len(photos.validation)} validation photos is {now:.3f} in 8 bits, and {was:.3f} without"
            )
            if was - now > MAX_LOSS:
                raise UserError(f"{out}: not written, since {scores}. Use --half instead")
            say(scores)
        files.write(out, after.read_bytes())


def _map50(path: Path, examples: Sequence[Example]) -> float:
    readers = [example.read_pixels for example in examples]
    truth = [example.boxes for example in examples]
    _, matches = exported.load(path).score(readers, truth, lambda read, items: map(read, bar("Checking", items)))
    return float(ap.mean_ap(matches)[ap.AT_50])
