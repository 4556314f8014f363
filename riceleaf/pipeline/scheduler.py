"""Handing a plan to Snakemake."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from riceleaf.pipeline import lifeline
from riceleaf.pipeline.plan import COMMAND, ERROR, LOGS, REPORT, Plan
from riceleaf_tools.util.errors import UserError, suggest
from riceleaf_tools.util.ownership import Output
from riceleaf_tools.util.progress import cores, say, threads

PROFILES = Path(__file__).with_name("profiles")
STATE = Path(".snakemake")
LOG = STATE / "riceleaf.log"
# What the report's stage writes besides the report.
RUN_RESULTS = ("results.json", "best.safetensors")
STUDY_RESULTS = ("results.json", "roles.csv", "trained_on.csv")


def profile(name: str) -> Path:
    """A folder with a Snakemake profile, or the shipped one of that name."""
    for folder in (Path(name), PROFILES / name):
        if (folder / "config.yaml").is_file():
            return folder.resolve()
    shipped = sorted(path.name for path in PROFILES.iterdir())
    raise UserError(f"{name}: no folder with a config.yaml, nor one of {', '.join(shipped)}.{suggest(name, shipped)}")


def _command(targets: Sequence[Path], *more: object) -> list[str]:
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", Path(__file__).with_name("Snakefile")]
    # The folder is locked by us, with a lock that a crash cannot leave behind.
    command += ["--nolock", "--rerun-incomplete", "--rerun-triggers", "mtime", "params", "input"]
    return list(map(str, [*command, "--scheduler", "greedy", *more, "--", *map(Path.as_posix, targets)]))


def prepare(out: Path, plan: Plan, targets: Sequence[Path] = ()) -> set[Path]:
    """Store the plan, and return the outputs that are missing or stale. Call it before `make`.

    Snakemake deletes those without asking whose they are, so one that is not ours, or was changed, is refused here.
    """
    plan.save(out)
    (out / ERROR).unlink(missing_ok=True)
    command = _command(targets, "--summary", "--cores", 1)
    table = subprocess.run(command, cwd=out, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if table.returncode:
        _fail(out, f"Snakemake could not plan the jobs: {table.stderr.strip()[-500:]}")
    rows = table.stdout.splitlines()
    pending = {Path(row.partition("\t")[0]) for row in rows if row.endswith("update pending")}
    if pending:
        _protect(Output(out, COMMAND), plan, pending, [Path(row.partition("\t")[0]) for row in rows[1:]])
    return pending


def _protect(output: Output, plan: Plan, pending: set[Path], declared: list[Path]) -> None:
    """An output that was changed is refused even if it is not pending, since later stages would be redone from it."""
    changed = [output.folder / path for path in declared if output.is_changed(output.folder / path)]
    doomed = [output.folder / path for path in sorted(pending)]
    unknown = [path for path in doomed if path.exists() and not output.is_recorded(path)]
    output.check(*changed, *unknown, *(_beside_the_report(output, plan) if REPORT in pending else ()))
    output.set_aside(*unknown)  # Only those of the first release pass the check.


def _beside_the_report(output: Output, plan: Plan) -> list[Path]:
    named = [output.folder / name for name in (STUDY_RESULTS if plan.is_study else RUN_RESULTS)]
    made = [*output.folder.glob("tables/*"), *output.folder.glob("figures/*")]
    return named + list(filter(output.is_changed, made))


def make(
    out: Path, plan: Plan, targets: Sequence[Path] = (), where: Path | None = None, watch: Callable[[], object] = int
) -> None:
    """Run what is stale, here or through the profile `where`, and call `watch` meanwhile.

    Stages share Snakemake's standard output, which becomes our standard error. Its own log goes to a file.
    """
    (out / STATE).mkdir(exist_ok=True)
    if where:
        command = _command(targets, "--profile", where, "--jobs", plan.jobs)
    else:
        for_each_job = min(max(cores() // plan.jobs, 1), threads())
        command = _command(targets, "--cores", for_each_job * plan.jobs)
    with (out / LOG).open("w") as log, ExitStack() as until_cut:
        environment = until_cut.enter_context(lifeline.held(out / STATE))
        job = subprocess.Popen(
            command, cwd=out, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr, stderr=log
        )
        with job, until_cut.pop_all():  # The lifeline is cut before we wait for the job.
            _follow(job, watch)
    if job.returncode:
        _fail(out, f"a stage failed. See {out / LOG}, and {out / LOGS if plan.is_study else 'above'}")


def _follow(job: subprocess.Popen[bytes], watch: Callable[[], object]) -> None:
    try:
        while job.poll() is None:
            time.sleep(0.5)
            watch()
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here")
        raise


def _fail(out: Path, otherwise: str) -> None:
    """With the cause that a stage left, if there is one."""
    said = (out / ERROR).read_text() if (out / ERROR).exists() else ""
    if not said and shutil.disk_usage(out).free < 1 << 20:
        said = "No space left on device"
    raise UserError(f"in {out}: {said}" if said else otherwise)
