"""Let in only the page that was opened at the printed address."""

import base64
import hashlib
import re
import secrets
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PAGE = Path(__file__).with_name("page")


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
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        refusal = PlainTextResponse("Open the address that acsfcm edit printed when it last started.", 403)
        await (self._app if self._admits(scope) else refusal)(scope, receive, send_with_headers)
