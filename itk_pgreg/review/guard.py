"""Who may talk to a local page's server: only a browser that was given its address, and only from that page."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_REQUEST = 4 * 2**20
_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
"""With any port, as an SSH tunnel may end on another. Any other name is a site that has pointed its DNS here."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # a patient's image must not stay in the browser's cache on disk
}


class Guard:
    """Serves `app` below ``/TOKEN/``, so a page's relative addresses carry the token, and no cookie spreads it.

    Its pages can run no inline script or style, and load nothing from elsewhere.

    Attributes
    ----------
    ticket : ``/TICKET`` leads to the page once. It is for a browser's command line, which other users can read.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.token, self.ticket = secrets.token_hex(16), secrets.token_hex(16)
        self._app = RequestBodyLimitMiddleware(Router([Mount(f"/{self.token}", app)]), LARGEST_REQUEST)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "http":
            await (self._instead(scope) or self._app)(scope, receive, send_with_headers)

    def _instead(self, scope: Scope) -> Response | None:
        """The answer to a request that does not reach the app."""
        headers, key = Headers(scope=scope), scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if not _HOST.fullmatch(host := headers.get("host", "")):
            return PlainTextResponse("This server answers only as 127.0.0.1 or localhost.", 403)
        if headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("This server answers only its own page.", 403)
        if secrets.compare_digest(key, self.ticket.encode()):
            self.ticket = secrets.token_hex(16)
            return RedirectResponse(f"/{self.token}/")
        if not secrets.compare_digest(key, self.token.encode()):
            return PlainTextResponse("Open the whole address that pgreg printed. It is new at every start.", 403)
        return None
