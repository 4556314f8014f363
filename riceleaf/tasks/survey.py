"""`riceleaf survey`: incidence and severity for the plots of a trial."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from riceleaf import loading
from riceleaf.reports import survey_page
from riceleaf.tasks.survey_photos import Observer, Pictures
from riceleaf_tools import SHIPPED_WEIGHTS
from riceleaf_tools.data import diseases
from riceleaf_tools.inference import inputs
from riceleaf_tools.severity import dates, reshoots, summaries, trial
from riceleaf_tools.severity.summaries import Row, Sample
from riceleaf_tools.util import files, folders, ownership, tables
from riceleaf_tools.util.errors import UserError, listing
from riceleaf_tools.util.progress import bar
from riceleaf_tools.vision import images

PAGE = "survey.html"
WRITTEN = ".survey-tables"  # A digest of what the tables say.


@dataclass(repr=False)
class Survey:
    """Each table is a list of rows, with the columns of its CSV. `pandas.DataFrame(survey.plots)` takes one."""

    samples: list[Sample]
    photos: list[Row]
    leaves: list[Row]
    plots: list[Row]
    diseases: list[Row]
    notes: list[str]
    problems: list[str] = field(default_factory=list)  # One for each photo that could not be read.
    reused: int = 0  # Photos that an earlier run had measured.
    earlier: Path | None = None  # Where the last run's results went.

    @property
    def lesions(self) -> Iterator[Row]:
        """Made as they are read, since there may be millions."""
        return (row for sample in self.samples for row in summaries.lesion_rows(sample))

    def __repr__(self) -> str:
        return f"<Survey of {len(self.photos)} photos in {len({row['plot'] for row in self.plots})} plots>"


def survey(
    folder: Path,
    out: Path,
    model: Path | None = None,
    plots: Path | None = None,
    pixels_per_mm: float | None = None,
    date_order: str | None = None,
    camera_dates: bool = False,
    find_reshoots: bool = True,
) -> Survey:
    """Measures the photos in `folder` that `out` does not hold yet, and writes the tables and the page there."""
    if pixels_per_mm is not None and not 0 < pixels_per_mm < math.inf:
        raise UserError(f"pixels_per_mm must be a number above 0, not {pixels_per_mm}")
    if date_order not in (None, *dates.ORDERS):
        raise UserError(f"date_order must be {' or '.join(dates.ORDERS)}, not {date_order!r}")
    if not folder.is_dir():
        folders.walk(folder)  # It says what is wrong.
    paths = inputs.named_files([folder], images.is_photo, "photos")
    placements = {name: trial.by_folders(folder, name, pixels_per_mm) for name in paths}
    if camera_dates:
        placements = {name: replace(p, date=p.date or dates.from_camera(paths[name])) for name, p in placements.items()}
    if plots:
        placements = trial.with_sheet(placements, plots, date_order)
    _check_output(folder, out, plots)
    loaded = loading.load(model)
    pictures = Pictures.for_each(list(paths), out)

    with ownership.writing(out, "survey") as output:
        output.check(*(path for path in _results(out) if not output.is_recorded(path)))
        observer = Observer(loaded, _identity(loaded.path), output, pictures)
        samples = [Sample(found, placements[found.file]) for found in observer.observe(paths)]
        if not samples:
            raise UserError(listing(f"{folder}: no photo could be read", observer.problems))
        samples = _with_reshoots(samples, paths, pictures, find_reshoots)
        result = summarised(samples, knows_healthy=any(map(diseases.is_healthy, loaded.classes)))
        result.problems = observer.problems
        _write(result, output, pictures)
        return replace(result, reused=observer.reused, earlier=output.earlier)


def _results(out: Path) -> list[Path]:
    return [*(out / f"{table}.csv" for table in summaries.COLUMNS), out / PAGE]


def _check_output(folder: Path, out: Path, plots: Path | None) -> None:
    folders.check_output(out, [folder])
    if folder.resolve().is_relative_to(out.resolve()) and (out / folders.OUTPUT_MARK).exists():
        raise UserError(f"{folder}: is among the results in {out}. Choose a new folder for --out")
    if plots and plots.resolve() in map(Path.resolve, _results(out)):
        raise UserError(f"{plots}: is where one of the results goes. Move it, or choose another folder for --out")


def _identity(model: Path | None) -> str:
    """A digest of the weights. A model that is a folder may be large, and is known by its files' sizes and times."""
    parts: list[object] = [files.digest_file(path) for path in sorted(SHIPPED_WEIGHTS.glob("*.onnx"))]
    if model and model.is_file():
        parts.append(files.digest_file(model))
    elif model:
        found = (
            path for path in sorted(model.rglob("*.*")) if path.suffix in (".safetensors", ".onnx", ".pb", ".json")
        )
        parts += [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in found]
    return files.digest(parts)


def _with_reshoots(
    samples: Sequence[Sample], paths: Mapping[str, Path], pictures: Mapping[str, Pictures], by_content: bool
) -> list[Sample]:
    """Of the photos of one leaf in one plot on one date, only the best counts. The user's names outrank matching."""
    counted: dict[str, str] = {}
    for visit in bar("Finding re-shoots", summaries.by_visit(samples)):
        keys: dict[str, object] = {s.found.file: s.place.leaf or (s.found.file,) for s in visit}
        unnamed = [sample.found for sample in visit if by_content and not sample.place.leaf]
        shots = [reshoots.Shot(paths[o.file], pictures[o.file].mask, o.digest, o.fingerprint) for o in unnamed]
        keys.update(zip((found.file for found in unnamed), reshoots.group(shots).tolist(), strict=True))
        groups = defaultdict(list)
        for sample in visit:
            groups[keys[sample.found.file]].append(sample.found)
        for group in groups.values():
            best = max(group, key=lambda found: (bool(found.leaves), found.diagnosis is not None, found.certainty))
            counted |= {found.file: best.file for found in group if found is not best}
    return [replace(sample, same_leaf_as=counted.get(sample.found.file)) for sample in samples]


def summarised(samples: list[Sample], knows_healthy: bool) -> Survey:
    visits = summaries.by_visit(samples)
    return Survey(
        samples,
        photos=[summaries.photo_row(sample) for sample in samples],
        leaves=[row for sample in samples for row in summaries.leaf_rows(sample)],
        plots=summaries.plot_rows(visits, knows_healthy),
        diseases=list(summaries.disease_rows(visits, knows_healthy)),
        notes=list(_notes(samples, knows_healthy)),
    )


def _notes(samples: Sequence[Sample], knows_healthy: bool) -> Iterator[str]:
    for reason, count in Counter(sample.found.reason for sample in samples if sample.found.reason).items():
        yield f"{count} photo(s) have no severity. {reason}"
    if count := sum(sample.same_leaf_as is not None for sample in samples):
        yield f"{count} photo(s) show a leaf again, and do not count for their plot. See same_leaf_as in photos.csv."
    unlisted = [sample.found.file for sample in samples if not sample.place.is_listed]
    if 0 < len(unlisted) < len(samples):
        yield f"{len(unlisted)} photo(s) are not in your CSV, so their folders give their plots (first: {unlisted[0]})."
    undated = [sample.found.file for sample in samples if sample.place.date is None]
    if 0 < len(undated) < len(samples):
        yield f"{len(undated)} photo(s) have no date, and are left out of the AUDPC (first: {undated[0]})."
    spans = defaultdict(list)
    for place in (visit[0].place for visit in summaries.by_visit(s for s in samples if s.found.leaves)):
        if place.date is not None:
            spans[place.plot].append(place.date)
    if len({(days[0], days[-1]) for days in spans.values() if len(days) > 1}) > 1:
        yield "The plots' first or last dates differ, so their AUDPCs cannot be compared as they stand."
    if not knows_healthy:
        yield "This model has no healthy class, so incidence has only its bounds. See also the symptomatic leaves."


def _write(result: Survey, output: ownership.Output, pictures: Mapping[str, Pictures]) -> None:
    """Tables that said something else, or that somebody has edited, move to `earlier/`."""
    out = output.folder
    text = repr([result.photos, result.plots, result.problems, [sample.found.digest for sample in result.samples]])
    digest = files.digest(text).encode()
    if not files.holds(out / WRITTEN, digest) or any(map(output.is_changed, _results(out))):
        output.set_aside(*filter(output.is_recorded, _results(out)))
    files.write(out / WRITTEN, digest)
    encoding = "utf-8" if text.isascii() else "utf-8-sig"  # Without that mark, Excel garbles other letters.
    for table, own in summaries.COLUMNS.items():
        rows: Iterable[Row] = getattr(result, table)
        columns = list(own) if table == "lesions" else list(dict.fromkeys([*own, *(k for row in rows for k in row)]))
        tables.write_csv(out / f"{table}.csv", columns, ([row.get(name) for name in columns] for row in rows), encoding)
    overlays = {name: own.overlay for name, own in pictures.items()}
    warnings = [*(f"Left out: {problem}" for problem in result.problems), *result.notes]
    files.write(out / PAGE, survey_page.render(result.photos, result.plots, warnings, overlays, out))
