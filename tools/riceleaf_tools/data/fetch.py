"""Public data sets, downloaded from their authors and checked before anything is written."""

import http.client
import io
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from riceleaf_tools.util import files, folders, ownership
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.util.progress import bar

MAX_BYTES = 1 << 30


@dataclass(frozen=True)
class PublicSet:
    url: str  # Of a zip archive with one top folder.
    folders: tuple[str, ...]
    digest: str  # `files.digest` of {path: SHA-256} over the photos and XML files in `folders`.
    credit: str


FIELD = PublicSet(
    "https://github.com/aldrin233/RiceDiseases-DataSet/archive/80f0ef4121826aa91ef3a8e0dd1cca937d363b44.zip",
    ("Bacterial leaf blight", "blast", "brownspot"),
    "25a0412789207481b5b920101b5a8f2c7a0a4ad920fe9f969ce452f59fe60d5e",
    "Photos and labels by Aldrin Kein G. Francisco and co-authors, github.com/aldrin233/RiceDiseases-DataSet.\n"
    "They state no licence for the labels: credit them, and ask before you pass the files on.",
)


def download(source: PublicSet, out: Path, mirror: str | None = None) -> None:
    folders.check_output(out, ())
    url = mirror or source.url
    try:
        content = _unpack(_get(url), source.folders)
    except (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{url}: could not be downloaded ({getattr(error, 'reason', error)})") from None
    if files.digest({name: files.digest(data) for name, data in content.items()}) != source.digest:
        raise UserError(f"{url}: its files are not those that the authors published, so nothing was written")
    content["CREDIT.md"] = f"{source.credit}\n".encode()
    with ownership.guarding(out, "fetch") as output:  # Not marked as our output, since it is data to be read.
        output.check(*(out / name for name, data in content.items() if not files.holds(out / name, data)))
        with folders.unfinished(out):
            for name, data in content.items():
                files.write(out / name, data)


def _get(url: str) -> io.BytesIO:
    archive = io.BytesIO()
    with urllib.request.urlopen(url, timeout=60) as response:
        size = int(response.headers.get("Content-Length", 0)) or None
        with bar("Downloading", total=size, unit="B", unit_scale=True) as shown:
            while block := response.read(1 << 20):
                shown.update(archive.write(block))
                if archive.tell() > MAX_BYTES:
                    raise ValueError(f"it is past {MAX_BYTES >> 20} MB")
    return archive


def _unpack(archive: io.BytesIO, wanted: tuple[str, ...]) -> dict[str, bytes]:
    with zipfile.ZipFile(archive) as opened:
        if sum(entry.file_size for entry in opened.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MB")
        named = {entry.filename.partition("/")[2]: entry for entry in opened.infolist()}
        return {
            name: opened.read(entry)
            for name, entry in named.items()
            if name.partition("/")[0] in wanted and PurePosixPath(name).suffix.lower() in (".jpg", ".png", ".xml")
        }
