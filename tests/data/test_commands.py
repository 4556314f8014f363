import hashlib
import http.server
import io
import json
import os
import shutil
import sys
import threading
import zipfile

import pytest
from helpers import CASES, SHARED, as_rows, labelled_folder, needs_shared, riceleaf, save, texture
from pycocotools.coco import COCO

from riceleaf_tools.data import dataset, fetch
from riceleaf_tools.util import files, folders
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images


def content(*folders):
    return sorted((photo.size, as_rows(photo.boxes)) for photo in dataset.load(folders).labelled)


def test_convert_goes_round_all_formats_without_losing_a_box(tmp_path):
    names = ("exif-stored", "many-spots", "healthy-leaf", "non-ascii", "same-stem", "size-zero")
    sources = [CASES / name for name in names] + [tmp_path / "odd"]
    save(tmp_path / "odd/classes.jpg", texture(1), [("no", 0, 0, 160, 120), ("a: b", 10.25, 3.5, 20.75, 9)])
    expected = content(*sources)
    for kind in ("coco", "yolo", "voc"):
        riceleaf("convert", *sources, "--out", tmp_path / kind, "--to", kind)
        sources = [tmp_path / kind]
        assert content(*sources) == expected
    for image in COCO(tmp_path / "coco/annotations.json").dataset["images"]:
        picture = images.read(tmp_path / "coco" / image["file_name"])
        assert (picture.size, picture.orientation) == ((image["width"], image["height"]), 0)
    assert (
        "not empty" in riceleaf("convert", CASES / "yolo", "--out", tmp_path / "voc", "--to", "voc", fails=True).stderr
    )


def test_check_finds_copies_disagreements_and_leaks(tmp_path):
    data = labelled_folder(tmp_path / "data", 6)
    save(data / "agrees.jpg", texture(0)[:, ::-1], [("blast", 100, 10, 140, 40)])
    save(data / "differs.jpg", texture(1)[::-1], [("<b>x</b>", 20, 80, 60, 110)])
    save(data / "bare.jpg", texture(20))
    found = json.loads(riceleaf("check", data, "--json", "--out", tmp_path / "out").stdout)
    assert [found[key] for key in ("photos", "labelled", "boxes", "distinct")] == [9, 8, 8, 7]
    assert found["classes"]["blast"]["box_side"]["median"] == 64  # A quarter of each side, at 256 px.
    assert found["unlabelled"] == [str(data / "bare.jpg")]
    assert [entry["files"] for entry in found["disagreements"]] == [
        [str(data / "differs.jpg"), str(data / "tungro/1.jpg")]
    ]
    page = (tmp_path / "out/check.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>x" not in page

    (split := tmp_path / "split.csv").write_text("file,split\nagrees.jpg,test\nblast/0.jpg,train\n")
    result = riceleaf("check", data, "--split", split, "--json", "--out", tmp_path / "out", fails=True)
    assert json.loads(result.stdout)["leaks"] == ["agrees.jpg (test), blast/0.jpg (train)"]


def test_check_finds_leaks_between_folders_named_like_splits(tmp_path):
    save(tmp_path / "data/train/a.jpg", texture(0), [])
    save(tmp_path / "data/valid/b.jpg", texture(0)[::-1], [])
    found = json.loads(riceleaf("check", tmp_path / "data", "--json", "--out", tmp_path / "out").stdout)
    assert found["folder_leaks"] == ["train/a.jpg (train), valid/b.jpg (val)"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_in_a_foreign_encoding_pass_through(tmp_path):
    folder = shutil.copytree(CASES / "exif-upright", tmp_path / "data")
    for path in list(folder.iterdir()):
        path.rename(path.with_stem(os.fsdecode("稻瘟".encode("gbk"))))
    save(folder / os.fsdecode(b"caf\xe9.jpg"), texture(0))
    for command in (["check"], ["records"], ["convert", "--to", "voc"], ["filter"]):
        riceleaf(*command, folder, "--out", tmp_path / command[0], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert content(tmp_path / "convert") == content(folder)


@pytest.mark.parametrize("case", ["cut-short", "far-outside"])
def test_check_lists_bad_files_and_fails(tmp_path, case):
    result = riceleaf("check", CASES / case, "--out", tmp_path, fails=True)
    assert "Bad files" in result.stdout
    assert case in result.stderr


@pytest.fixture
def server():
    """Serves `server.files` as a zip archive, on loopback."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with zipfile.ZipFile(body := io.BytesIO(), "w") as archive:
                for name, data in self.server.files.items():
                    archive.writestr(f"repository-abc/{name}", data)
            self.send_response(200 if self.path == "/set.zip" else 404)
            self.end_headers()
            self.wfile.write(body.getvalue())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.url, running.files = f"http://127.0.0.1:{running.server_port}/set.zip", {}
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def test_fetch_writes_only_what_the_authors_published(tmp_path, server):
    published = {"blast/a.JPG": b"photo", "blast/a.xml": b"labels"}
    digest = files.digest({name: hashlib.sha256(data).hexdigest() for name, data in published.items()})
    source = fetch.PublicSet(server.url, ("blast",), digest, "By the authors.")
    for wrong in ({"blast/a.xml": b"changed"}, {"blast/../../b.jpg": b"extra"}):
        server.files = published | wrong
        with pytest.raises(UserError, match="not those that the authors published"):
            fetch.download(source, tmp_path)
        assert not folders.walk(tmp_path)
    server.files = published | {"README.md": b"", "blast/desktop.ini": b""}
    fetch.download(source, tmp_path)
    written = {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in folders.walk(tmp_path)}
    assert written == published | {"CREDIT.md": b"By the authors.\n"}
    (tmp_path / "blast/a.xml").write_text("corrected")
    with pytest.raises(UserError, match="would be overwritten"):
        fetch.download(source, tmp_path)


def test_fetch_names_an_address_that_fails(tmp_path, server):
    result = riceleaf("fetch", "field", "--out", tmp_path, "--url", server.url + "x", fails=True)
    assert "set.zipx: could not be downloaded (Not Found)" in result.stderr


@needs_shared
def test_the_pinned_digest_is_that_of_the_authors_files():
    lines = (SHARED / "data/field_upstream.sha256").read_text().splitlines()
    listed = {line[66:]: line[:64] for line in lines if line.lower().endswith((".jpg", ".png", ".xml"))}
    assert files.digest(listed) == fetch.FIELD.digest
