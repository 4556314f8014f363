"""What a command may replace, delete or set aside."""

import pytest

from riceleaf_tools.util import files, folders, ownership
from riceleaf_tools.util.errors import UserError


def write(out, command="check", **contents):
    with ownership.writing(out, command) as output:
        for name, text in contents.items():
            files.write(out / "deep" / name, text)
    return output


def test_a_command_replaces_its_own_file_even_after_the_folder_has_moved(tmp_path):
    write(tmp_path / "a", page="one")
    write((tmp_path / "a").rename(tmp_path / "b"), page="two")
    assert (tmp_path / "b/deep/page").read_text() == "two"


def test_it_replaces_no_changed_file_nor_a_users_nor_another_commands(tmp_path):
    write(tmp_path, edited="one", theirs="one")
    (tmp_path / "deep/edited").write_text("mine")
    (tmp_path / "deep/dropped").write_text("mine")
    for command, name, said, kept in [
        ("check", "edited", "has changed since", "mine"),
        ("check", "dropped", "not this command's own", "mine"),
        ("detect", "theirs", "not this command's own", "one"),
    ]:
        with pytest.raises(UserError, match=f"{name}: .*{said}"):
            write(tmp_path, command, **{name: "two"})
        ownership.Output(tmp_path, command).remove(tmp_path / "deep" / name)
        assert (tmp_path / "deep" / name).read_text() == kept
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_kill_between_the_ledger_and_the_file_or_within_a_line_disowns_nothing(tmp_path):
    output = write(tmp_path, page="one")
    (tmp_path / "scratch").write_text("two")
    output.admit(tmp_path / "scratch", tmp_path / "deep/page")
    with (tmp_path / "deep" / ownership.LEDGER).open("a") as ledger:
        ledger.write('\n["page", "che')
    write(tmp_path, page="three")
    write(tmp_path, page="four")
    assert (tmp_path / "deep/page").read_text() == "four"


def test_a_file_that_the_user_puts_back_is_theirs(tmp_path):
    output = write(tmp_path, page="one")
    output.remove(page := tmp_path / "deep/page")
    assert not page.exists()
    page.write_text("one")
    write(tmp_path, page="one").remove(page)
    assert page.exists()


def test_a_folder_of_the_first_release_is_written_in_and_loses_nothing(tmp_path):
    files.write(tmp_path / folders.OUTPUT_MARK, "")
    files.write(tmp_path / "deep/page", "old")
    write(tmp_path, page="one")
    write(tmp_path, page="two")
    assert [path.read_text() for path in sorted(tmp_path.rglob("page"))] == ["two", "old"]
    assert folders.walk(tmp_path) == [tmp_path / "deep/page"]


def test_earlier_results_move_but_for_corrected_labels_and_the_users_files(tmp_path):
    out, table = tmp_path / "out", tmp_path / "boxes.csv"
    for day in ("monday", "tuesday", "wednesday"):
        with ownership.writing(out, "detect", elsewhere=[table]) as output:
            output.keep_earlier_results()
            for path in (table, out / f"{day}.jpg", out / f"{day}.xml"):
                files.write(path, day)
        (out / "monday.xml").write_text("corrected")
        (out / "notes.txt").write_text("mine")
    assert [path.name for path in folders.walk(out)] == ["monday.xml", "notes.txt", "wednesday.jpg", "wednesday.xml"]
    assert [path.name for path in folders.walk(out / "earlier/1")] == ["boxes.csv", "monday.jpg"]
    assert (out / "earlier/2/boxes.csv").read_text() == "tuesday"
    with pytest.raises(UserError, match=r"notes\.txt: is not this command's own"):
        ownership.Output(out, "detect", [out / "notes.txt"]).keep_earlier_results()
    assert table.read_text() == "wednesday"
