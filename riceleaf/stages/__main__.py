"""`python -m riceleaf.stages RULE OUTPUT` does one job, in the folder of its fold."""

import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from riceleaf.pipeline import lifeline
from riceleaf.pipeline.plan import COMMAND, ERROR, LOGS, Plan
from riceleaf.stages import detectors, pace, synthesis
from riceleaf_tools.util import frameworks, ownership
from riceleaf_tools.util.errors import UserError, explain

STAGES: dict[str, Callable[[Plan, str, str], None]] = {
    stage.__name__: stage
    for stage in (
        *(detectors.records, detectors.arm, detectors.report, pace.detector_pace, pace.gan_pace),
        *(synthesis.gan, synthesis.gan_metrics, synthesis.generate, synthesis.label),
    )
}


@contextmanager
def own_gpu(gpus: list[str], folder: Path) -> Iterator[None]:
    """Show this process one GPU: an idle one if there is any, else one with the fewest jobs."""
    with ExitStack() as locks:
        for turn in itertools.count() if gpus else ():
            with suppress(filelock.Timeout):
                locks.enter_context(filelock.FileLock(folder / str(turn), timeout=0))
                os.environ["CUDA_VISIBLE_DEVICES"] = gpus[turn % len(gpus)]
                os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
                break
        yield


def _write_to(log: Path) -> None:
    """Several jobs at once would garble the terminal."""
    log.parent.mkdir(exist_ok=True)
    with log.open("a") as file:
        print(time.ctime(), file=file, flush=True)
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)


def main(rule: str, output: Path) -> None:
    frameworks.leave_out_options()
    plan = Plan.load()
    error = ERROR.resolve()
    if not plan.cluster:
        lifeline.end_with_the_command()
    fold = output.parts[0] if output.parts[0] in plan.folds else "."
    name = output.parent.name if rule in ("arm", "gan", "gan_metrics") else output.stem
    try:
        if plan.is_study:
            _write_to(LOGS / f"{fold}_{rule}_{name}.log".removeprefix("._"))
        with own_gpu(plan.gpus, Path(".gpus").resolve()):
            os.chdir(fold)
            with ownership.guarding(Path(), COMMAND):
                STAGES[rule](plan, fold, name)
    except (UserError, OSError) as cause:
        message = explain(cause) if fold == "." else f"{fold}: {explain(cause)}"
        try:
            error.write_text(message, errors="backslashreplace")
        except OSError:  # The disk is full.
            sys.exit(message)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
