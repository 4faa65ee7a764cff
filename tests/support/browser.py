"""Chromium on the dashboard's pages. Any error in a page, or request elsewhere, is a fault."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from support.board import DISH, PASSWORD, Board

ONE, TWO, THREE = (f"{DISH}-{well}" for well in (1, 2, 3))
OTHER = "D2024.01.18_S01240_I9999"
CYCLE = "#/cycle?id=X"
EMBRYO = f"#/embryo?cycle=X&id={ONE}"
PATIENT = "a" * 32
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


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING)
    expect.set_options(timeout=30_000)
    with chromium() as running:
        yield running


@pytest.fixture
def board(tmp_path):
    """At 50 h, well 2 leads wells 1 and 3."""
    board = Board(tmp_path)
    board.add_cycle("X", DISH, patient_key=PATIENT)
    image(board, [49], 0.11, 0.42, 0.12)
    image(board, [50, 51], 0.31, 0.46, 0.12)
    return board


@pytest.fixture
def visitors(browser, board):
    with board.served() as address:
        visitors = Visitors(browser, board, address)
        yield visitors
        assert visitors.close() == []


def image(board, runs, *looks, dish=DISH, **options):
    board.image(dish, runs, *looks, pictures=True, **options)


def tile(page, embryo_id):
    return page.locator(f'#grid [data-embryo="{embryo_id}"]')


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def save(page, board, verb="Save"):
    press(page.get_by_role("dialog"), verb)
    expect(page.get_by_role("dialog")).to_have_count(0)
    board.settle()


def more_actions(page, embryo_id, action):
    press(tile(page, embryo_id), "More actions")
    press(page.get_by_role("dialog"), action)


def expect_wells(page, *wells):
    expect(page.locator("#grid .line > strong")).to_have_text([f"Well {well}" for well in wells])


def expect_frame(within, query):
    expect(within.locator("frame-picture img")).to_have_attribute("src", re.compile(query))


def expect_struck_out(score):
    expect(score.locator("b").first).to_have_css("text-decoration-line", "line-through")


def audit_trail(board):
    return board.client("admin", "auditor").get("/api/audit").json()["items"]
