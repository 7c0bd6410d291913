"""A running workbench, and its page in real Chromium. Import the fixtures that a test file uses."""

import asyncio
import atexit
import contextlib
import functools
import os
import shutil
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import plugbay
from plugbay.workbench import Workbench
from support import BYSTANDERS

_NAMES = ("chromium", "chromium-browser", "google-chrome")
expect.set_options(timeout=20_000)


class Bench:
    """A host with a desk, served. Give the model its replies with `script` before they are due."""

    def __init__(self):
        self.problems = []
        self._pages = []
        self.model = plugbay.ScriptedModel()
        self.start()

    def script(self, *replies):
        """As `ScriptedModel` takes them."""
        self.model.__init__(*replies)

    def start(self, port=0, **options):
        self.desk = plugbay.Desk()
        self.host = plugbay.Host(providers=[self.desk], discover=False)
        options = {"model": self.model} | options
        self.served = Workbench(self.host, self.desk, port=port, **options)

    def stop(self):
        self.served.close()
        self.desk.close()
        self.host.close()

    def restart(self, **options):
        """A new host on the same home and port. Open pages get its token, and reconnect."""
        self.stop()
        self.start_again(**options)

    def start_again(self, **options):
        self.start(urlsplit(self.served.origin).port, **options)
        for page in self._pages[:1]:
            page.evaluate("t => localStorage.setItem('plugbay-token', t)", self.served.token)

    def open(self, view=""):
        """One more tab."""
        context, loop = _chromium()
        asyncio._set_running_loop(loop)
        self._pages.append(page := context.new_page())
        page.on("pageerror", lambda error: self.problems.append(error.stack or str(error)))
        page.on("console", self._hear)
        page.goto(self.served.url)
        if view:
            page.evaluate("view => { location.hash = view }", view)
        return page

    def close(self):
        for page in self._pages:
            page.close()
        # Playwright leaves its own, which `asyncio.run` refuses.
        asyncio._set_running_loop(None)
        self.stop()

    def _hear(self, message):
        """A breach of the content security policy is such an error too."""
        is_reconnecting = message.text.startswith("WebSocket connection to")
        if message.type == "error" and not is_reconnecting:
            self.problems.append(f"{message.text} at {message.location['url']}")


@functools.cache
def _chromium():
    """One for all tests: a fixture that is imported would be made again for each file.

    They share a context too, since each has an origin of its own and the page keeps no cookie.
    """
    if not (path := next(filter(None, map(shutil.which, _NAMES)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium on PATH")
    before = set(psutil.Process().children())
    playwright = sync_playwright().start()
    BYSTANDERS.extend(set(psutil.Process().children()) - before)
    atexit.register(playwright.stop)
    atexit.register(asyncio._set_running_loop, asyncio.get_running_loop())
    browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(20_000)
    return context, asyncio.get_running_loop()


def tab_to(page, target):
    """By Tab alone, so it fails for what a keyboard cannot reach."""
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("each => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def use(page, role, name, key="Enter"):
    tab_to(page, page.get_by_role(role, name=name, exact=True))
    page.keyboard.press(key)


@pytest.fixture
def bench(home):
    with contextlib.closing(Bench()) as bench:
        yield bench
    assert bench.problems == []


@pytest.fixture
def page(bench):
    return bench.open()
