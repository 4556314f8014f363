"""Sixteen clients send good, bad and oversized uploads to `riceleaf serve`. Linux only, for its memory figures.

python benchmarks/serve_load.py PHOTO [SECONDS]
"""

import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from riceleaf.web.server import MAX_UPLOAD
from riceleaf_tools.vision import images

CLIENTS = 16


def main(photo: Path, seconds: float) -> None:
    pixels = images.read(photo).pixels
    small, large = (images.jpeg(images.resize(pixels, *size)) for size in ((640, 480), (4000, 3000)))
    bomb = images.png(np.zeros((8000, 8000, 3), np.uint8))
    uploads = [small] * 12 + [large, small[:900], b"", b"text", bomb, bytes(MAX_UPLOAD + 1)]

    def client(seed: int) -> list[int | str]:
        answers: list[int | str] = []
        with httpx.Client(trust_env=False, timeout=120) as session:
            for choice in np.random.default_rng(seed).integers(len(uploads), size=10**5):
                if time.monotonic() > end:
                    break
                try:
                    answers.append(session.post(f"{address}detect", files={"file": uploads[choice]}).status_code)
                except httpx.TransportError as error:
                    answers.append(type(error).__name__)
        return answers

    command = [sys.executable, "-m", "riceleaf", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(CLIENTS) as pool:
        try:
            address, end, memory = server.stdout.readline().split()[1], time.monotonic() + seconds, []
            results = pool.map(client, range(CLIENTS))
            for _ in range(6):
                time.sleep(seconds / 6)
                memory.append(
                    int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) >> 10
                )
            print(
                f"Answers: {dict(Counter(answer for answers in results for answer in answers))}. Memory in MB: {memory}"
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 60)
