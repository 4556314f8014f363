"""The interfaces that are not commands, as their users call them.

python -m benchmarks.breadth.callers NAME FOLDER
"""

import os
import re
import subprocess
import sys
from pathlib import Path


def python(folder: Path) -> None:
    """The example in docs/python.md, for each photo."""
    import riceleaf

    model = riceleaf.load()
    for path in folder.glob("*.jpg"):
        model(path)


def web(folder: Path) -> None:
    """One client, one photo after another."""
    import httpx

    command = [sys.executable, "-m", "riceleaf", "serve", "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        httpx.Client(trust_env=False) as client,
    ):
        try:
            [address] = re.findall(r"http\S+", server.stdout.readline())
            for path in folder.glob("*.jpg"):
                client.post(f"{address}detect", files={"file": path.read_bytes()}, timeout=60).raise_for_status()
        finally:
            server.terminate()


def window(folder: Path) -> None:
    """Until LabelImg shows the first photo."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from riceleaf.tasks import annotation

    annotation.open_window(folder, None)[0].processEvents()


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
