import pytest
from helpers import as_boxes, as_rows, contents, save
from spots import BLUE, RED, picture, searcher

from riceleaf.tasks import labelling
from riceleaf.tasks.labelling import judge
from riceleaf_tools.data import dataset, diseases
from riceleaf_tools.formats import voc
from riceleaf_tools.util import files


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


def spotted(path, *colours, boxes=None, shift=0):
    spots = [(colour, 10 + 40 * k, 10 + shift, 30 + 40 * k, 30 + shift) for k, colour in enumerate(colours)]
    return save(path, picture(128, 128, *spots), boxes)


def label(folder, **options):
    photos = dataset.load([folder]).photos
    return labelling.label(folder, photos, searcher(("blast", "tungro")), **options), photos


def proposed(xml):
    labels = voc.read(xml)
    return list(labels.boxes.names), labels.proposal.usable


@pytest.mark.parametrize("has_persons_boxes", [False, True])
def test_boxes_take_their_folders_class_and_those_in_healthy_are_doubtful(has_persons_boxes, tmp_path):
    spotted(tmp_path / "Rice_Blast/a.png", RED, BLUE)
    spotted(tmp_path / "Rice_Blast/b.png", BLUE)
    spotted(tmp_path / "scald/c.png", RED, BLUE)
    spotted(tmp_path / "HealthyLeaf/d.png", RED)
    spotted(tmp_path / "HealthyLeaf/e.png")
    if has_persons_boxes:
        for name in ("Rice_Blast", "scald"):
            spotted(tmp_path / name / "mine.png", RED, boxes=[(name, 1, 1, 9, 9)])
    for _ in range(2):
        label(tmp_path)
        assert {name: proposed(next(tmp_path.rglob(f"{name}.xml"))) for name in "abcd"} == {
            "a": (["Rice_Blast"], True),
            "b": (["Rice_Blast"], False),
            "c": (["scald", "scald"], False),
            "d": (["Rice_Blast"], False),
        }
        assert not (tmp_path / "HealthyLeaf/e.xml").exists()


def test_folders_that_are_not_classes_give_none(tmp_path):
    spotted(tmp_path / "monday/a.png", RED)
    label(tmp_path)
    assert proposed(tmp_path / "monday/a.xml") == (["blast"], True)
    for plot in ("plot 1", "plot 2"):
        spotted(tmp_path / f".trial/{plot}/a.png", RED)
    label(tmp_path / ".trial")
    assert proposed(tmp_path / ".trial/plot 2/a.xml") == (["blast"], True)
    spotted(tmp_path / "tuesday/b.png", BLUE)
    label(tmp_path, by_folder=False)
    assert proposed(tmp_path / "tuesday/b.xml")[0] == ["tungro"]


def test_classes_take_turns_with_their_most_doubtful_photo_and_copies_go_last(tmp_path):
    spotted(tmp_path / "blast/clear.png", RED)
    spotted(tmp_path / "blast/mixed.png", RED, BLUE)
    spotted(tmp_path / "blast/mixed_copy.png", RED, BLUE)
    spotted(tmp_path / "blast/wrong.png", BLUE)
    spotted(tmp_path / "tungro/clear.png", BLUE, shift=40)
    order = [photo.name for photo in labelling.by_usefulness(label(tmp_path)[1])]
    assert order == [
        f"{name}.png" for name in ("blast/wrong", "tungro/clear", "blast/mixed", "blast/clear", "blast/mixed_copy")
    ]
    assert order == [photo.name for photo in labelling.by_usefulness(dataset.load([tmp_path]).photos)]


@pytest.mark.parametrize("min_score", [0.1, 0.99])
def test_a_proposal_with_any_edit_is_neither_renewed_nor_deleted(min_score, tmp_path):
    xml = spotted(tmp_path / "a.png", RED).with_suffix(".xml")
    label(tmp_path)
    assert as_rows(voc.read(xml).boxes) == [["blast", 10, 10, 30, 30]]
    files.write(xml, xml.read_text().replace("Unspecified", "Frontal"))
    before = contents(tmp_path)
    assert label(tmp_path, min_score=min_score)[0][labelling.PERSONS] == 1
    assert contents(tmp_path) == before


def test_names_are_matched_whatever_their_spelling_but_never_two_to_one():
    known = ["blast", "neck_blast", "bacterial_blight", "sheath_blight", "healthy"]
    names = ["LeafBlast", "Neck Blast", "Bacterial leaf blight", "normal", "leaf_smut"]
    assert list(map(diseases.matching(names, known).get, names)) == [*known[:3], "healthy", None]
    assert diseases.matching(["blast", "leaf blast"], known) == {"blast": "blast"}
