"""Serving a page on this machine alone. Nothing here knows of a study."""

import os
import signal
import socket
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from itk_pgreg.errors import InputError, cause_of
from itk_pgreg.review.guard import Guard

STATIC = Path(__file__).with_name("static")


def as_json(content: object, status: int = 200) -> Response:
    """Arrays become lists, and NaN becomes null."""
    return Response(msgspec.json.encode(content, enc_hook=lambda value: value.tolist()), status, {}, "application/json")


def page_app(page: Path, routes: Sequence[BaseRoute]) -> Starlette:
    """`page` at the root, the files of `STATIC` under ``static/``, and `routes`.

    An `InputError`, a body that msgspec refuses and an `OSError` are answered with ``{"error": cause}``.
    """

    def refusal(_: Request, error: Exception) -> Response:
        return as_json({"error": cause_of(error)}, 500 if isinstance(error, OSError) else 400)

    own = [Route("/", lambda _: FileResponse(page)), Mount("/static", StaticFiles(directory=STATIC))]
    return Starlette(
        routes=[*own, *routes], exception_handlers=dict.fromkeys((InputError, msgspec.DecodeError, OSError), refusal)
    )


@contextmanager
def listening(app: ASGIApp, port: int = 0, browser: bool = False) -> Iterator[str]:
    """Serve `app` behind a `Guard` from a thread, and give its address. Port 0 is any that is free."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno or 0) if isinstance(error, OSError) else "it is not from 0 to 65535"
        raise InputError(f"port {port} cannot be used: {cause}; choose another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms for an ACK
    guard, origin = Guard(app), f"http://127.0.0.1:{listener.getsockname()[1]}"
    config = uvicorn.Config(
        guard, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False,
        timeout_graceful_shutdown=5,
    )  # fmt: skip
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        if browser:  # which may not return until it is closed
            threading.Thread(target=webbrowser.open, args=(f"{origin}/{guard.ticket}",), daemon=True).start()
        yield f"{origin}/{guard.token}/"
    finally:
        server.should_exit = True
        thread.join()
        listener.close()


def serve(app: ASGIApp, port: int = 0, browser: bool = True, done: threading.Event | None = None) -> None:
    """Print the address on standard output, and serve until Ctrl-C, a SIGTERM, or until `done` is set."""
    done, before = done or threading.Event(), signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with listening(app, port, browser) as address, suppress(KeyboardInterrupt):
            print(address, flush=True)
            while not done.wait(0.5):  # Windows cannot interrupt a wait that has no end
                pass
    finally:
        signal.signal(signal.SIGTERM, before)
