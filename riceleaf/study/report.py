"""The end of a study: the page, and its tables and figures as files."""

from pathlib import Path
from typing import Any

from riceleaf.pipeline.plan import CLEAN, EXPLORE, FIRST_PAPER, SECOND_PAPER, Plan
from riceleaf.reports import charts, pages
from riceleaf.study import audit, figures, tables
from riceleaf.study.outcomes import Outcomes
from riceleaf_tools.util import files
from riceleaf_tools.vision import images

TABLES, FIGURES = Path("tables"), Path("figures")
HEADINGS = {
    CLEAN: "Folds by scene",
    EXPLORE: "Exploring on validation",
    FIRST_PAPER: "The first paper's order",
    SECOND_PAPER: "The second paper's order",
}
WARNINGS = {
    CLEAN: "",
    EXPLORE: "For choosing only: scored on the photos that picked the checkpoints.",
    FIRST_PAPER: "Inflated: in the first paper's order, copies of the test photos are trained on.",
    SECOND_PAPER: "Inflated: in the second paper's order, versions of the test photos are trained on.",
}


def _section(study: Outcomes, reached: dict[str, tuple[int, int]]) -> dict[str, Any]:
    protocol, warning, pictures = study.protocol, WARNINGS[study.protocol], {}
    for name, table in (made := tables.every(study)).items():
        table.save(TABLES / f"{protocol}_{name}", protocol, warning)
    for name, figure in figures.every(study).items():
        if warning:
            figure.suptitle(warning.replace(", ", ",\n"), color="#a35d00", fontsize=9)
        files.write(FIGURES / f"{protocol}_{name}.pdf", charts.encoded(figure, "pdf"))
        pictures[name] = charts.encoded(figure)
    return {
        "heading": HEADINGS[protocol],
        "warning": warning,
        "verdict": study.verdict(),
        "parts": study.parts,
        "reached": sum(reached[part][0] for part in study.parts),
        "scored": sum(reached[part][1] for part in study.parts),
        "stand_ins": sum(outcome.stands_in for pair in study.pairs for outcome in study.each(pair)),
        "tables": made,
        "figures": pictures,
        "samples": {name: images.read(Path(study.parts[0], name, "samples.png")).pixels for name in study.plan.gans},
    }


def write(plan: Plan) -> None:
    reached = audit.write(plan)
    for protocol in HEADINGS:  # Those of other settings must not be taken for this study's.
        for folder, suffix in ((TABLES, "csv"), (TABLES, "tex"), (FIGURES, "pdf")):
            for path in folder.glob(f"{protocol}_*.{suffix}"):
                path.unlink()
    studies = [Outcomes(plan, protocol) for protocol in dict.fromkeys(plan.parts.values())]
    sections = {study.protocol: _section(study, reached) for study in studies}
    rows = [[*pair, *(float(study.map50(pair).mean()) for study in studies)] for pair in studies[0].pairs]
    beside = tables.Table("mAP50 under each protocol", ["detector", "arm", *sections], rows)
    results = {
        protocol: {key: section[key] for key in ("verdict", "warning", "reached", "scored")}
        | {name: [dict(zip(t.columns, row, strict=True)) for row in t.rows] for name, t in section["tables"].items()}
        for protocol, section in sections.items()
    }
    files.write_json(Path("results.json"), results)
    page = pages.render("study.html", plan=plan, seeds=len(studies[0].seeds), sections=sections, beside=beside)
    files.write(Path("report.html"), page)
