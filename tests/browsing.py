"""Servers on loopback, and Chromium to visit them."""

import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}


@contextmanager
def serving(application, port=0):
    listener = socket.create_server(("127.0.0.1", port))
    running = uvicorn.Server(uvicorn.Config(application, log_level="critical"))
    thread = threading.Thread(target=running.run, args=([listener],))
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        running.should_exit = True
        thread.join()


@contextmanager
def chromium(*flags):
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*flags, "--disable-quic"])


@contextmanager
def tab(browser, size=PHONE, **options):
    """A page with storage of its own. It must raise no error, and ask nothing of any other host."""
    context = browser.new_context(**size, **options)
    page = context.new_page()
    asked = []
    errors = []
    context.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    try:
        yield page
    finally:
        context.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in asked)


def saved(page, button):
    """The file that a click on `button` downloads."""
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()
