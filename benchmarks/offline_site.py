"""Does the exported site give `detect`'s answers with no network, and how fast? Needs chromium, playwright and npm.

python benchmarks/offline_site.py FOLDER [--model MODEL] [--count 50] [--large 3]

Photos are drawn evenly from the subfolders of FOLDER. The site is visited once, in Chromium at a phone's size. Then its
server is stopped, the browser is put offline, and the page is loaded again. The model runs on one thread.
"""

import argparse
import contextlib
import csv
import functools
import http.server
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, expect, sync_playwright

from riceleaf.web.offline import site
from riceleaf_tools.util.progress import bar
from riceleaf_tools.vision import images

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
PHONE_PHOTO = (4032, 3024)


def gather(folder: Path, count: int, large: int, out: Path) -> list[Path]:
    """Copies of `count` photos. The last `large` are enlarged to the size that a phone's camera gives."""
    by_folder = defaultdict(list)
    for path in sorted(filter(images.is_photo, folder.rglob("*"))):
        by_folder[path.parent].append(path)
    rng = np.random.default_rng(0)
    groups = [rng.permutation(paths) for paths in by_folder.values()]
    rng.shuffle(groups)
    chosen = [path for turn in itertools.zip_longest(*groups) for path in turn if path][:count]
    out.mkdir()
    for index, path in enumerate(chosen):
        if index < len(chosen) - large:
            shutil.copy(path, out / f"{index:03}{path.suffix}")
        else:
            (out / f"{index:03}.jpg").write_bytes(images.jpeg(images.resize(images.read(path).pixels, *PHONE_PHOTO)))
    return sorted(out.iterdir())


@contextlib.contextmanager
def hosting(folder: Path) -> Iterator[str]:
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{host.server_port}/"
        host.shutdown()


def browse(browser: Browser, folder: Path, photos: list[Path], table: Path) -> tuple[list[float], list[float]]:
    """Saves the page's CSV. Returns each photo's seconds on the clock, and of CPU over all the browser's processes."""
    context = browser.new_context(**PHONE)
    page = context.new_page()
    inspector = browser.new_browser_cdp_session()

    def cpu() -> float:
        return sum(process["cpuTime"] for process in inspector.send("SystemInfo.getProcessInfo")["processInfo"])

    with hosting(folder) as address:
        page.goto(address)
        expect(page.locator("#readiness")).to_contain_text("Ready")
    context.set_offline(True)
    start = time.perf_counter()
    page.reload()
    expect(page.locator("#readiness")).to_contain_text("Ready")
    print(f"Ready {time.perf_counter() - start:.1f} s after opening with no network")
    wall_times = []
    cpu_times = []
    for number, photo in enumerate(bar("In the browser", photos), 1):
        cpu_before = cpu()
        start = time.perf_counter()
        page.set_input_files("#file", photo)
        page.wait_for_function(f"list.children.length === {number} && !result.hidden", polling=50, timeout=0)
        wall_times.append(time.perf_counter() - start)
        cpu_times.append(cpu() - cpu_before)
    with page.expect_download() as download:
        page.click("#save-list")
    download.value.save_as(table)
    return wall_times, cpu_times


def rows(table: Path) -> dict[str, dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return {Path(row["file"]).name: row for row in csv.DictReader(file)}


def compare(wanted: dict[str, dict[str, str]], given: dict[str, dict[str, str]]) -> None:
    same = 0
    for name, row in wanted.items():
        ours, theirs = ([answer[key] for key in ("answer", "class", "confidence")] for answer in (row, given[name]))
        if ours[:2] == theirs[:2]:
            same += 1
        else:
            print(f"{name}: detect says {ours}, the site {theirs}")
    pairs = [(row["confidence"], given[name]["confidence"]) for name, row in wanted.items()]
    gaps = [abs(float(ours) - float(theirs)) for ours, theirs in pairs if ours and theirs] or [0.0]
    print(
        f"The same answer and class for {same} of {len(wanted)}: {dict(Counter(r['answer'] for r in given.values()))}"
    )
    print(f"Confidence differs by a median of {np.median(gaps):.3f}, and at most {max(gaps):.3f}")


def main(folder: Path, model: Path | None, count: int, large: int) -> None:
    expect.set_options(timeout=300_000)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        work = Path(scratch)
        photos = gather(folder, count, large, work / "photos")
        print(f"The site weighs {site.export(model, work / 'site').size / 1e6:.1f} MB")
        detect = ["detect", work / "photos", "--no-pictures", "--out", work / "out", "--diagnoses", work / "detect.csv"]
        detect += ["--model", model] if model else []
        subprocess.run([sys.executable, "-m", "riceleaf", *map(os.fspath, detect)], check=True, capture_output=True)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        times = browse(browser, work / "site", photos, work / "site.csv")
        compare(rows(work / "detect.csv"), rows(work / "site.csv"))
        for name, seconds in zip(("On the clock", "Of CPU"), times, strict=True):
            print(f"{name}: first {seconds[0]:.2f} s, median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--large", type=int, default=3, help="how many to enlarge to 12 megapixels")
    main(**vars(parser.parse_args()))
