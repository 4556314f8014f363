"""The JSON API of `serve`."""

import mimetypes
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from browsing import serving
from helpers import riceleaf
from spots import BLUE, RED, picture, searcher

from riceleaf.web import server
from riceleaf_tools.inference.model import Model
from riceleaf_tools.vision import images

ILL = picture(256, 128, (RED, 20, 10, 60, 40), (BLUE, 100, 50, 120, 70))


@pytest.fixture(scope="module")
def address():
    with serving(server.application(Model(searcher(["<b>x</b>", "=1+1"])))) as found:
        yield found


def post(address, content, query=""):
    return httpx.post(f"{address}/detect{query}", files={"file": ("leaf.png", content)}, trust_env=False, timeout=60)


def test_the_api_gives_boxes_counts_and_a_diagnosis(address):
    answer = post(address, images.png(ILL)).json()
    assert (answer["diagnosis"], answer["counts"], answer["width"]) == ("<b>x</b>", {"<b>x</b>": 1, "=1+1": 1}, 256)
    assert answer["boxes"][0] == {"class": "<b>x</b>", "score": 0.9, "xmin": 20, "ymin": 10, "xmax": 60, "ymax": 40}
    assert post(address, images.png(ILL), "?min_score=0.95").json()["diagnosis"] is None


def test_candidates_reach_below_the_threshold(address):
    answer = post(address, images.png(ILL), "?min_score=0.7&candidates=true").json()
    assert [box["score"] for box in answer["boxes"]] == [0.9]
    assert [box["score"] for box in answer["candidates"]] == [0.9, 0.6]


def test_each_of_several_files_is_answered_in_order(address):
    blue = picture(64, 64, (BLUE, 10, 10, 30, 30))
    contents = {"a.png": images.png(ILL), "b.png": b"", "c.png": images.png(blue)}
    first, second, third = httpx.post(
        f"{address}/detect", files=[("file", pair) for pair in contents.items()], trust_env=False, timeout=60
    ).json()
    assert first == post(address, contents["a.png"]).json() | {"file": "a.png"}
    assert second == {"file": "b.png", "error": "b.png: the file is empty"}
    assert (third["file"], third["diagnosis"]) == ("c.png", "=1+1")


def test_scripts_keep_their_type_whatever_the_system_says():
    mimetypes.add_type("text/plain", ".js")  # As Windows' registry often does.
    with serving(server.application(Model(searcher()))) as address:
        assert httpx.get(f"{address}/page.js", trust_env=False).headers["content-type"].startswith("text/javascript")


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
    with serving(server.application(Model(model), queue=2)) as address, ThreadPoolExecutor(5) as pool:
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
