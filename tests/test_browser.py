"""What the pages show in Chromium, on the real dashboard, scorer and archive."""

import re

from playwright.sync_api import expect

from embryostream.dashboard.summaries import SILENT_INTERVALS
from embryostream.schemas.notices import NOTICES
from support.browser import (
    CYCLE,
    EMBRYO,
    ONE,
    OTHER,
    THREE,
    TWO,
    Visitors,
    audit_trail,
    expect_frame,
    expect_struck_out,
    expect_wells,
    image,
    press,
    save,
    tile,
)
from support.browser import board as board
from support.browser import browser as browser
from support.browser import visitors as visitors
from support.lab import mark


def test_a_new_score_appears_without_disturbing_the_user(visitors, board):
    lab, page = visitors.open("viewer"), visitors.open("embryologist", CYCLE)
    row = lab.locator('[data-cycle="X"]')
    expect(row).to_contain_text("Well 2 leads0.46")
    tile(page, ONE).get_by_role("link").focus()
    image(board, [52], 0.77, 0.46, 0.12)
    expect(row).to_contain_text("Well 1 leads0.77")
    expect(row).to_have_attribute("data-hours", "51")
    expect(page.locator("#grid")).to_have_attribute("data-hours", "51")
    expect_wells(page, 1, 2, 3)
    expect(tile(page, ONE).get_by_role("link")).to_be_focused()

    press(tile(page, THREE), "Fate")
    page.get_by_label("Freeze").check()
    image(board, [53], 0.77, 0.76, 0.12)
    expect(row).to_contain_text("Tied: wells 1, 2")
    expect(page.locator("#grid .rank")).to_have_text(["Tied 1st", "Tied 1st", "3rd"])
    expect(page.get_by_label("Freeze")).to_be_checked()
    save(page, board)
    assert audit_trail(board)[0]["on_screen"]["hours"] == 51


def test_the_lab_page_tells_what_is_early_new_and_finished(visitors, board):
    board.add_cycle("Young", OTHER)
    image(board, [17, 18], 0.2, 0.5, dish=OTHER)
    page = visitors.open("embryologist", "#/cycle?id=Young")
    expect(page.locator("#caption")).to_contain_text("Too early to rank")
    expect_wells(page, 1, 2)
    expect(page.locator(".rank")).to_have_count(0)
    with page.expect_response(re.compile("visit.*=X")):
        page.goto(f"{visitors.address}/{CYCLE}")
    page.get_by_role("navigation").get_by_text("Lab").click()
    expect(page.locator("#culture h2")).to_contain_text(["Day 2", "Day 1"])
    image(board, [52], 0.77, 0.46, 0.12)
    expect(page.locator('[data-cycle="X"]')).to_contain_text("+1.0 h, new leader")

    page.get_by_role("searchbox").fill("s01240")
    expect(page.locator("[data-cycle]")).to_contain_text(["Too early to rank"])
    expect(page.locator("[data-cycle]")).to_have_count(1)
    board.send(*(mark(f"{OTHER}-{well}", 17, fate="discard") for well in (1, 2)))
    expect(page.locator("#finished")).to_contain_text("Young")
    expect(page.locator("#culture [data-cycle]")).to_have_count(0)

    board.add_cycle("Booked", "s01240-next")
    expect(page.locator(".page-head")).to_contain_text("1 cycle awaiting frames")
    expect(page.locator("#culture")).to_contain_text("Awaiting frames")
    expect(page.locator("#culture")).not_to_contain_text("time unknown")


def test_one_slider_shows_all_siblings_at_a_past_hour_and_stays_there(visitors, board):
    page = visitors.open("viewer", CYCLE)
    page.get_by_role("slider").fill("0")
    expect(page.locator("#grid .score b")).to_have_text(["0.42", "0.11", "0.12"])
    for embryo_id in (ONE, TWO, THREE):
        expect_frame(tile(page, embryo_id), "run=49&")
    image(board, [52], 0.33, 0.47, 0.12)
    expect(page.get_by_role("slider")).to_have_attribute("max", "3")
    expect(page.locator("#hour")).to_have_text("Past 48.0 h")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#hour")).to_have_text("Past 49.0 h")
    page.keyboard.press("Space")
    expect(page.locator("#hour")).to_have_text("51.0 h")
    expect(page.locator("#grid .score b")).to_have_text(["0.47", "0.33", "0.12"])


def test_the_player_scrubs_through_time_and_planes_with_its_curve(visitors, board):
    for plane in (-15, 15):
        image(board, [49, 50, 51], 0.9, 0.9, 0.9, plane=plane)
    page = visitors.open("viewer", EMBRYO)
    player, score = page.get_by_role("region", name="Player"), page.locator("#score .score b")
    expect(score).to_have_text("0.31")
    expect(page.locator("#record-effect")).to_contain_text("+0.050")
    page.get_by_role("slider", name="Focal plane").fill("2")
    expect_frame(player, "run=51&.*plane=15")

    page.locator(".seek").click(position={"x": 5, "y": 20})
    expect(score).to_have_text("0.11")
    expect_frame(player, "run=49&.*plane=15")
    expect(page.locator("#provenance")).to_contain_text(board.bundle.fingerprint)
    expect(page.locator("#provenance")).to_contain_text("1 frame up to this one")
    page.locator("#moves li", has_text="+0.200").get_by_role("button").click()
    player.press("ArrowDown")
    player.press("ArrowDown")
    expect_frame(player, "run=50&.*plane=-15")


def test_a_lost_connection_is_unmistakable_and_the_page_catches_up(browser, board):
    with board.served() as address:
        visitors = Visitors(browser, board, address)
        visitors.expected.append("net::ERR_")
        lab, page = visitors.open("admin"), visitors.open("viewer", CYCLE)
        expect(lab.locator('[data-cycle="X"]')).to_contain_text("0.46")
        expect_wells(page, 2, 1, 3)
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    expect_struck_out(tile(page, TWO))
    image(board, [52], 0.77, 0.46, 0.12)
    with board.served(int(address.rpartition(":")[2])):
        expect_wells(page, 1, 2, 3)
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(lab.locator('[data-cycle="X"]')).to_contain_text("0.77")
        assert visitors.close() == []


def test_a_stream_that_falls_silent_counts_as_lost(visitors):
    page = visitors.open("viewer")
    page.clock.install()
    page.goto(f"{visitors.address}/index.html{CYCLE}")
    expect_wells(page, 2, 1, 3)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    expect(page.get_by_role("alert")).to_contain_text("No connection")


def test_a_page_that_cannot_load_a_change_says_so_until_it_has(visitors, board):
    visitors.expected.append("net::ERR_")
    page = visitors.open("viewer", CYCLE)
    expect_wells(page, 2, 1, 3)
    page.route("**/api/cycle/curves*", lambda route: route.abort())
    image(board, [52], 0.77, 0.46, 0.12)
    expect(page.get_by_role("alert")).to_contain_text("Catching up")
    expect_struck_out(tile(page, TWO))
    page.unroute_all()
    expect_wells(page, 1, 2, 3)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_scores_go_stale_by_the_servers_clock(visitors, board):
    lab, page = visitors.open("admin"), visitors.open("viewer", CYCLE)
    image(board, range(52, 56), 0.31, 0.46, "BLURRED")
    expect(tile(page, THREE)).to_contain_text("stale")
    expect_struck_out(tile(page, THREE))
    expect(tile(page, TWO)).not_to_contain_text("stale")

    board.skipped += SILENT_INTERVALS * 3600 + 60
    board.beat()
    board.dashboard.keep_watch()
    expect(page.get_by_text("Stale scores")).to_be_visible()
    expect_struck_out(tile(page, TWO))
    expect_struck_out(lab.locator('[data-cycle="X"]'))
    expect(lab.locator("#instruments")).to_contain_text("Silent")
    board.health.started = False
    expect(page.get_by_role("alert")).to_contain_text("not up to date: starting")


def test_markup_in_names_stays_text_on_every_page(visitors, board):
    name, dish = "<img src=x onerror=alert(1)> a/b?c#d&e", "<i>dish<b>"
    board.add_cycle(name, OTHER)
    board.add_cycle(name, dish)
    for run in range(50, 56):
        image(board, [run], 0.3, dish=OTHER)
        image(board, [run], 0.1 if run < 52 else 0.7, dish=dish)
    page = visitors.open("admin")

    def expect_text(selector, text):
        expect(page.locator(selector)).to_contain_text(text)
        assert page.locator("img[src=x], i").count() == 0

    expect_text("#culture", name)
    page.locator("#alert-count").click()
    expect_text("[data-alert]", f"Well 1 of {dish} overtook")
    page.get_by_role("link", name=name).click()
    expect_text("h1", name)
    expect_text(".plot", "<b>")
    page.get_by_role("link", name="Report").click()
    expect_text(".paper h2", name)


def test_the_report_of_a_full_dish_prints_on_one_page(visitors, board):
    board.add_cycle("Full", OTHER)
    image(board, [49, 50], *(0.1 + well / 40 for well in range(16)), dish=OTHER)
    frozen = {"fate": "freeze", "biopsied": True, "pgt": "euploid"}
    board.send(*(mark(f"{OTHER}-{well}", 49, **frozen) for well in range(1, 13)))
    page = visitors.open("viewer", "#/report?id=Full", color_scheme="dark")
    expect(page.locator(".paper frame-picture img")).to_have_count(16)
    expect(page.locator(".plot")).to_contain_text("Demonstration score")
    page.emulate_media(media="print")
    expect(page.locator(".paper").get_by_text(NOTICES["simulation"])).to_be_visible()
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1


def test_a_cycle_exports_as_csv(visitors):
    page = visitors.open("viewer", CYCLE)
    with page.expect_download() as export:
        page.get_by_role("link", name="Export CSV").click()
    assert export.value.path().read_text().count(ONE) == 3


def test_the_api_page_works_offline_and_can_change_things(visitors):
    page = visitors.open("viewer", "docs.html")
    page.get_by_text("/api/cycle/visit").click()
    press(page, "Try it out")
    page.get_by_placeholder("cycle_id").fill("X")
    page.get_by_placeholder("cycle_id").blur()
    with page.expect_response(re.compile("cycle/visit")) as reply:
        press(page, "Execute")
    assert reply.value.status == 204
