"""LabelImg itself reads and writes our XML, and works under `riceleaf annotate`."""

import os
import shutil
import subprocess
import sys
import time

import pytest
from helpers import as_boxes, as_rows, save, texture
from libs.pascal_voc_io import PascalVocReader, PascalVocWriter

from riceleaf_tools.data import dataset
from riceleaf_tools.formats import voc
from riceleaf_tools.formats.labels import Proposal
from riceleaf_tools.util import files
from riceleaf_tools.vision.boxes import Boxes


def propose(path, doubt, boxes):
    files.write(path.with_suffix(".xml"), voc.dumps(path, (160, 120), boxes, Proposal(doubt, doubt < 0.5, "key")))


def test_labelimg_round_trips_a_proposal_and_makes_it_a_persons(tmp_path):
    boxes = Boxes.of([[20, 10, 60, 40], [1, 1, 160, 120]], ["稻瘟病", "a<b"], difficult=[False, True])
    propose(photo := save(tmp_path / "a.jpg", texture(0)), 0.2, boxes)
    xml = photo.with_suffix(".xml")
    assert not voc.is_persons(xml)
    reader, writer = PascalVocReader(str(xml)), PascalVocWriter("folder", "a.jpg", (120, 160, 3))
    assert not reader.verified
    for name, (low, _, high, _), _, _, difficult in reader.get_shapes():
        writer.add_bnd_box(*low, *high, name, difficult)
    writer.save(str(xml))
    again = voc.read(xml)
    assert (as_rows(again.boxes), again.boxes.difficult.tolist()) == (as_rows(boxes), [False, True])
    assert voc.is_persons(xml)


@pytest.fixture
def screen(tmp_path):
    """The environment of a virtual screen, with a home folder of its own for LabelImg's settings."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-screen", "0", "1280x900x24"], stdout=subprocess.PIPE) as server:
        yield os.environ | {
            "DISPLAY": f":{int(server.stdout.readline())}",
            "HOME": str(tmp_path),
            "QT_QPA_PLATFORM": "xcb",
        }
        server.terminate()


def test_a_person_can_open_draw_zoom_scroll_and_save(tmp_path, screen):
    folder = tmp_path / "photos"
    for index, doubt in enumerate([0.1, 0.8]):
        propose(save(folder / f"{index}.jpg", texture(index)), doubt, as_boxes([("blast", 2, 2, 20, 12)]))

    def xdotool(*words):
        printed = subprocess.check_output(["xdotool", *map(str, words)], env=screen, text=True, timeout=90)
        time.sleep(1)
        return printed

    with subprocess.Popen([sys.executable, "-m", "riceleaf", "annotate", folder], env=screen) as program:
        try:
            window = xdotool("search", "--sync", "--onlyvisible", "--name", r"labelImg .*1\.jpg").split()[
                0
            ]  # Most doubtful.
            xdotool(
                "windowmove",
                window,
                0,
                0,
                "windowsize",
                window,
                1280,
                900,
                "windowfocus",
                window,
                "mousemove",
                400,
                350,
            )
            xdotool("key", "w")
            xdotool("mousemove", 410, 360, "mousedown", 1, "mousemove", 500, 450, "mousemove", 600, 550, "mouseup", 1)
            xdotool("type", "tungro")
            xdotool("key", "Return")
            xdotool(
                "windowfocus", window, "mousemove", 700, 400, "keydown", "ctrl", "click", 4, "click", 4, "keyup", "ctrl"
            )
            xdotool("click", 5, "key", "ctrl+shift+p")  # Scroll, and show the names.
            xdotool("key", "ctrl+s")
            deadline = time.monotonic() + 20
            while not voc.is_persons(folder / "1.xml") and time.monotonic() < deadline:
                time.sleep(0.2)
            assert program.poll() is None
        finally:
            program.kill()
    untouched, edited = dataset.load([folder]).photos
    assert untouched.proposal
    assert not edited.proposal
    old, (name, x0, y0, x1, y1) = as_rows(edited.boxes)
    assert (old, name) == (["blast", 2, 2, 20, 12], "tungro")
    assert x1 - x0 == pytest.approx(y1 - y0, abs=2)  # The drag was a square.
    assert x1 - x0 > 20
