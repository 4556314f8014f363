"""`riceleaf study`: time the design, and let Snakemake run what is stale."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from riceleaf.pipeline import scheduler, workflow
from riceleaf.pipeline.plan import RESULTS, Plan, save_photos
from riceleaf.study import design, power, timing
from riceleaf_tools.data import splits
from riceleaf_tools.data.dataset import DataOptions
from riceleaf_tools.util import files
from riceleaf_tools.util.progress import say


def study(out: Path, source: DataOptions, request: design.Request) -> dict[str, Any]:
    """Returns the content of results.json: a section for each protocol."""
    chosen = design.make(out, source, request)
    for line in power.outlook(chosen.plan, chosen.photos):
        say(line)
    with _timed(out, source, chosen, request.recipe.minutes) as (plan, jobs):
        pending = scheduler.prepare(out, plan)
        jobs = [job for job in jobs if job.output in pending]
        if jobs:
            say(_duration(plan, jobs, request.recipe.minutes))
        if pending:
            progress = timing.Progress(out, jobs, plan.jobs)
            with progress.bar:
                scheduler.make(out, plan, where=chosen.profile, watch=progress.look)
    return dict(files.read_json(out / RESULTS))


def forecast(out: Path, source: DataOptions, request: design.Request) -> str:
    """What the study would run, for how long, and what it could find. It leaves `out` as it is."""
    chosen = design.make(out, source, request)
    with (
        tempfile.TemporaryDirectory(dir=Path() if chosen.profile else None) as scratch,  # A cluster must see it.
        _timed(Path(scratch), source, chosen, request.recipe.minutes) as (plan, jobs),
    ):
        lines = [timing.table(jobs), "This is the whole study. A rerun skips the jobs that are done."]
        return "\n".join([*lines, _duration(plan, jobs, request.recipe.minutes), *power.outlook(plan, chosen.photos)])


@contextmanager
def _timed(
    folder: Path, source: DataOptions, chosen: design.Design, minutes: float | None
) -> Iterator[tuple[Plan, list[timing.Job]]]:
    """Hold `folder`, lay the design out in it, and yield the plan that fits the time, with all its jobs."""
    with workflow.held(folder, is_study=True):
        splits.keep(chosen.data, folder, source)
        for fold, photos in chosen.photos.items():
            save_photos(folder / fold, photos)
        workflow.save_detectors(folder, chosen.configs)
        plan = replace(chosen.plan, corrections={fold: workflow.corrections(folder / fold) for fold in chosen.photos})
        trials = timing.pace_files(plan)
        if scheduler.prepare(folder, plan, trials):
            say("Timing a few steps of each network")
            scheduler.make(folder, plan, trials, chosen.profile)
        clock = timing.Clock(folder, plan, chosen.photos)
        if minutes:
            plan = clock.fit(plan, minutes)
        jobs = clock.jobs(plan)
        yield replace(plan, limits=timing.limits(jobs)), jobs


def _duration(plan: Plan, jobs: Sequence[timing.Job], minutes: float | None) -> str:
    lengths = [f"{steps} steps of {name}" for name, steps in plan.steps.items() if steps]
    lengths += [f"{gan.kimg:g} kimg of {name}" for name, gan in plan.gans.items() if gan.kimg]
    wall = timing.wall_minutes(jobs, plan.jobs)
    text = f"{len(jobs)} jobs, {plan.jobs} at a time, will take about {timing.duration(wall)}"
    if lengths:
        text += f", with {', '.join(lengths)}"
    if minutes and wall > minutes:
        text += f"\nNote: that is more than {minutes:g} minutes. Ask for fewer --folds, --seeds or arms, or fewer steps"
    return text
