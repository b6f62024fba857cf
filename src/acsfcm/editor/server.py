"""The editor's web server: on the loopback address alone, and only for the page at the printed address."""

import asyncio
import base64
import hashlib
import json
import logging
import mimetypes
import re
import secrets
import socket
import zipfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from acsfcm.batch.finding import REPORT_FILES
from acsfcm.batch.run import REPORT
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.text import printable
from acsfcm.editor.project import MODES
from acsfcm.editor.session import Call, Session
from acsfcm.io.manifest import scratch_file

PAGE = Path(__file__).with_name("page")

_LOOPBACK = "127.0.0.1"
# A browser keeps unsaved marks for each port, so a restart on the same one finds them.
_USUAL_PORT = 8426
_REPORT_POLICY = {
    "Content-Security-Policy": "default-src 'self' data: 'unsafe-inline'; frame-ancestors 'none'"
}


def _policy() -> str:
    """The page may load nothing from elsewhere, and run no inline script but its import map."""
    [import_map] = re.findall(rb'<script type="importmap">(.*?)</script>', (PAGE / "index.html").read_bytes())
    digest = base64.b64encode(hashlib.sha256(import_map).digest()).decode()
    return f"default-src 'self'; script-src 'self' 'sha256-{digest}'; img-src data:; frame-ancestors 'none'"


class Guard:
    """The token is the first part of every path. Unlike a cookie, it reaches no other port's server."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token.encode()
        # Any other name that resolves to this machine is another site's (DNS rebinding).
        self._hosts = {name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
        self._headers = {
            "Content-Security-Policy": _policy(),
            "Cache-Control": "no-store",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

    def _admits(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, token = headers.get("host"), scope["raw_path"][1:].partition(b"/")[0]
        is_own_origin = headers.get("origin") in (None, f"http://{host}")
        return host in self._hosts and is_own_origin and secrets.compare_digest(token, self._token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in self._headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        refusal = PlainTextResponse("Open the address that acsfcm edit printed when it last started.", 403)
        await (self._app if self._admits(scope) else refusal)(scope, receive, send_with_headers)


def _response(work: Callable[[Call], Any], call: Call) -> Response:
    try:
        result = work(call)
    except AcsfcmError as error:
        return PlainTextResponse(printable(str(error)), 422)
    except MemoryError:
        return PlainTextResponse("There is not enough memory for this image.", 422)
    except Exception as error:  # a fault of ours, or a request that the page would not make
        logging.getLogger("acsfcm").exception("A request failed.")
        return PlainTextResponse(f"Unexpected {error!a}", 500)
    if isinstance(result, bytes):
        return Response(result, media_type="image/jpeg")
    return Response(json.dumps(result), media_type="application/json")


def _download(session: Session) -> Response:
    """The last export's one file, or an archive of them all."""
    paths, output = list(session.exported()), session.project.output
    if len(paths) == 1:
        return FileResponse(paths[0], filename=paths[0].name)
    with zipfile.ZipFile(file := scratch_file(output), "w", strict_timestamps=False) as archive:
        for path in paths:
            archive.write(path, printable(path.relative_to(output).as_posix()))
    file.seek(0)
    blocks = iter(lambda: file.read(1 << 20), b"")
    return StreamingResponse(blocks, media_type="application/zip", background=BackgroundTask(file.close))


def _app(session: Session, token: str) -> Starlette:
    output = session.project.output

    def route(
        method: str,
        path: str,
        work: Callable[[Call], Any],
        queue: asyncio.Lock | None = None,
    ) -> Route:
        """Requests that share a `queue` run one at a time. One that the page gave up never runs."""

        async def endpoint(request: Request) -> Response:
            query, mode = dict(request.query_params), request.path_params.get("mode", MODES[0])
            images = session.project.images
            image = images.get(query.get("image", next(iter(images))))
            if image is None or mode not in MODES:
                return PlainTextResponse("There is no such image.", 404)
            try:
                body = json.loads(await request.body() or "{}")
            except (ValueError, ClientDisconnect):
                return PlainTextResponse("The request is not JSON.", 400)
            async with queue or nullcontext():
                if method != "PUT" and await request.is_disconnected():
                    return Response(status_code=204)
                return await run_in_threadpool(_response, work, Call(image, mode, query, body))

        return Route(path, endpoint, methods=[method])

    opening, answering, refining, previewing, saving = (asyncio.Lock() for _ in range(5))
    routes = [
        Route("/", lambda request: FileResponse(PAGE / "index.html")),
        Mount("/page", StaticFiles(directory=PAGE)),
        Mount("/web", StaticFiles(packages=[("acsfcm.web", "assets")])),
        route("GET", "/project", session.overview),
        route("GET", "/settings", session.settings),
        route("PUT", "/settings", session.save_settings, saving),
        route("GET", "/marked/{mode}", session.marked),
        route("PUT", "/marks/{mode}", session.save_marks, saving),
        route("GET", "/image", session.image, opening),
        route("GET", "/photo", session.photo, opening),
        route("POST", "/answer/{mode}", session.answer, answering),
        route("POST", "/refine/{mode}", session.answer, refining),
        route("GET", "/card/{mode}", session.card, previewing),
        route("GET", "/cutout", session.cutout, answering),
        route("PUT", "/backdrop", session.save_backdrop, saving),
        route("POST", "/commands/{mode}", session.commands, saving),
        route("POST", "/export/{mode}", session.start_export, saving),
        route("GET", "/export", session.export),
        route("DELETE", "/export", session.stop_export),
        Route("/download", lambda request: _download(session)),
        Route(f"/{REPORT}", lambda request: FileResponse(output / REPORT, headers=_REPORT_POLICY)),
        Mount(f"/{REPORT_FILES}", StaticFiles(directory=output / REPORT_FILES, check_dir=False)),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)])


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(AcsfcmError):
            return _listen(_USUAL_PORT)
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except OSError as error:
        raise AcsfcmError(
            f"Cannot listen on port {port}: it is in use or not allowed. Choose another --port."
        ) from error


def serve(session: Session, port: int | None, announce: Callable[[str], None]) -> None:
    """Run until Ctrl-C. `announce` gets the page's address once it can be opened."""
    mimetypes.add_type("text/javascript", ".js")  # the registry of Windows often says text/plain
    with _listen(port) as listener:
        # Without this, a small reply waits 40 ms for the acknowledgement of its header.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        app = Guard(_app(session, token), token, port)
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", proxy_headers=False)
        announce(f"http://{_LOOPBACK}:{port}/{token}/")
        try:
            uvicorn.Server(config).run([listener])
        finally:
            session.stop_export()
