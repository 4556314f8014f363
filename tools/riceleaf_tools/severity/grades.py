"""Grades on IRRI's Standard Evaluation System for Rice (SES), for the scales that rest on leaf area."""

import math

from riceleaf_tools.data import diseases

SOURCE = (
    "IRRI's Standard Evaluation System for Rice (SES 30, 32, 34 and 35), "
    "as given in version 5 of IRRI's rice trait dictionary (Crop Ontology CO_320)"
)
# The highest whole percentage of each grade. 0 stands for "less than 1%", and None for what area does not decide.
SCALES: dict[str, dict[int, int | None]] = {
    "bacterial_blight": {0: None, 5: 1, 12: 3, 25: 5, 50: 7, 100: 9},  # SES 35, for field tests.
    "blast": {3: None, 10: 5, 25: 6, 50: 7, 75: 8, 100: 9},  # SES 30. Grades 1 to 4 rest on the type of lesion.
    "brown_spot": {0: 1, 3: 2, 5: 3, 10: 4, 15: 5, 25: 6, 50: 7, 75: 8, 100: 9},  # SES 32.
    "leaf_scald": {0: 1, 5: 3, 25: 5, 50: 7, 100: 9},  # SES 34.
}


def grade(name: str | None, severity: float | None) -> int | None:
    """None for a disease without such a scale, and where no symptom was measured."""
    if not name or not severity:
        return None
    disease = diseases.matching([name], SCALES).get(name)
    if disease is None:
        return None
    percent = 0 if severity < 1 else math.floor(severity + 0.5)
    return next(grade for highest, grade in SCALES[disease].items() if percent <= highest)
