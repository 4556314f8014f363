"""The end of a study: the page, and its tables and figures as files."""

from pathlib import Path
from typing import Any

from riceleaf.pipeline.plan import CLEAN, COMMAND, EXPLORE, FIRST_PAPER, REPORT, RESULTS, SECOND_PAPER, Plan
from riceleaf.reports import charts, pages
from riceleaf.study import advice, audit, figures, tables
from riceleaf.study.outcomes import Outcomes
from riceleaf_tools.util import files, ownership
from riceleaf_tools.vision import images

TABLES = Path("tables")
FIGURES = Path("figures")
HEADINGS = {
    CLEAN: "Folds by scene",
    EXPLORE: "Exploring on validation",
    FIRST_PAPER: "The order of Haruna 2023",
    SECOND_PAPER: "The order of Bari 2021",
}
WARNINGS = {
    CLEAN: "",
    EXPLORE: "For choosing only: scored on the photos that picked the checkpoints.",
    FIRST_PAPER: "Inflated: in the order of Haruna 2023, copies of the test photos are trained on.",
    SECOND_PAPER: "Inflated: in the order of Bari 2021, versions of the test photos are trained on.",
}


def _section(study: Outcomes, reached: dict[str, tuple[int, int]]) -> dict[str, Any]:
    protocol = study.protocol
    warning = WARNINGS[study.protocol]
    pictures = {}
    for name, table in (made := tables.every(study)).items():
        table.save(TABLES / f"{protocol}_{name}", protocol, warning)
    for name, figure in figures.every(study).items():
        if warning:
            figure.suptitle(warning.replace(", ", ",\n"), color="#a35d00", fontsize=9)
        files.write(FIGURES / f"{protocol}_{name}.pdf", charts.encoded(figure, "pdf"))
        pictures[name] = charts.for_page(figure)
    return {
        "heading": HEADINGS[protocol],
        "warning": warning,
        "verdict": study.verdict(),
        "folds": study.folds,
        "reached": sum(reached[fold][0] for fold in study.folds),
        "scored": sum(reached[fold][1] for fold in study.folds),
        "stand_ins": sum(outcome.stands_in for pair in study.pairs for outcome in study.each(pair)),
        "tables": made,
        "figures": pictures,
        "samples": {name: images.read(Path(study.folds[0], name, "samples.png")).pixels for name in study.plan.gans},
    }


def _clear_earlier_tables() -> None:
    """Those of other settings must not be taken for this study's. A user's own files there stay."""
    output = ownership.Output(Path(), COMMAND)
    paths = [path for folder in (TABLES, FIGURES) for protocol in HEADINGS for path in folder.glob(f"{protocol}_*")]
    output.set_aside(*filter(output.may_be_from_first_release, paths))
    output.remove(*paths)


def write(plan: Plan) -> None:
    reached = audit.write(plan)
    _clear_earlier_tables()
    studies = [Outcomes(plan, protocol) for protocol in dict.fromkeys(plan.folds.values())]
    sections = {study.protocol: _section(study, reached) for study in studies}
    rows = [[*pair, *(float(study.map50(pair).mean()) for study in studies)] for pair in studies[0].pairs]
    beside = tables.Table("mAP50 under each protocol", ["detector", "arm", *sections], rows)
    results = {
        protocol: {key: section[key] for key in ("verdict", "warning", "reached", "scored")}
        | {name: [dict(zip(t.columns, row, strict=True)) for row in t.rows] for name, t in section["tables"].items()}
        for protocol, section in sections.items()
    }
    files.write_json(RESULTS, results)
    page = pages.render(
        "study.html",
        plan=plan,
        seeds=len(studies[0].seeds),
        advice=advice.of(studies[0]),
        sections=sections,
        beside=beside,
    )
    files.write(REPORT, page)
