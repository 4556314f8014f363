"""`riceleaf serve`: the web page and its JSON API."""

import asyncio
import base64
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Query, UploadFile
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from riceleaf_tools.inference.model import Model
from riceleaf_tools.util.errors import UserError
from riceleaf_tools.vision import drawing, images

MAX_UPLOAD = 30 << 20
MAX_DECODED = 50_000_000  # Pixels. A larger JPEG passes, since it is decoded at a fraction of its size.
QUEUE = 24  # Uploads that may be arriving, waiting or in work.
UPLOAD_SECONDS = 120
PREVIEW_SIDE = 1280
POLICY = "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"


class Limits:
    """Refuses an upload before it costs memory: when the queue is full, and as soon as it is too large or too slow."""

    def __init__(self, app: ASGIApp, queue: int) -> None:
        self.app, self.room = app, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        too_large, size = f"the upload is past the limit of {MAX_UPLOAD >> 20} MB", 0
        deadline = asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def counted() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload took more than {UPLOAD_SECONDS} s") from None
            if (size := size + len(message.get("body", b""))) > MAX_UPLOAD:
                raise HTTPException(413, too_large)
            return message

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = POLICY
            await send(message)

        if scope.get("method") != "POST":
            return await self.app(scope, receive, guarded)
        if int(Headers(scope=scope).get("content-length", 0)) > MAX_UPLOAD:
            return await JSONResponse({"detail": too_large}, 413)(scope, receive, send)
        if not self.room:
            return await JSONResponse({"detail": "the server is busy"}, 503, {"Retry-After": "1"})(scope, receive, send)
        self.room -= 1
        try:
            await self.app(scope, counted, guarded)
        finally:
            self.room += 1


def application(model: Model, queue: int = QUEUE) -> FastAPI:
    app = FastAPI(title="riceleaf", docs_url=None, redoc_url=None)  # Those two pages would load scripts from outside.
    app.add_middleware(Limits, queue=queue)
    worker = ThreadPoolExecutor(1)  # The network uses every core, and one photo at a time bounds the memory.

    def answer(file: UploadFile, min_score: float, tiles: bool, preview: bool) -> dict[str, Any]:
        picture = images.decode(file.file.read(), file.filename or "the upload", model.side, MAX_DECODED)
        result = model(picture, min_score, tiles).as_json() | {"file": file.filename}
        if preview:
            jpeg = images.jpeg(images.limit(picture.pixels, PREVIEW_SIDE), 85)
            result["preview"] = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        return result

    @app.get("/model")
    async def describe() -> dict[str, Any]:
        """The model's classes, their colours on the page, and its default threshold."""
        classes = model.classes
        colours = {name: "#{:02x}{:02x}{:02x}".format(*drawing.colour(index)) for index, name in enumerate(classes)}
        return {"classes": classes, "colours": colours, "min_score": model.min_score}

    @app.post("/detect")
    async def detect(
        file: UploadFile,
        min_score: Annotated[float, Query(ge=0, le=1, description="Leave out weaker boxes.")] = model.min_score,
        tiles: Annotated[bool, Query(description="Search a large photo in tiles too.")] = True,
        preview: Annotated[bool, Query(description="Add the upright photo, as a small JPEG data URL.")] = False,
    ) -> JSONResponse:
        """Boxes in the upright photo's pixels, counts, and a diagnosis, which is null if nothing was found."""
        try:
            return JSONResponse(await asyncio.wrap_future(worker.submit(answer, file, min_score, tiles, preview)))
        except UserError as error:
            raise HTTPException(400, str(error)) from None

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def serve(model: Model, host: str, port: int, certificate: Path | None, key: Path | None) -> None:
    settings = uvicorn.Config(application(model), log_level="error", ssl_certfile=certificate, ssl_keyfile=key)
    try:
        settings.load()
    except OSError as error:
        raise UserError(f"{certificate}: not a certificate with its key ({error.strerror})") from None
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"cannot listen at {host}, port {port}: {error.strerror}. Try another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer would wait 40 ms.
    shown = f"[{host}]" if ":" in host else host
    print(f"Open http{'s' * bool(certificate)}://{shown}:{listener.getsockname()[1]}/ . Ctrl-C stops it", flush=True)
    uvicorn.Server(settings).run([listener])
