"""`riceleaf study`: time the design, and let Snakemake run what is stale."""

import tempfile
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from riceleaf.pipeline import workflow
from riceleaf.pipeline.plan import (
    Plan,
    save_photos,
)
from riceleaf.study import design, timing
from riceleaf_tools.data import splits
from riceleaf_tools.data.dataset import Photo
from riceleaf_tools.util import files
from riceleaf_tools.util.progress import say


def study(out: Path, dry_run: bool, minutes: float | None, profile: str | None, **given: Any) -> None:
    where = workflow.profile(profile) if profile else None
    plan, detectors, divided, data = design.make(out, bool(where), **given)
    # A dry run leaves `out` as it is. A cluster's nodes must see where it works instead.
    with tempfile.TemporaryDirectory(dir=Path() if where else None) if dry_run else nullcontext(out) as place:
        folder = Path(place)
        with workflow.held(folder, is_study=True):
            splits.keep(data, folder, given["source"])
            for part, photos in divided.items():
                save_photos(folder / part, photos)
            workflow.save_detectors(folder, detectors)
            plan = replace(plan, corrections={part: workflow.corrections(folder / part) for part in plan.parts})
            _carry_out(folder, plan, divided, minutes, where, dry_run)
    if not dry_run:
        for section in files.read_json(out / "results.json").values():
            print(f"{section['verdict']} {section['warning']}".strip())
        print(f"Open {out / 'report.html'}")


def _carry_out(
    folder: Path, plan: Plan, divided: dict[str, list[Photo]], minutes: float | None, where: Path | None, dry_run: bool
) -> None:
    if not all((folder / path).exists() for path in timing.pace_files(plan)):
        say("Timing a few steps of each network")
    workflow.make(folder, plan, timing.pace_files(plan), where)
    clock = timing.Clock(folder, plan, divided)
    jobs = clock.jobs(plan := clock.fit(plan, minutes) if minutes else plan)
    plan = replace(plan, limits=timing.limits(jobs))
    if dry_run:
        print(timing.table(jobs), "This is the whole study. A rerun skips the jobs that are done.", sep="\n")
    else:
        pending = workflow.pending(folder, plan)
        jobs = [job for job in jobs if job.output.as_posix() in pending]
    lengths = [f"{steps} steps of {name}" for name, steps in plan.steps.items() if steps]
    lengths += [f"{gan.kimg:g} kimg of {name}" for name, gan in plan.gans.items() if gan.kimg]
    wall = timing.wall_minutes(jobs, plan.jobs)
    if jobs:
        line = f"{len(jobs)} jobs, {plan.jobs} at a time, will take about {timing.duration(wall)}"
        (print if dry_run else say)(line + f", with {', '.join(lengths)}" * bool(lengths))
    if minutes and wall > minutes:
        say(f"Note: that is more than {minutes:g} minutes. Ask for fewer --folds, --seeds or arms, or shorter training")
    if not dry_run:
        with (progress := timing.Progress(folder, jobs, plan.jobs)).bar:
            workflow.make(folder, plan, where=where, watch=progress.look)
