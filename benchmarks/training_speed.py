"""Seconds from starting Python to the end of the first step, and then images a second, for one config.

python benchmarks/training_speed.py CONFIG [STEPS]   # Where the config finds its records.
"""

import time

STARTED = time.monotonic()


def main(name: str, steps: str = "20") -> None:
    import itertools
    import tempfile
    from pathlib import Path

    from detect_tf import start_quietly
    from detect_tf.pipeline_config import config

    pipeline = config.load(config.locate(name))
    start_quietly()
    from detect_tf.training.job import Job

    with tempfile.TemporaryDirectory() as folder:
        job, ends, waited = Job(pipeline, Path(folder)), [], 0.0
        for step, (batch, _) in enumerate(itertools.islice(job.feed.batches(0), int(steps) + 1)):
            waited += time.monotonic() - ends[-1] if ends else 0
            job.learner.step(batch, step, 0, job.length)
            ends.append(time.monotonic())
    seconds = ends[-1] - ends[0]
    rate = int(steps) * pipeline.training.batch_size / seconds
    print(f"{name} in {job.learner.precision}: first step after {ends[0] - STARTED:.1f} s, then {rate:.1f} images/s")
    print(f"{waited / seconds:.1%} of the time went on waiting for input")


if __name__ == "__main__":
    import sys

    main(*sys.argv[1:])
