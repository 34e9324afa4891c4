"""`hguard-browse`, inside a sandbox: it opens pages for hguard, or runs a hidden test that drives the browser.

It is copied there, and finds Playwright in the folders that its first argument names.
"""

from __future__ import annotations

import json
import os
import runpy
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from playwright.sync_api import BrowserContext, Page, Request, Response

_WIDTH, _HEIGHT, _TALLEST = 1280, 800, 4000
_PATIENCE = 90  # seconds for a page and its code, which a development server compiles when first asked
_FOR_TEXT = 20
_FOR_DATA = 10  # since a page may poll for ever
_MOST_SHOTS = 4  # of a page that does not stand still
_TEXT = "() => document.body ? document.body.innerText.trim() : document.contentType"
_CODE, _DATA = ("document", "script", "stylesheet"), ("fetch", "xhr")


@contextmanager
def browser(program: str, url: str) -> Iterator[BrowserContext]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        size: Any = {"width": _WIDTH, "height": _HEIGHT}
        context = chromium.new_context(base_url=url, viewport=size, reduced_motion="reduce")
        context.set_default_navigation_timeout(_PATIENCE * 1000)
        yield context


def visit(context: BrowserContext, url: str, path: str) -> tuple[list[Any], bytes]:
    """Its status, server errors, exceptions, what it lacks and its text; and its picture."""
    from playwright.sync_api import Error

    page, pending, picture, status, text = context.new_page(), set[Any](), b"", None, ""
    server_errors, exceptions, lacks = list[str](), list[str](), list[str]()

    def failed(request: Request) -> None:
        pending.discard(request)
        is_needed = request.resource_type in ("script", *_DATA) or (
            request.is_navigation_request() and request.frame == page.main_frame
        )
        if is_needed and urlsplit(request.url).port != urlsplit(url).port:
            lacks.append(request.url.partition("?")[0])

    def answered(response: Response) -> None:
        address = urlsplit(response.url)
        if response.request.resource_type in _DATA:  # one whose body nobody reads never finishes
            pending.discard(response.request)
        is_error = response.status >= 500 or (response.status == 404 and response.request.resource_type == "script")
        if address.port == urlsplit(url).port and is_error:
            server_errors.append(f"{response.request.method} {address.path} answers {response.status}")
        elif response.status in (403, 502):  # as the sandbox's proxy refuses
            failed(response.request)

    def threw(error: Error) -> None:
        where = [line for line in (error.stack or "").splitlines() if line.startswith("    at ")][:3]
        exceptions.append("\n".join([f"uncaught {error.name or 'exception'}: {error.message}", *where]))

    page.on("request", lambda request: pending.add(request))
    page.on("requestfinished", lambda request: pending.discard(request))
    page.on("requestfailed", failed)
    page.on("response", answered)
    page.on("pageerror", threw)
    try:
        response = page.goto(url + path, wait_until="domcontentloaded")
        status, picture = response and response.status, _once_still(page, pending)
        text = page.evaluate(_TEXT)[:1_000_000]
    except Error as error:
        if "Download is starting" not in error.message:
            exceptions.append(f"it does not open: {error.message.splitlines()[0].removeprefix('Page.goto: ')}")
    found = (server_errors, exceptions, lacks)
    texts = [[one.replace(url, "")[:2000] for one in dict.fromkeys(some)][:50] for some in found]
    page.close()
    return [status, *texts, text], picture


def _once_still(page: Page, pending: set[Any]) -> bytes:
    from playwright.sync_api import TimeoutError

    # An application that starts a worker, or reads its storage, is blank and silent meanwhile.
    with suppress(TimeoutError):
        page.wait_for_function(_TEXT, timeout=_FOR_TEXT * 1000, polling=200)
    began, shots, recent = time.monotonic(), list[bytes](), list[Any]()
    page.on("request", lambda request: recent.append(request))
    area: Any = {"x": 0, "y": 0, "width": _WIDTH, "height": _TALLEST}
    while len(shots) < _MOST_SHOTS and (len(shots) < 2 or shots[-1] != shots[-2]):
        page.wait_for_timeout(400)
        waited, kinds = time.monotonic() - began, {request.resource_type for request in (*pending, *recent)}
        recent.clear()
        if (kinds & {*_CODE} and waited < _PATIENCE) or (kinds & {*_DATA, "image"} and waited < _FOR_DATA):
            shots.clear()
        else:
            shots.append(page.screenshot(full_page=True, clip=area, animations="disabled", caret="hide"))
    return shots[-1]


def open_pages(program: str, url: str, paths: list[str]) -> None:
    with browser(program, url) as context:
        Path("started").touch()
        for number, path in enumerate(paths):
            found, picture = visit(context, url, path)
            # A development server that meets a new dependency fails the requests in flight, and starts over.
            if any(found[1:3]):
                found, picture = visit(context, url, path)
            Path(f"{number}.png").write_bytes(picture)
            Path(f"{number}.json").write_bytes(json.dumps(found, ensure_ascii=False).encode(errors="replace"))


def run_test(program: str, command: str, file: str) -> None:
    """The app ends with the sandbox."""
    from playwright.sync_api import expect

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    app = subprocess.Popen(["bash", "-c", command.replace("{port}", port)], env={**os.environ, "PORT": port})
    while app.poll() is None:
        with suppress(OSError), socket.create_connection(("localhost", int(port))):
            break
        time.sleep(0.1)
    with browser(program, url := f"http://localhost:{port}") as context:
        expect.set_options(timeout=20_000)
        runpy.run_path(file, {"page": context.new_page(), "expect": expect, "url": url}, "__main__")


if __name__ == "__main__":
    settings, first, *more = sys.argv[1:]
    program, command, libraries = json.loads(settings)
    sys.path += libraries
    if first == "--open":
        open_pages(program, more[0], more[1:])
    else:
        run_test(program, command, first)
