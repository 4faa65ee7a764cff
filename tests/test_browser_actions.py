"""What each role can do on the pages, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from embryostream.schemas.messages import DeadLetter
from embryostream.schemas.notices import NOTICES
from support.board import DISH, PASSWORD
from support.browser import (
    CYCLE,
    ONE,
    OTHER,
    PATIENT,
    THREE,
    TWO,
    audit_trail,
    expect_frame,
    expect_wells,
    image,
    more_actions,
    press,
    save,
    tile,
)
from support.browser import board as board
from support.browser import browser as browser
from support.browser import visitors as visitors
from support.lab import interval, mark


def test_logging_in_leads_to_the_page_that_was_asked_for(visitors, board):
    visitors.expected.append("401")
    board.add_user("viewer")
    page = visitors.open(None, CYCLE)
    page.get_by_label("Name").fill("viewer")
    page.get_by_label("Password").fill("not the password")
    press(page, "Log in")
    expect(page.get_by_role("alert")).to_have_text("Wrong name or password.")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Log in")
    expect_wells(page, 2, 1, 3)
    expect(page.locator("#notice")).to_contain_text(NOTICES["simulation"])
    assert not re.search(r"%|chance|probab|viability", page.inner_text("body"), re.IGNORECASE)

    board.screens.accounts.change("viewer", enabled=False)
    expect(page.get_by_role("button", name="Log in")).to_be_visible()


def test_an_alert_is_noticed_from_another_page_and_acknowledged(visitors, board):
    page = visitors.open("embryologist", CYCLE)
    expect(page.locator("#timeline")).to_contain_text("First order")
    image(board, range(52, 56), 0.77, 0.46, 0.12)
    expect(page.locator("#toasts")).to_contain_text("Well 1 overtook well 2")
    expect(page.locator("#timeline")).to_contain_text("Well 1 overtook well 2")
    page.locator("#alert-count", has_text="1").click()
    expect(page.get_by_role("heading", name="Alerts")).to_be_visible()
    press(page, "Acknowledge")
    expect(page.get_by_text("No alert is open.")).to_be_visible()
    expect(page.locator("#alert-count")).to_have_count(0)
    press(page, "All")
    expect(page.locator("[data-alert]")).to_contain_text("Acknowledged by embryologist")


def test_transferring_against_the_rank_needs_a_reason_and_can_be_undone(visitors, board):
    page = visitors.open("embryologist", CYCLE)
    press(tile(page, ONE), "Fate")
    page.get_by_label("Transfer", exact=True).check()
    press(page, "Save")
    expect(page.get_by_label("Reason for overriding the rank (first: Well 2)")).to_be_focused()
    page.keyboard.type("better inner cell mass")
    save(page, board)
    expect_wells(page, 2, 3, 1)
    expect(tile(page, ONE)).to_contain_text("Transferred")
    expect(page.locator("#audit")).to_contain_text("better inner cell mass")

    more_actions(page, ONE, "Enter outcome")
    page.get_by_label("Live births").fill("0")
    save(page, board)
    expect(tile(page, ONE)).to_contain_text("0 births")
    press(tile(page, ONE), "Fate")
    page.get_by_label("Undo").check()
    save(page, board)
    expect_wells(page, 2, 1, 3)


def test_an_aneuploid_embryo_is_set_apart_and_warns_before_a_transfer(visitors, board):
    page = visitors.open("embryologist", CYCLE)
    more_actions(page, TWO, "Record biopsy")
    save(page, board)
    expect(tile(page, TWO)).to_contain_text("Biopsied")
    more_actions(page, TWO, "Record PGT result")
    page.get_by_label("Aneuploid").check()
    save(page, board)
    expect_wells(page, 1, 3, 2)
    expect(tile(page, TWO)).to_contain_text("Set apart")
    press(tile(page, TWO), "Fate")
    page.get_by_label("Transfer", exact=True).check()
    expect(page.get_by_role("dialog")).to_contain_text("marked aneuploid")


def test_a_frozen_embryo_of_an_earlier_cycle_is_transferred_from_the_warm_list(visitors, board):
    board.add_cycle("Earlier", OTHER, patient_key=PATIENT)
    image(board, [110, 111], 0.2, 0.6, dish=OTHER)
    board.send(*(mark(f"{OTHER}-{well}", 110, fate="freeze") for well in (1, 2)))
    page = visitors.open("embryologist", CYCLE)
    scores = page.locator("#to-warm .score b")
    expect(scores).to_have_text(["0.60", "0.20"])
    press(page.locator("#to-warm li").first, "Transfer")
    save(page, board)
    expect(scores).to_have_text(["0.20"])
    assert audit_trail(board)[0]["cycle_id"] == "Earlier"


def test_frozen_embryos_that_two_models_scored_are_never_put_in_one_order(visitors, board):
    board.add_cycle("Earlier", OTHER, patient_key=PATIENT)
    image(board, [110, 111], 0.01, 0.99, dish=OTHER)
    board.send(*(mark(f"{OTHER}-{well}", 110, fate="freeze") for well in (1, 2)))
    earlier = board.screens.index.ranking("Earlier")
    board.publish([earlier.model_copy(update={"model": "0" * 12})])
    board.send(*(mark(embryo, 110, fate="freeze") for embryo in (ONE, TWO)))

    page = visitors.open("embryologist", CYCLE)

    expect(page.locator("#to-warm h3")).to_have_text(
        [f"Model {m}" for m in (earlier.model, "0" * 12)]
    )
    lists = page.locator("#to-warm ol")
    expect(lists.first.locator("li")).to_have_count(2)
    expect(lists.last.locator(".score b")).to_have_text(["0.99", "0.01"])


def test_a_correction_sends_only_what_changed_in_the_zone_that_is_shown(visitors, board):
    visitors.expected.append("422")
    page = visitors.open("embryologist", CYCLE, timezone_id="Asia/Tokyo")
    expect(page.locator("#record .missing")).to_have_count(5)
    press(page, "Correct record")
    expect(page.get_by_role("dialog")).to_contain_text("Asia/Tokyo time (GMT+09:00)")
    page.get_by_label("Inseminated").fill("2024-01-15T19:00")
    page.get_by_label("BMI").fill("230")
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("bmi")
    page.get_by_label("BMI").fill("23")
    save(page, board)
    expect(page.locator("#grid")).to_have_attribute("data-hours", "52")
    assert audit_trail(board)[0]["new"] == {
        DISH: {"inseminated_at": "2024-01-15T10:00:00Z", "bmi": 23}
    }


def test_a_time_in_doubt_withholds_scores_until_it_is_confirmed(visitors, board):
    board.add_cycle("X", DISH, inseminated_at="2024-01-17T13:00:00Z")
    page = visitors.open("embryologist", CYCLE)
    expect(tile(page, ONE)).to_contain_text("Not scored")
    expect(page.locator("#grid .score")).to_have_count(0)
    press(page, "Confirm time")
    save(page, board, "This time is right")
    expect(page.locator("#grid .score")).to_have_count(3)


def test_a_moved_embryo_plays_its_own_frames_and_not_those_of_its_old_well(visitors, board):
    board.send(interval(OTHER))
    image(board, [1, 2], 0.66, dish=OTHER)
    image(board, [52, 53], "EMPTY", 0.46, 0.12)
    page = visitors.open("embryologist", CYCLE)
    more_actions(page, ONE, "Move to another well")
    page.get_by_label("To dish").fill(OTHER)
    page.get_by_label("To well").fill("1")
    page.get_by_label("Run 1 of that dish").fill("2024-01-17T15:00")
    save(page, board)
    expect(tile(page, ONE)).to_contain_text("Well 1 of S01240")
    tile(page, ONE).get_by_role("link").click()
    expect(page.locator("#score .score b")).to_have_text("0.66")
    expect(page.get_by_role("slider", name="Time")).to_have_attribute("max", "4")
    press(page, "Previous frame")
    expect_frame(page.get_by_role("region", name="Player"), "S01240.*run=1&")


def test_blind_mode_shows_no_score_until_the_embryologist_has_chosen(visitors, board):
    page = visitors.open("embryologist", CYCLE)
    expect_wells(page, 2, 1, 3)
    press(page, "embryologist ▾")
    press(page, "Turn blind mode on")
    expect_wells(page, 1, 2, 3)
    expect(page.locator(".score, .rank, .chart")).to_have_count(0)
    press(tile(page, THREE), "Pick")
    press(page, "Enter my choice")
    save(page, board, "Save and show scores")
    expect_wells(page, 2, 1, 3)
    expect(page.locator("#own-choice")).to_contain_text("Well 3, model: 3rd")
    page.get_by_role("slider").fill("0")
    expect(page.locator("#grid .score b")).to_have_text(["0.42", "0.11", "0.12"])


@pytest.mark.parametrize(
    ("role", "acts", "operates"),
    [("viewer", False, False), ("embryologist", True, False), ("admin", True, True)],
)
def test_each_role_is_offered_only_what_it_may_do(visitors, board, role, acts, operates):
    image(board, range(52, 56), 0.77, 0.46, 0.12)
    page = visitors.open(role, CYCLE)
    expect(page.locator("[data-alert]")).to_be_visible()
    for name in ("Fate", "More actions", "Correct record", "Finish dish", "Acknowledge"):
        assert bool(page.get_by_role("button", name=name).count()) == acts, name
    assert page.get_by_text("Turn blind mode on").count() == acts
    assert page.get_by_role("link", name="Operator").count() == operates
    page.goto(f"{visitors.address}/#/operator")
    expect(page.locator("main")).to_contain_text("Refused inputs" if operates else "admin role")


def test_an_admin_retries_a_refused_input_and_adds_a_user(visitors, board):
    page = visitors.open("admin", "#/operator")
    expect(page.locator("#refusals")).to_contain_text("Nothing has been refused.")
    fault = {"reference": "records.csv row 4", "cause": "the age is not a number"}
    board.publish([DeadLetter(refused_by="gateway", refused_at=board.outbox.now(), **fault)])
    press(page.get_by_role("row", name="the age is not a number"), "Retry")
    expect(page.locator("#refusals")).to_contain_text("Retried")
    expect(page.locator("#audit")).to_contain_text("records.csv row 4")

    press(page, "Add user")
    page.get_by_label("Name").fill("second-viewer")
    page.get_by_role("dialog").get_by_label("Password").fill(PASSWORD)
    save(page, board)
    expect(page.locator("#users")).to_contain_text("second-viewer")


def test_a_refilled_well_is_ranked_once_someone_says_which_embryo_it_holds(visitors, board):
    image(board, [52, 53, 54], "EMPTY", 0.46, 0.12)
    image(board, [55, 56], 0.8, 0.46, 0.12)
    page = visitors.open("embryologist", CYCLE)
    expect(tile(page, ONE)).to_contain_text("Unidentified")
    more_actions(page, ONE, "Say which embryo this well holds")
    expect(page.get_by_label("From run")).to_have_value("55")
    page.get_by_role("combobox").select_option(ONE)
    save(page, board)
    expect_wells(page, 1, 2, 3)

    more_actions(page, ONE, "Record fertilisation")
    page.get_by_label("Abnormal").check()
    save(page, board)
    expect_wells(page, 2, 3, 1)
    more_actions(page, THREE, "Note an override")
    page.get_by_role("textbox").fill("more even cells")
    save(page, board)
    expect(tile(page, THREE)).to_contain_text("Override noted")
    press(page, "Finish dish")
    save(page, board, "Finish dish")
    expect(page.get_by_role("button", name="Reopen dish")).to_be_visible()


def test_a_user_sets_their_theme_a_token_and_a_new_password(visitors, board):
    visitors.expected.append("401")
    page = visitors.open("viewer")
    press(page, "viewer ▾")
    press(page, "Dark")
    press(page, "API tokens")
    page.get_by_label("Label of a new token").fill("records system")
    press(page, "Make token")
    bearer = {"Authorization": f"Bearer {page.locator('.secret').inner_text()}"}
    assert board.client().get("/api/status", headers=bearer).status_code == 200
    press(page, "Revoke")
    expect(page.get_by_text("records system")).to_have_count(0)
    press(page, "Close")

    press(page, "viewer ▾")
    press(page, "Change password")
    page.get_by_label("Old password").fill(PASSWORD)
    page.get_by_label("New password").fill(PASSWORD.upper())
    press(page, "Save")
    expect(page.get_by_role("button", name="Log in")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    assert board.screens.accounts.verify("viewer", PASSWORD.upper())
