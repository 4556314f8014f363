"""onnxruntime-web, which runs the model in the browser: one version, known by its hash."""

import io
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from riceleaf_tools.util import files
from riceleaf_tools.util.errors import UserError

VERSION = "1.31.1"
SHA256 = "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c"
PACKAGE = f"onnxruntime-web@{VERSION}"
ARCHIVE = f"onnxruntime-web-{VERSION}.tgz"
MAX_BYTES = 100 << 20
PARTS = {
    "onnxruntime.js": "package/dist/ort.wasm.bundle.min.mjs",  # Not every host knows the type of .mjs.
    "onnxruntime.wasm": "package/dist/ort-wasm-simd-threaded.wasm",
}
BY_HAND = f"run `npm pack {PACKAGE}` on another computer, and give the {ARCHIVE} that it makes as --runtime"


def fetch(archive: Path | None = None) -> dict[str, bytes]:
    """The runtime's files, by their names in the site. Without `archive` npm gets it, as the user has set npm up."""
    content = files.read_bytes(archive, MAX_BYTES) if archive else _from_npm()
    if files.digest(content) != SHA256:
        raise UserError(f"{archive or PACKAGE}: not {ARCHIVE}, or damaged. To get that file, {BY_HAND}")
    with tarfile.open(fileobj=io.BytesIO(content)) as package:
        return {name: package.extractfile(member).read() for name, member in PARTS.items()}  # type: ignore[union-attr]


def _from_npm() -> bytes:
    npm = shutil.which("npm")
    if not npm:
        raise UserError(f"the site needs {PACKAGE}, which npm fetches. Install Node.js, which has npm; or {BY_HAND}")
    with tempfile.TemporaryDirectory() as folder:
        quietly = ["--ignore-scripts", "--prefer-offline", "--no-update-notifier", "--loglevel", "error"]
        command = [npm, "pack", PACKAGE, "--pack-destination", folder, *quietly]
        job = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if job.returncode:
            cause = job.stderr.strip().partition("\n")[0]
            raise UserError(f"npm could not fetch {PACKAGE} ({cause}). Check the network, or {BY_HAND}")
        return Path(folder, ARCHIVE).read_bytes()
