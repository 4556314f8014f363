"""The JSON API, and the page in a real browser."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
import uvicorn
from helpers import read_csv, riceleaf, save
from spots import BLUE, RED, picture, searcher

from riceleaf.web import server
from riceleaf_tools.inference.model import Model
from riceleaf_tools.vision import images

ILL = picture(256, 128, (RED, 20, 10, 60, 40), (BLUE, 100, 50, 120, 70))


@contextmanager
def serving(model, **options):
    listener = socket.create_server(("127.0.0.1", 0))
    running = uvicorn.Server(uvicorn.Config(server.application(model, **options), log_level="error"))
    (thread := threading.Thread(target=running.run, args=([listener],))).start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        running.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def address():
    with serving(Model(searcher(["<b>x</b>", "=1+1"]))) as found:
        yield found


def post(address, content, query=""):
    return httpx.post(f"{address}/detect{query}", files={"file": ("leaf.png", content)}, trust_env=False, timeout=60)


def test_the_api_gives_boxes_counts_and_a_diagnosis(address):
    answer = post(address, images.png(ILL)).json()
    assert (answer["diagnosis"], answer["counts"], answer["width"]) == ("<b>x</b>", {"<b>x</b>": 1, "=1+1": 1}, 256)
    assert answer["boxes"][0] == {"class": "<b>x</b>", "score": 0.9, "xmin": 20, "ymin": 10, "xmax": 60, "ymax": 40}
    assert post(address, images.png(ILL), "?min_score=0.95").json()["diagnosis"] is None


def test_bad_uploads_are_refused_with_their_cause(address, monkeypatch):
    monkeypatch.setattr(server, "MAX_UPLOAD", 1 << 20)
    monkeypatch.setattr(server, "MAX_DECODED", 10**6)
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    raw = {
        "url": f"{address}/detect",
        "headers": {"content-type": "multipart/form-data; boundary=x"},
        "trust_env": False,
    }
    for answer, status, cause in [
        (post(address, b""), 400, "the file is empty"),
        (post(address, images.jpeg(ILL)[:700]), 400, "damaged or cut short"),
        (post(address, images.png(picture(2000, 1000))), 400, "limit of 1 megapixels"),
        (post(address, bytes(2 << 20)), 413, "limit of 1 MB"),
        (httpx.post(content=iter([part, bytes(2 << 20)]), **raw), 413, "limit of 1 MB"),  # With no stated length.
        (httpx.post(content=b"nonsense", **raw), 400, "detail"),
        (httpx.post(f"{address}/detect", trust_env=False), 422, "file"),
        (post(address, images.png(ILL), "?min_score=nan"), 422, "min_score"),
    ]:
        assert (answer.status_code, cause in answer.text) == (status, True), answer.text
    assert post(address, images.jpeg(picture(2400, 1200))).status_code == 200  # Decoded at half its size.


def test_a_full_queue_answers_503_and_then_recovers():
    model, release = searcher(), threading.Event()
    predict, model.predict = model.predict, lambda batch: release.wait(30) and predict(batch)
    with serving(Model(model), queue=2) as address, ThreadPoolExecutor(5) as pool:
        answers = [pool.submit(post, address, images.png(ILL)) for _ in range(5)]
        deadline = time.monotonic() + 30
        while sum(answer.done() for answer in answers) < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        release.set()
        assert sorted(answer.result().status_code for answer in answers) == [200, 200, 503, 503, 503]
        assert post(address, images.png(ILL)).status_code == 200


def test_the_command_serves_the_shipped_model_on_loopback():
    with subprocess.Popen(
        [sys.executable, "-m", "riceleaf", "serve", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as job:
        try:
            address = job.stdout.readline().split()[1].rstrip("/")
            assert address.startswith("http://127.0.0.1:")
            assert "tungro" in httpx.get(f"{address}/model", trust_env=False, timeout=30).json()["classes"]
            assert post(address, images.png(ILL)).status_code == 200
            assert "Try another --port" in riceleaf("serve", "--port", address.rpartition(":")[2], fails=True).stderr
        finally:
            job.kill()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    (film := tmp_path_factory.mktemp("camera") / "leaf.mjpeg").write_bytes(
        images.jpeg(picture(320, 240, (BLUE, 90, 60, 170, 140))) * 5
    )
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={film}",
    ]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*flags, "--disable-quic"])


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page(browser, address, tmp_path, width):
    from playwright.sync_api import expect

    page, asked, errors = (
        browser.new_page(viewport={"width": width, "height": 740}, is_mobile=width < 500, has_touch=width < 500),
        [],
        [],
    )
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    expect(page.locator("#classes")).to_have_text("<b>x</b>, =1+1")
    assert page.locator("#take").is_visible() == (width < 500)

    page.set_input_files("#file", save(tmp_path / "=2+2 <i>.png", ILL))
    expect(page.locator("#diagnosis")).to_have_text("<b>x</b>")
    expect(page.locator("#counts li")).to_have_text(["1 × <b>x</b>", "1 × =1+1"])
    assert page.locator("b, i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    saved = {}
    for kind in ("csv", "json", "picture"):
        with page.expect_download() as download:
            page.click(f"#save-{kind}")
        download.value.save_as(saved.setdefault(kind, tmp_path / kind))
    assert [(row["file"], row["class"]) for row in read_csv(saved["csv"])] == [
        ("'=2+2 <i>.png", name) for name in ("<b>x</b>", "'=1+1")
    ]
    assert json.loads(saved["json"].read_text())["boxes"] == post(address, images.png(ILL)).json()["boxes"]
    drawn = images.resize(images.read(saved["picture"]).pixels, 256, 128).astype(int)
    changed = np.abs(drawn - ILL).max(2) > 60
    assert (changed[49:51, 102:118].any(0).all(), changed[80:].any()) == (True, False)

    page.fill("#threshold", "0.7")
    expect(page.locator("#counts li")).to_have_count(1)
    page.fill("#threshold", "0.95")
    expect(page.locator("#diagnosis")).to_have_text("Nothing found")
    expect(page.locator("#confidence")).to_contain_text("does not mean")

    page.fill("#threshold", "0.5")
    dropped = page.evaluate_handle(
        "() => { const t = new DataTransfer(); t.items.add(new File(['no'], '<b>y.jpg')); return t }"
    )
    page.dispatch_event("#view", "drop", {"dataTransfer": dropped})
    expect(page.locator("#status")).to_have_text("<b>y.jpg: not a photo in a known format")
    expect(page.locator("#result")).to_be_hidden()  # The last photo's diagnosis is not this one's.

    page.click("#live")
    expect(page.locator("#diagnosis")).to_have_text("=1+1", timeout=30_000)
    page.click("#live")
    expect(page.locator("#live")).to_have_text("Live camera")
    assert not errors
    assert all(url.startswith((address, "data:", "blob:")) for url in asked)
