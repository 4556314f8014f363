"""Writing the site: the page, its offline back end, the runtime and the model."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from detect_tf import exporter_main
from riceleaf import loading
from riceleaf.web import page
from riceleaf.web.offline import graph, runtime
from riceleaf_tools.inference import adapted, exported
from riceleaf_tools.inference.model import Model
from riceleaf_tools.util import files, folders, ownership
from riceleaf_tools.util.errors import UserError

STATIC = Path(__file__).with_name("static")
INDEX = "site.json"
# A host may rewrite the text files, so the browser checks only these against their hashes.
CHECKED = (".onnx", ".wasm")
INSTALLABLE = b"""<link rel="manifest" href="manifest.json">
<link rel="apple-touch-icon" href="icon.png">
</head>"""


@dataclass(frozen=True)
class Site:
    folder: Path
    size: int  # Bytes.


def export(
    source: Path | None, out: Path, runtime_archive: Path | None = None, half: bool = False, int8: bool = False
) -> Site:
    """`source` is a MODEL, or None for the included one. `half` and `int8` apply to a checkpoint."""
    folders.check_output(out, [])
    with tempfile.TemporaryDirectory() as scratch:
        model, detector_file = _opened(source, Path(scratch), half, int8)
        content = runtime.fetch(runtime_archive)
        content["model.onnx"] = graph.build(model, detector_file).SerializeToString()
    for path in [*page.STATIC.iterdir(), *STATIC.iterdir()]:  # The second backend.js replaces the first.
        content[path.name] = path.read_bytes()
    content["index.html"] = content["index.html"].replace(b"</head>", INSTALLABLE)
    content[INDEX] = _index(model, content)
    with ownership.writing(out, "export") as output:
        output.check(*(out / name for name, data in content.items() if not files.holds(out / name, data)))
        for name, data in content.items():
            files.write(out / name, data)
    return Site(out, sum(map(len, content.values())))


def _opened(source: Path | None, scratch: Path, half: bool, int8: bool) -> tuple[Model, Path]:
    """The model, and its detector's ONNX file."""
    own_detector = source if source and not adapted.is_adapted(source) else None
    if own_detector and own_detector.suffix.lower() != ".onnx":
        converted = exporter_main.export(own_detector, "onnx", scratch, half, int8=int8)
        return loading.load(converted), converted
    if half or int8:
        raise UserError("--half and --int8 need a training folder or a checkpoint. This model goes to the web as it is")
    return loading.load(source), own_detector or exported.SHIPPED


def _index(model: Model, content: dict[str, bytes]) -> bytes:
    """What the browser is to keep, with a version that changes when any of it does."""
    digests = {name: files.digest(data) for name, data in content.items()}
    listed = [
        {
            "url": "./" if name == "index.html" else name,
            "bytes": len(content[name]),
            "sha256": digest if name.endswith(CHECKED) else None,
        }
        for name, digest in sorted(digests.items())
    ]
    index = {"model": page.describe(model), "preview_side": page.PREVIEW_SIDE, "files": listed}
    return json.dumps({"version": files.digest([digests, index])[:16], **index}, indent=1).encode()
