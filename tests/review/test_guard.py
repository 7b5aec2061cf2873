"""The guard and the serving function, on a page of their own."""

import http.client
import json
import webbrowser
from queue import Queue
from urllib.parse import urlsplit

import pytest
from starlette.routing import Route

from itk_pgreg.errors import InputError
from itk_pgreg.review.guard import LARGEST_REQUEST
from itk_pgreg.review.serving import STATIC, as_json, listening, page_app


async def count(request):
    if not (body := await request.body()):
        raise InputError("nothing was sent")
    return as_json(len(body))


APP = page_app(STATIC / "base.css", [Route("/count", count, methods=["POST"])])


@pytest.fixture(scope="module")
def address():
    with listening(APP) as address:
        yield address


def ask(address, path=None, body=None, **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=20)
    path = parts.path if path is None else path.replace("~", parts.path.rstrip("/"))
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as response:
        response.content = response.read()
    connection.close()
    return response


def test_the_page_is_on_loopback_and_may_load_nothing_from_elsewhere(address):
    response = ask(address)
    assert address.startswith("http://127.0.0.1:") and response.content == (STATIC / "base.css").read_bytes()
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("path", ["/", "/static/base.css", f"/{'0' * 32}/", "~0/", "/%C3%A9/"])
def test_nothing_is_served_without_the_token(address, path):
    response = ask(address, path)
    assert response.status == 403 and urlsplit(address).path.strip("/").encode() not in response.content


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),  # the near end of a tunnel
        ({"Host": "other.invalid"}, 403),
        ({"Host": "127.0.0.1.other.invalid"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_must_be_the_pages_own(address, headers, status):
    assert ask(address, "~/count", b"1", **headers).status == status


@pytest.mark.parametrize("path", ["~/static/../guard.py", "~/static/%2e%2e/guard.py", "~/static/..%2fguard.py"])
def test_no_file_beside_the_static_ones_is_served(address, path):
    assert ask(address, "~/static/base.css").status == 200 and ask(address, path).status == 404


def test_a_request_past_the_limit_is_refused_with_or_without_a_stated_length(address):
    assert json.loads(ask(address, "~/count", bytes(LARGEST_REQUEST)).content) == LARGEST_REQUEST
    assert ask(address, "~/count", b"", **{"Content-Length": str(LARGEST_REQUEST + 1)}).status == 413
    assert ask(address, "~/count", iter([bytes(LARGEST_REQUEST), b"1"])).status == 413


def test_a_refusal_gives_its_cause(address):
    response = ask(address, "~/count", b"")
    assert (response.status, json.loads(response.content)) == (400, {"error": "nothing was sent"})


def test_the_browser_is_given_an_address_that_works_once(monkeypatch):
    opened = Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    with listening(APP, browser=True) as address:
        ticket, path = opened.get(timeout=20), urlsplit(address).path
        assert path.strip("/") not in ticket
        assert ask(ticket).headers["Location"] == path and ask(ticket).status == 403


def test_a_port_that_cannot_be_used_is_named(address):
    for port in (urlsplit(address).port, 70_000):
        with pytest.raises(InputError, match=f"port {port} cannot be used"), listening(APP, port):
            pass
