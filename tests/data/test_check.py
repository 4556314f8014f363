import json
import re

import pytest
from helpers import labelled_folder, save, texture

from riceleaf.tasks import check_page, findings
from riceleaf_tools.data.dataset import DataOptions
from riceleaf_tools.util.errors import UserError


def check(folder):
    return findings.check(DataOptions([folder]))


def verdict(found):
    return re.search(r'id="verdict" class="(.*?)"', check_page.render(found).decode())[1]


def test_class_folders_are_labels_and_a_photo_in_two_is_a_conflict(tmp_path):
    for seed in range(4):
        save(tmp_path / f"{['blast', 'brown_spot'][seed % 2]}/{seed}.jpg", texture(seed))
    save(tmp_path / "blast/again.jpg", texture(0)[::-1])
    save(tmp_path / "brown_spot/mirrored.jpg", texture(2)[:, ::-1])
    found = check(tmp_path)
    assert (found.class_only, found.unlabelled, sum(found.splits.values())) == (6, [], 6)
    assert found.image_classes == {"blast": {"photos": 3, "distinct": 2}, "brown_spot": {"photos": 3, "distinct": 3}}
    pair = [str(tmp_path / "blast/2.jpg"), str(tmp_path / "brown_spot/mirrored.jpg")]
    assert json.loads(json.dumps(found.as_json()))["conflicts"] == [{"files": pair, "classes": ["blast", "brown_spot"]}]
    for text in (str(found), check_page.render(found).decode()):
        assert "Class conflicts: 1" in text
        assert all(path in text for path in pair)


def test_boxes_that_contradict_their_folder_are_a_conflict(tmp_path):
    labelled_folder(tmp_path, 2)
    save(tmp_path / "blast/wrong.jpg", texture(5), [("tungro", 1, 1, 9, 9)])
    save(tmp_path / "blast/both.jpg", texture(6), [("blast", 1, 1, 9, 9)] + [("tungro", 20, 20, 40, 40)] * 2)
    [conflict] = check(tmp_path).conflicts
    assert str(conflict) == f"{tmp_path / 'blast/wrong.jpg'} (filed under blast, but labelled tungro)"


def test_each_different_labelling_is_named_with_its_file_and_what_differs(tmp_path):
    first = [("blast", 10, 10, 30, 30), ("blast", 50, 50, 90, 90)]
    save(tmp_path / "a.jpg", texture(0), first)
    save(tmp_path / "b.jpg", texture(0)[:, ::-1], [("blast", 130, 10, 150, 30), ("blast", 70, 50, 110, 90)])
    save(tmp_path / "c.jpg", texture(0), [("tungro", 10, 10, 30, 30), ("blast", 50, 50, 60, 60)])
    save(tmp_path / "d.jpg", texture(0)[::-1], [("blast", 10, 90, 30, 110), ("blast", 140, 1, 150, 9)])
    found = check(tmp_path)
    [entry] = found.as_json()["disagreements"]
    assert [(one["label_files"], one["difference"]) for one in entry["labellings"]] == [
        ([str(tmp_path / "a.xml"), str(tmp_path / "b.xml")], None),
        ([str(tmp_path / "c.xml")], "calls 1 box tungro instead of blast, draws 1 box to another size"),
        ([str(tmp_path / "d.xml")], "has 1 extra box, lacks 1 box"),
    ]
    page = check_page.render(found).decode()
    assert "This one has 1 extra box, lacks 1 box." in page
    assert "d.jpg (boxes in d.xml)" in page


def test_the_page_opens_green_only_when_nothing_needs_mending(tmp_path):
    labelled_folder(tmp_path, 20)
    assert verdict(check(tmp_path)) == "verdict"
    save(tmp_path / "blast/copy.jpg", texture(0), [("blast", 100, 80, 140, 110)])
    assert verdict(check(tmp_path)) == "warning"
    (tmp_path / "blast/copy.xml").write_text("<annotation>")
    assert verdict(check(tmp_path)) == "warning stop"


def test_a_set_without_one_usable_photo_still_gets_its_page(tmp_path):
    (tmp_path / "a.jpg").write_text("no photo")
    found = check(tmp_path)
    assert (found.photos, len(found.faults), verdict(found)) == (0, 1, "warning stop")


def test_an_edited_page_is_not_replaced(tmp_path):
    found = check(labelled_folder(tmp_path / "data", 2))
    check_page.save(found, tmp_path / "out")
    (page := check_page.save(found, tmp_path / "out")).write_text("mine")
    with pytest.raises(UserError, match=r"check\.html: has changed"):
        check_page.save(found, tmp_path / "out")
    assert page.read_text() == "mine"
