"""The pace and the peak memory of `riceleaf survey`, start-up included, on resized copies of some photos.

python -m benchmarks.survey_speed PHOTOS --count 40 --size 4000 3000
python -m benchmarks.survey_speed PHOTOS --count 10000 --size 256 256
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from riceleaf_tools.util import files, folders
from riceleaf_tools.vision import images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--size", type=int, nargs=2, default=(4000, 3000))
    given = parser.parse_args()
    grain = np.random.default_rng(0).integers(0, 8, (*given.size[::-1], 1), np.uint8)  # As a camera's, slow to decode.
    paths = itertools.cycle(filter(images.is_photo, folders.walk(given.photos)))
    with tempfile.TemporaryDirectory() as scratch:
        for index, path in enumerate(itertools.islice(paths, given.count)):
            pixels = images.resize(images.read(path).pixels, *given.size).clip(max=248) + np.roll(grain, index)
            files.write(Path(scratch, f"trial/plot {index // 50}/{index}.jpg"), images.jpeg(pixels, 88))
        start = time.monotonic()
        command = [sys.executable, "-m", "riceleaf", "survey", f"{scratch}/trial", "--out", f"{scratch}/out"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - start
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{given.count / seconds:.2f} photos a second, {(used.ru_utime + used.ru_stime) / given.count:.2f} CPU", end=" "
    )
    print(f"seconds each, at most {used.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
