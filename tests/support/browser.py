"""Chromium on the dashboard's pages. Any error in a page, or request elsewhere, is a fault."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.board import PASSWORD

DESKTOP = {"width": 1440, "height": 900}
MISSING = "install Chromium (`apt install chromium`) to run the browser tests"
_NAMES = "chromium", "chromium-browser", "google-chrome"


def find_chromium():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(), args=["--disable-background-networking"]
        )
        yield browser
        browser.close()


class Visitors:
    """Opens pages of one served board, each in a browser profile of its own."""

    def __init__(self, browser, board, address):
        self.address, self.faults, self.expected = address, [], []
        self._browser, self._board, self._contexts = browser, board, []

    def open(self, role, path="", **options):
        """Log in as the user named for this role, if one is given, and go to the page."""
        context = self._browser.new_context(**{"viewport": DESKTOP} | options)
        self._contexts.append(context)
        context.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        context.on("weberror", lambda error: self.faults.append(str(error.error)))
        context.on("request", self._check_origin)
        if role:
            self._board.add_user(role)
            login = {"name": role, "password": PASSWORD}
            assert context.request.post(f"{self.address}/api/session", data=login).ok
        page = context.new_page()
        page.goto(f"{self.address}/{path}")
        return page

    def close(self):
        """Give the faults that hold none of the `expected` words."""
        for context in self._contexts:
            context.close()
        return [fault for fault in self.faults if not any(word in fault for word in self.expected)]

    def _check_origin(self, request):
        if not request.url.startswith((f"{self.address}/", "data:", "blob:")):
            self.faults.append(f"asked for {request.url}")
