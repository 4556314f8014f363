"""The page of `serve`, in a real browser."""

import json
import re

import numpy as np
import pytest
import spots
from browsing import DESKTOP, PHONE, chromium, saved, serving, tab
from helpers import read_csv, save
from spots import BLUE, RED, picture

from riceleaf.web import server
from riceleaf.web.page import DESCRIBED
from riceleaf_tools.inference.diagnoser import Diagnoser
from riceleaf_tools.inference.model import Model
from riceleaf_tools.vision import images

expect = pytest.importorskip("playwright.sync_api").expect

ILL = picture(256, 128, (RED, 20, 10, 60, 40), (BLUE, 100, 50, 120, 70))
BLAST = picture(256, 128, (RED, 20, 10, 60, 40))
MIXED = picture(256, 128, (RED, 20, 10, 60, 40), (BLUE, 100, 50, 130, 80))
HEALTHY = picture(256, 128)
NOT_RICE = np.full((128, 256, 3), RED, np.uint8)
DETECT = re.compile("/detect")


def upload(pixels, name="leaf.png"):
    return {"name": name, "mimeType": "image/png", "buffer": images.png(pixels)}


class Segmenter:
    """The whole photo is leaf, and red is symptom. It sees no leaf where there is blue."""

    def probabilities(self, pixels):
        is_leaf = np.full(pixels.shape[:2], pixels[..., 2].max() < 160)
        return np.dstack([is_leaf, pixels[..., 0] > 160]).astype(np.float32)


def rice_application():
    classifier = spots.Colours()
    classifier.classes = ("blast", "brown_spot", "healthy")
    return server.application(spots.model(classifier.classes[:2], classifier), Segmenter())


@pytest.fixture(scope="module")
def rice():
    with serving(rice_application()) as address:
        yield address


@pytest.fixture(scope="module")
def own():
    """A user's detector, with awkward names for its classes."""
    with serving(server.application(Model(spots.searcher(["<b>x</b>", "=1+1"])))) as address:
        yield address


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its camera films a blue spot, and is refused unless a test grants it."""
    film = tmp_path_factory.mktemp("camera") / "leaf.mjpeg"
    film.write_bytes(images.jpeg(picture(320, 240, (BLUE, 90, 60, 170, 140))) * 5)
    camera = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"]
    with chromium(*camera, "--deny-permission-prompts") as running:
        yield running


@pytest.fixture
def page(browser):
    with tab(browser) as opened:
        yield opened


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_users_own_classes_stay_text_and_the_slider_only_hides_boxes(browser, own, size):
    with tab(browser, size) as page:
        page.goto(own)
        expect(page.locator("#classes")).to_have_text("<b>x</b>, =1+1")
        assert page.locator("#take").is_visible() == (size is PHONE)
        page.set_input_files("#file", upload(ILL, "=2+2 <i>.png"))
        expect(page.locator("#diagnosis")).to_have_text("<b>x</b>")
        expect(page.locator("#counts li")).to_have_text(["1 × <b>x</b>", "1 × =1+1"])
        expect(page.locator("#notes")).to_contain_text("no notes on <b>x</b>")
        assert page.locator("b, i").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= size["viewport"]["width"]
        rows = [(row["file"], row["class"]) for row in read_csv(saved(page, "#save-csv"))]
        assert rows == [("'=2+2 <i>.png", "<b>x</b>"), ("'=2+2 <i>.png", "'=1+1")]
        exported = json.loads(saved(page, "#save-json").read_text())
        wanted = spots.model(["<b>x</b>", "=1+1"])(ILL).as_json()
        assert exported == wanted | {"file": "=2+2 <i>.png", "severity": None}

        page.fill("#threshold", "0.95")
        expect(page.locator("#counts li")).to_have_count(0)
        expect(page.locator("#diagnosis")).to_have_text("<b>x</b>")
        page.click("#reset")
        expect(page.locator("#counts li")).to_have_count(2)
        page.fill("#threshold", "0.7")
        expect(page.locator("#counts li")).to_have_count(1)
        page.set_input_files("#file", upload(HEALTHY))
        expect(page.locator("#diagnosis")).to_have_text("Nothing found")
        expect(page.locator("#confidence")).to_contain_text("does not mean")
        expect(page.locator("#threshold")).to_have_value("0.5")


def test_each_answer_says_what_to_do(page, rice):
    page.goto(rice)
    for pixels, title, phrases in [
        (BLAST, "Leaf blast", ["99% confident", "two pointed ends", "Brown spot: its spots are rounder"]),
        (MIXED, "Not sure", ["Do not treat", "Leaf blast: 57%", "Brown spot: 43%", "Come close"]),
        (HEALTHY, "No known disease seen", ["does not prove that the crop is healthy"]),
        (NOT_RICE, "This does not look like rice", ["no diagnosis"]),
    ]:
        page.set_input_files("#file", upload(pixels))
        expect(page.locator("#diagnosis")).to_have_text(title)
        for phrase in phrases:
            expect(page.locator("#result")).to_contain_text(phrase)
    expect(page.locator("#counts li")).to_have_count(0)
    expect(page.locator("#slider")).to_be_hidden()


def test_severity_shows_only_where_it_was_measured(page, rice):
    page.goto(rice)
    page.set_input_files("#file", upload(BLAST))
    expect(page.locator("#severity")).to_contain_text("about 4% of the leaf")
    page.set_input_files("#file", [upload(MIXED, "a.png"), upload(NOT_RICE, "b.png")])
    expect(page.locator("#name")).to_have_text("b.png")
    expect(page.locator("#severity")).to_be_hidden()
    true_percent = 100 * 40 * 30 / (256 * 128)
    assert [row["severity"] for row in read_csv(saved(page, "#save-list"))] == [f"{true_percent:.1f}", "", ""]


def test_every_included_class_has_its_notes(page, rice):
    page.goto(rice)
    diseases = page.evaluate("import('./text.js').then((module) => module.diseases)")
    assert set(Diagnoser.load().classes) <= set(DESCRIBED) == set(diseases)
    for name in set(diseases) - {"healthy"}:
        assert all(diseases[name][field] for field in ("name", "cause", "signs", "lookAlikes")), name


def test_a_users_own_spelling_of_a_known_class_gets_its_notes(page):
    with serving(server.application(spots.model(["Rice_Blast", "HealthyLeaf"]))) as address:
        page.goto(address)
        page.set_input_files("#file", upload(BLAST))
        expect(page.locator("#notes")).to_contain_text("two pointed ends")
        page.set_input_files("#file", upload(picture(256, 128, (BLUE, 20, 10, 60, 40))))
        expect(page.locator("#notes")).to_contain_text("does not prove that the crop is healthy")
        assert [row["class"] for row in read_csv(saved(page, "#save-list"))] == ["Rice_Blast", "HealthyLeaf"]


def test_a_saved_picture_hides_no_lesion_and_carries_its_diagnosis(page, rice):
    page.add_init_script("""
        const fillText = CanvasRenderingContext2D.prototype.fillText;
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = function (...all) { written.push(all[0]); fillText.apply(this, all); };
    """)  # noqa: E501
    page.goto(rice)
    page.set_input_files("#file", upload(BLAST))
    pixels = images.read(saved(page, "#save-picture")).pixels.astype(int)
    assert {"Leaf blast", "1 × Leaf blast", "leaf.png"} <= set(page.evaluate("written"))
    photo, caption = pixels[:400], pixels[400:]  # Drawn at 800 by 400.
    assert (caption.max(2) < 60).mean() > 0.01
    changed = np.abs(photo - images.resize(BLAST, 800, 400)).max(2) > 70
    assert not changed[35:121, 67:183].any()
    assert changed[125:133, 67:183].any(0).all()
    assert (photo[124:135, 67:183].sum(2) < 150).any(0).all()  # The dark casing.
    assert not changed[142:].any()


def test_a_folder_gathers_in_a_list_that_outlasts_a_reload(page, rice, tmp_path):
    for index in range(20):
        save(tmp_path / f"walk/plot/{index}.png", [BLAST, MIXED, HEALTHY, NOT_RICE][index % 4])
    for name in ("bad.jpg", "labels.xml", "._0.png"):
        (tmp_path / "walk" / name).write_text("no")
    page.goto(rice)
    page.set_input_files("#folder", tmp_path / "walk")
    expect(page.locator("#list li")).to_have_count(21)
    expect(page.locator("#working")).to_be_hidden()
    expect(page.locator("#status")).to_have_text("Files left out because they are not photos: 1.")

    page.reload()
    expect(page.locator("#summary")).to_contain_text("5 × Leaf blast")
    bad, *rows = read_csv(saved(page, "#save-list"))
    assert (bad["file"], bad["answer"], "save it as JPEG" in bad["problem"]) == ("walk/bad.jpg", "", True)
    assert [row["file"] for row in rows] == [f"walk/plot/{index}.png" for index in range(20)]
    answers = [("diagnosed", "blast"), ("unsure", "blast"), ("diagnosed", "healthy"), ("unfamiliar", "")]
    assert [(row["answer"], row["class"]) for row in rows] == answers * 5
    page.locator("#list button", has_text="plot/16.png").click()
    expect(page.locator("#counts li")).to_have_text(["1 × Leaf blast"])

    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#clear")
    expect(page.locator("#result")).to_be_hidden()
    page.reload()
    page.set_input_files("#file", upload(BLAST))
    expect(page.locator("#diagnosis")).to_have_text("Leaf blast")
    expect(page.locator("#list li")).to_have_count(1)


def test_every_dropped_file_is_answered(page, rice):
    page.goto(rice)
    transfer = page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            for (const name of ["1.png", "2.png"]) transfer.items.add(new File([new Uint8Array(bytes)], name));
            transfer.items.add(new File(["no"], "y<b>.jpg"));
            return transfer;
        }""",
        list(images.png(BLAST)),
    )
    page.dispatch_event("main", "drop", {"dataTransfer": transfer})
    expect(page.locator("#list strong")).to_have_text(["No answer", "Leaf blast, 99%", "Leaf blast, 99%"])
    expect(page.locator("#notes")).to_contain_text("y<b>.jpg: not a photo in a known format")
    expect(page.locator("#saving")).to_be_hidden()


def test_a_slow_server_loses_no_photo_and_leaves_no_stale_answer(page, rice):
    held = []
    page.clock.install()
    page.route("**/model", lambda route: held.append(route))
    with page.expect_request("**/model"):
        page.goto(rice)
    page.set_input_files("#file", upload(BLAST))
    expect(page.locator("#doing")).to_contain_text("Looking at leaf.png")
    held.pop().continue_()
    expect(page.locator("#diagnosis")).to_have_text("Leaf blast")

    page.route(DETECT, lambda route: held.append(route))
    with page.expect_request(DETECT):
        page.set_input_files("#file", [upload(HEALTHY, "a.png"), upload(HEALTHY, "b.png")])
    expect(page.locator("#result")).to_be_hidden()
    page.clock.fast_forward(10_000)
    expect(page.locator("#doing")).to_contain_text("Photo 1 of 2: a.png")
    expect(page.locator("#doing")).to_contain_text("longer than usual")
    page.clock.fast_forward(150_000)
    expect(page.locator("#status")).to_contain_text("took too long")
    with page.expect_request(DETECT):
        page.click("#retry")
    page.click("#stop")
    expect(page.locator("#working")).to_be_hidden()
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#list li")).to_have_count(1)


def test_a_busy_server_is_tried_again_and_a_failing_one_is_explained(page, rice):
    page.goto(rice)
    page.route(DETECT, lambda route: route.fulfill(status=500, body="Internal Server Error"), times=1)
    page.route(DETECT, lambda route: route.fulfill(status=503, headers={"Retry-After": "1"}), times=1)
    page.set_input_files("#file", upload(BLAST))
    expect(page.locator("#confidence")).to_contain_text("The server failed on this photo. Try again")
    page.click("#notes button")
    expect(page.locator("#list strong")).to_have_text(["Leaf blast, 99%"])


def test_a_photo_too_large_to_send_does_not_stop_the_rest(page, rice, monkeypatch):
    monkeypatch.setattr(server, "MAX_UPLOAD", 1 << 20)
    page.goto(rice)
    page.set_input_files("#file", [upload(BLAST, "a.png") | {"buffer": bytes(2 << 20)}, upload(BLAST, "b.png")])
    expect(page.locator("#list strong")).to_have_text(["Leaf blast, 99%", "No answer"])
    assert "larger than 1 MB" in read_csv(saved(page, "#save-list"))[0]["problem"]


def test_photos_wait_for_an_absent_server(page):
    with serving(rice_application()) as address:
        page.route("**/model", lambda route: route.abort(), times=1)
        page.goto(address)
        expect(page.locator("#status")).to_contain_text("Check that riceleaf serve is still running")
        page.click("#retry")
        expect(page.locator("#classes")).to_contain_text("Leaf blast")
    page.set_input_files("#file", [upload(BLAST, "a.png"), upload(HEALTHY, "b.png")])
    expect(page.locator("#status")).to_contain_text("The server does not answer")
    expect(page.locator("#doing")).to_have_text("Photos waiting: 2")
    with serving(rice_application(), int(address.rpartition(":")[2])):
        page.click("#retry")
        expect(page.locator("#list li")).to_have_count(2)


def test_a_browser_that_stores_nothing_says_so(page, rice):
    page.add_init_script("indexedDB.open = () => { throw new DOMException('', 'SecurityError'); }")
    page.goto(rice)
    page.set_input_files("#file", upload(BLAST))
    expect(page.locator("#diagnosis")).to_have_text("Leaf blast")
    expect(page.locator("#unsaved")).to_be_visible()


def test_a_refused_camera_says_how_to_allow_it(page, rice):
    page.goto(rice)
    page.click("#live")
    expect(page.locator("#status")).to_contain_text("Allow it in this site's settings")
    expect(page.locator("#live")).to_have_text("Live camera")


def test_the_live_camera_keeps_its_last_frame_and_says_when_it_ends(browser, rice):
    with tab(browser, permissions=["camera"]) as page:
        page.add_init_script("""
            const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
            navigator.mediaDevices.getUserMedia = async (wishes) => (window.stream = await open(wishes));
        """)
        page.goto(rice)
        page.click("#live")
        expect(page.locator("#diagnosis")).to_have_text("Brown spot")
        page.click("#live")
        expect(page.locator("#list strong")).to_have_text(["Brown spot, 99%"])
        assert not page.evaluate("stream.active")

        page.click("#live")
        expect(page.locator("#result")).to_be_visible()
        page.evaluate("stream.getTracks()[0].stop()")  # As when it is unplugged.
        expect(page.locator("#status")).to_contain_text("The camera has stopped")
        expect(page.locator("#result")).to_be_hidden()
        expect(page.locator("#live")).to_have_text("Live camera")
