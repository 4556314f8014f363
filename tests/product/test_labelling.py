import pytest
from helpers import as_boxes

from riceleaf.tasks.labelling import judge


@pytest.mark.parametrize(
    ("scores", "only", "kept", "usable"),
    [
        ([("blast", 0.9), ("blast", 0.5), ("tungro", 0.6)], "Blast", 2, True),
        ([("blast", 0.9), ("tungro", 0.6)], None, 2, True),
        ([("blast", 0.6), ("tungro", 0.8)], "blast", 1, False),  # It looks more like another disease.
        ([("blast", 0.42)], "blast", 1, False),  # Barely a lesion.
        ([("blast", 0.9), ("blast", 0.35), ("blast", 0.35)], "blast", 1, False),  # Most lesions would go unlabelled.
        ([("tungro", 0.9)], "blast", 0, False),
        ([], "blast", 0, False),
    ],
)
def test_proposals_keep_to_the_generated_class_and_doubt_leaves_them_out(scores, only, kept, usable):
    found = as_boxes([(name, 0, 0, 10, 10) for name, _ in scores], [score for _, score in scores])
    boxes, _, sure = judge(found, only, 0.4)
    assert (len(boxes), sure) == (kept, usable)
    assert not only or set(boxes.names) <= {"blast"}
