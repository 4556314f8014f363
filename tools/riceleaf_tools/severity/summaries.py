"""A survey's tables: a row for each photo, leaf, lesion, plot and date, and disease in a plot."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from riceleaf_tools.data import diseases
from riceleaf_tools.inference.diagnosis import DIAGNOSED
from riceleaf_tools.severity import dates, grades, statistics
from riceleaf_tools.severity.measuring import Leaf, pooled_severity
from riceleaf_tools.severity.trial import Placement

Row = dict[str, Any]
SYMPTOMATIC = 1.0  # The least severity at which a leaf counts as having symptoms.
COLUMNS = {
    "photos": (
        *("file", "plot", "answer", "class", "severity", "date", "confidence", "grade", "leaves", "lesions"),
        *("leaf_area_mm2", "symptom_area_mm2", "certainty", "same_leaf_as", "why_no_severity"),
    ),
    "leaves": (
        *("file", "plot", "date", "leaf", "severity", "grade", "lesions", "x", "y"),
        *("area_px", "symptom_area_px", "area_mm2", "symptom_area_mm2", "same_leaf_as"),
    ),
    "lesions": (
        *("file", "leaf", "lesion", "x", "y"),
        *("area_px", "length_px", "width_px", "area_mm2", "length_mm", "width_mm"),
    ),
    "plots": (
        *("plot", "date", "photos", "reshoots", "healthy", "diseased", "unsure", "unfamiliar"),
        *("incidence", "incidence_low", "incidence_high", "incidence_min", "incidence_max"),
        *("unmeasured", "leaves", "severity", "severity_low", "severity_high"),
        *("symptomatic", "symptomatic_low", "symptomatic_high", "audpc", "main_disease", "grade"),
    ),
    "diseases": (
        *("plot", "date", "class", "photos"),
        *("incidence", "incidence_low", "incidence_high", "incidence_min", "incidence_max"),
        *("leaves", "severity", "severity_low", "severity_high", "grade"),
    ),
}


@dataclass(frozen=True)
class Observation:
    """What was found in one photo."""

    file: str
    digest: str
    fingerprint: str
    answer: str
    name: str | None
    confidence: float | None
    leaves: list[Leaf]
    certainty: float
    reason: str

    @property
    def severity(self) -> float | None:
        return pooled_severity(self.leaves)

    @property
    def diagnosis(self) -> str | None:
        return self.name if self.answer == DIAGNOSED else None

    @property
    def is_diseased(self) -> bool:
        return self.diagnosis is not None and not diseases.is_healthy(self.diagnosis)


@dataclass(frozen=True)
class Sample:
    found: Observation
    place: Placement
    same_leaf_as: str | None = None  # The photo that counts in its stead.

    def in_mm(self, pixels: float, power: int = 1) -> float | None:
        scale = self.place.pixels_per_mm
        return round(pixels / scale**power, 3) if scale else None


def _row(table: str, values: Sequence[Any], extras: dict[str, str] | None = None) -> Row:
    """A column of the user's that is named like one of ours gets `your_` before it."""
    row = dict(zip(COLUMNS[table], (round(v, 3) if isinstance(v, float) else v for v in values), strict=True))
    return row | {f"your_{key}" if key in row else key: cell for key, cell in (extras or {}).items()}


def photo_row(sample: Sample) -> Row:
    found = sample.found
    place = sample.place
    sizes: list[float | None] = [None] * 5
    if found.leaves:
        sizes = [
            len(found.leaves),
            sum(len(leaf.lesions) for leaf in found.leaves),
            sample.in_mm(sum(leaf.area for leaf in found.leaves), 2),
            sample.in_mm(sum(leaf.symptom_area for leaf in found.leaves), 2),
            found.certainty,
        ]
    grade = grades.grade(found.diagnosis, found.severity)
    start = (found.file, place.plot, found.answer, found.name, found.severity, place.date, found.confidence, grade)
    return _row("photos", (*start, *sizes, sample.same_leaf_as, found.reason or None), place.extras)


def leaf_rows(sample: Sample) -> Iterator[Row]:
    for number, leaf in enumerate(sample.found.leaves, 1):
        where = (sample.found.file, sample.place.plot, sample.place.date, number)
        disease = (leaf.severity, grades.grade(sample.found.diagnosis, leaf.severity), len(leaf.lesions))
        pixels = [round(value) for value in (leaf.x, leaf.y, leaf.area, leaf.symptom_area)]
        millimetres = [sample.in_mm(area, 2) for area in (leaf.area, leaf.symptom_area)]
        yield _row("leaves", (*where, *disease, *pixels, *millimetres, sample.same_leaf_as), sample.place.extras)


def lesion_rows(sample: Sample) -> Iterator[Row]:
    for leaf_number, leaf in enumerate(sample.found.leaves, 1):
        for number, (x, y, area, length, width) in enumerate(leaf.lesions.tolist(), 1):
            pixels = [round(value, 1) for value in (x, y, area, length, width)]
            millimetres = (sample.in_mm(area, 2), sample.in_mm(length), sample.in_mm(width))
            yield _row("lesions", (sample.found.file, leaf_number, number, *pixels, *millimetres))


def by_visit(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The photos of each plot on each date. Plot 2 comes before plot 10, and photos without a date come last."""
    visits = defaultdict(list)
    for sample in samples:
        day = sample.place.date
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(12), sample.place.plot.casefold())
        visits[padded, sample.place.plot, day is None, dates.ordinal(day or 0)].append(sample)
    return [visits[key] for key in sorted(visits)]


def _counted(visit: Sequence[Sample]) -> list[Observation]:
    return [sample.found for sample in visit if sample.same_leaf_as is None]


def _severities(found: Iterable[Observation]) -> list[float]:
    return [leaf.severity for one in found for leaf in one.leaves]


def _incidence(count: int, found: Sequence[Observation], knows_healthy: bool) -> tuple[float | None, ...]:
    """Among the diagnosed, with its interval; then among all, if none or all of the undiagnosed had the disease.

    A model without a healthy class diagnoses only diseased leaves, so for it only the bounds mean anything.
    """
    diagnosed = sum(one.diagnosis is not None for one in found)
    estimate = statistics.proportion(count, diagnosed if knows_healthy else 0)
    return *estimate, 100 * count / len(found), 100 * (count + len(found) - diagnosed) / len(found)


def _plot_row(visit: Sequence[Sample], knows_healthy: bool) -> Row:
    found = _counted(visit)
    named = Counter(one.name for one in found if one.is_diseased)
    answers = Counter(one.answer for one in found)
    counts = (answers[DIAGNOSED] - named.total(), named.total(), answers["unsure"], answers["unfamiliar"])
    severities = _severities(found)
    severity = statistics.mean_percentage(severities)
    symptomatic = statistics.proportion(sum(value >= SYMPTOMATIC for value in severities), len(severities))
    main = next((name for name, count in named.items() if count > named.total() / 2), None)
    values = (
        *(visit[0].place.plot, visit[0].place.date, len(found), len(visit) - len(found), *counts),
        *_incidence(named.total(), found, knows_healthy),
        *(sum(not one.leaves for one in found), len(severities), *severity, *symptomatic),
        *(None, main, grades.grade(main, severity.value)),
    )
    listed = [sample.place.extras for sample in visit if sample.place.extras] or [{}]
    shared = {key: cell for key, cell in listed[0].items() if all(other[key] == cell for other in listed)}
    return _row("plots", values, shared)


def plot_rows(visits: Sequence[Sequence[Sample]], knows_healthy: bool) -> list[Row]:
    """Each row's AUDPC runs from the plot's first date to its own."""
    rows = [_plot_row(visit, knows_healthy) for visit in visits]
    curves = defaultdict[str, dict[int, float]](dict)
    for row in rows:
        if row["date"] is not None and row["severity"] is not None:
            curve = curves[row["plot"]]
            curve[dates.ordinal(row["date"])] = row["severity"]
            area = statistics.audpc(list(curve), list(curve.values()))
            row["audpc"] = None if area is None else round(area, 3)
    return rows


def disease_rows(visits: Sequence[Sequence[Sample]], knows_healthy: bool) -> Iterator[Row]:
    """Every disease of the survey in every plot, so that its absence counts. Severity is of the leaves that have it."""
    names = sorted({str(one.name) for visit in visits for one in _counted(visit) if one.is_diseased})
    for visit in visits:
        found = _counted(visit)
        for name in names:
            own = [one for one in found if one.diagnosis == name]
            severities = _severities(own)
            severity = statistics.mean_percentage(severities)
            start = (visit[0].place.plot, visit[0].place.date, name, len(own))
            incidence = _incidence(len(own), found, knows_healthy)
            yield _row("diseases", (*start, *incidence, len(severities), *severity, grades.grade(name, severity.value)))
