"""`riceleaf serve`: the web page and its JSON API."""

import asyncio
import base64
import mimetypes
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Query, UploadFile
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from riceleaf.web import page
from riceleaf_tools.inference.diagnosis import UNFAMILIAR
from riceleaf_tools.inference.model import Model
from riceleaf_tools.inference.result import Result
from riceleaf_tools.severity.segmenter import Segmenter
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import images

MAX_UPLOAD = 30 << 20
MAX_DECODED = 50_000_000  # Pixels. A larger JPEG passes, since it is decoded at a fraction of its size.
QUEUE = 24  # Uploads that may be arriving, waiting or in work.
UPLOAD_SECONDS = 120
OF_PANICLES = ("false_smut", "neck_blast", "panicle_blight")  # A share of leaf area says nothing of these.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",  # Or a browser would mix the scripts of two versions.
}
# Windows' registry may say otherwise, and a browser refuses a script or a style of the wrong type.
TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}


class Limits:
    """Refuses an upload before it costs memory: when the queue is full, and as soon as it is too large or too slow."""

    def __init__(self, app: ASGIApp, queue: int) -> None:
        self.app = app
        self.free_places = queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope.get("method") != "POST":
            return await self.app(scope, receive, with_headers)
        if int(Headers(scope=scope).get("content-length", 0)) > MAX_UPLOAD:
            return await JSONResponse({"detail": _too_large()}, 413)(scope, receive, send)
        if not self.free_places:
            return await JSONResponse({"detail": "the server is busy"}, 503, {"Retry-After": "1"})(scope, receive, send)
        self.free_places -= 1
        try:
            await self.app(scope, _limited(receive), with_headers)
        finally:
            self.free_places += 1


def _too_large() -> str:
    return f"the upload is past the limit of {MAX_UPLOAD >> 20} MB"


def _limited(receive: Receive) -> Receive:
    size = 0
    deadline = asyncio.get_running_loop().time() + UPLOAD_SECONDS

    async def counted() -> Message:
        nonlocal size
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"the upload took more than {UPLOAD_SECONDS} s") from None
        size += len(message.get("body", b""))
        if size > MAX_UPLOAD:
            raise HTTPException(413, _too_large())
        return message

    return counted


class Options(BaseModel):
    min_score: float | None = Field(None, ge=0, le=1, description="Leave out weaker boxes. By default the model's own.")
    tiles: bool = Field(True, description="Search a large photo in tiles too.")
    preview: bool = Field(False, description="Add the upright photo, as a small JPEG data URL.")
    candidates: bool = Field(False, description="Add every box down to a score of 0.05, whatever the threshold.")
    severity: bool = Field(False, description="Add the percentage of leaf area with symptoms, or null.")


def _severity(segmenter: Segmenter | None, picture: images.Picture, result: Result) -> float | None:
    from riceleaf_tools.severity import measuring  # It needs SciPy, which would slow the start.

    if segmenter is None or result.answer == UNFAMILIAR or result.name in OF_PANICLES:
        return None
    percent = measuring.measure(segmenter, picture.pixels, picture.size).severity
    return None if percent is None else round(percent, 1)


def _answer(model: Model, segmenter: Segmenter | None, file: UploadFile, options: Options) -> dict[str, Any]:
    try:
        picture = images.decode(file.file.read(), file.filename or "the upload", model.side, MAX_DECODED)
    except UserError as error:
        return {"file": file.filename, "error": str(error)}
    result = replace(model(picture, options.min_score, options.tiles), file=file.filename)
    answer = result.as_json()
    if options.candidates:
        answer["candidates"] = replace(result, boxes=result.candidates).as_json()["boxes"]
    if options.severity:
        answer["severity"] = _severity(segmenter, picture, result)
    if options.preview:
        jpeg = images.jpeg(images.limit(picture.pixels, page.PREVIEW_SIDE), 85)
        answer["preview"] = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return answer


def application(model: Model, segmenter: Segmenter | None = None, queue: int = QUEUE) -> FastAPI:
    """Without `segmenter`, no severity is measured."""
    app = FastAPI(title="riceleaf", docs_url=None, redoc_url=None)  # Those two pages would load scripts from outside.
    app.add_middleware(Limits, queue=queue)
    worker = ThreadPoolExecutor(1)  # The network uses every core, and one photo at a time bounds the memory.

    @app.get("/model")
    async def describe() -> dict[str, Any]:
        """The model's classes, their colours on the page, its default threshold, and the largest upload."""
        return page.describe(model) | {"max_bytes": MAX_UPLOAD}

    @app.post("/detect")
    async def detect(file: list[UploadFile], options: Annotated[Options, Query()]) -> JSONResponse:
        """The answer for a photo, with boxes in its upright pixels. Several files give a list, in their order."""
        answers = [await asyncio.wrap_future(worker.submit(_answer, model, segmenter, each, options)) for each in file]
        if len(answers) > 1:
            return JSONResponse(answers)
        if "error" in answers[0]:
            raise HTTPException(400, answers[0]["error"])
        return JSONResponse(answers[0])

    for suffix, kind in TYPES.items():
        mimetypes.add_type(kind, suffix)
    app.mount("/", StaticFiles(directory=page.STATIC, html=True))
    return app


def serve(
    model: Model, host: str, port: int, certificate: Path | None, key: Path | None, announce: Callable[[str], None]
) -> None:
    """Runs until Ctrl-C. `announce` is given the page's address."""
    app = application(model, Segmenter.load())
    settings = uvicorn.Config(app, log_level="error", ssl_certfile=certificate, ssl_keyfile=key)
    try:
        settings.load()
    except OSError as error:
        raise UserError(f"{certificate}: not a certificate with its key ({error.strerror})") from None
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise UserError(f"cannot listen at {host}, port {port}: {error.strerror}. Try another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer would wait 40 ms.
    scheme = "https" if certificate else "http"
    shown = f"[{host}]" if is_ipv6 else host
    announce(f"{scheme}://{shown}:{listener.getsockname()[1]}/")
    uvicorn.Server(settings).run([listener])
