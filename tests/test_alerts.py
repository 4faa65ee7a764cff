"""Which changes raise an alert. Dishes are imaged hourly, so run n is at n - 1 hours."""

import pytest

from embryostream.schemas.changes import DishFinished
from embryostream.schemas.errors import UnavailableError
from embryostream.schemas.messages import Alert
from support.board import DISH, Board
from support.lab import ScriptedBundle, change, frame, interval, mark, only, record, small_bundle

ONE, TWO, THREE = (f"{DISH}-{well}" for well in (1, 2, 3))


def started(folder, **settings):
    board = Board(folder, **settings)
    board.add_cycle("X", DISH)
    board.image(DISH, range(48, 53), 0.4, 0.3, 0.2)
    return board


@pytest.fixture
def board(tmp_path):
    return started(tmp_path)


def alerts(board):
    """Give each published alert's id, and whether it still holds."""
    states = {}
    for alert in only(Alert, board.published):
        states[alert.id] = states.get(alert.id, True) and not alert.resolved_at
    return states


def test_a_lasting_change_of_leader_says_who_overtook_whom_when_and_by_how_much(board):
    board.image(DISH, [53, 54], 0.3, 0.45, 0.2)
    assert alerts(board) == {}
    board.image(DISH, range(55, 70), 0.3, 0.45, 0.2)
    (alert,) = only(Alert, board.published)
    (overtaking,) = alert.finding.overtakings
    assert alert.id == "cycle:X:ranking:1"
    assert (overtaking.embryo_id, overtaking.overtook, overtaking.margin) == (TWO, ONE, 0.15)
    assert (alert.finding.hours, alert.raised_hours) == (52, 54)
    assert "demonstration score" in alert.finding.text
    assert list(board.archive.alerts("cycle:X")) == [alert]


def test_near_ties_dips_and_swaps_below_the_leader_are_noise(board):
    board.image(DISH, [53], 0.1, 0.3, 0.2)
    board.image(DISH, range(54, 60), 0.4, 0.2, 0.3)
    board.image(DISH, range(60, 70), 0.4, 0.405, 0.3)
    assert alerts(board) == {}
    assert [entry.tier for entry in board.ranking().embryos] == [1, 1, 3]


def test_a_lead_that_grows_slowly_out_of_a_tie_is_not_missed(board):
    for step in range(12):
        board.image(DISH, [53 + step], 0.4, 0.401 + step * 0.004, 0.2)
    assert alerts(board) == {"cycle:X:ranking:1": True}


def test_changes_before_48_hours_raise_nothing(tmp_path):
    board = Board(tmp_path)
    board.add_cycle("X", DISH)
    board.image(DISH, range(30, 38), 0.4, 0.2)
    board.image(DISH, range(38, 48), 0.2, 0.4)
    assert board.ranking().too_early
    board.image(DISH, range(48, 56), 0.2, 0.4)
    assert (alerts(board), board.ranking().too_early) == ({}, False)


def test_a_reversal_resolves_the_alert_and_starts_another_episode_after_the_cool_down(board):
    board.image(DISH, range(53, 56), 0.3, 0.45, 0.2)
    board.image(DISH, range(56, 61), 0.6, 0.45, 0.2)
    assert alerts(board) == {"cycle:X:ranking:1": False}
    board.image(DISH, [61, 62], 0.6, 0.45, 0.2)
    assert alerts(board) == {"cycle:X:ranking:1": False, "cycle:X:ranking:2": True}


@pytest.mark.parametrize(("top", "expected"), [(1, 0), (2, 1), ("any", 2)])
def test_a_lab_can_widen_the_rule(tmp_path, top, expected):
    board = started(tmp_path, alert_top=top)
    board.image(DISH, range(53, 58), 0.4, 0.2, 0.3)
    board.image(DISH, [58], 0.4, 0.301, 0.3)
    assert len(alerts(board)) == expected


def test_a_correction_a_removal_and_a_new_model_raise_no_ranking_alert(board):
    board.send(*(frame(DISH, 2, run, "0.5") for run in range(48, 53)))
    board.image(DISH, range(53, 58), 0.4, 0.5, 0.2)
    board.send(mark(TWO, 56, fate="transfer"))
    board.image(DISH, range(58, 63), 0.4, "EMPTY", 0.2)
    board.restart(small_bundle(1))
    board.catch_up()
    assert alerts(board) == {}


def test_late_data_may_resolve_an_alert_but_not_raise_it_again(board):
    board.image(DISH, range(53, 56), 0.3, 0.45, 0.2)
    board.send(frame(DISH, 2, 55, "0.1"))
    assert alerts(board) == {"cycle:X:ranking:1": False}
    board.send(frame(DISH, 2, 55, "0.5"))
    board.image(DISH, [40, 41], 0.3, 0.45, 0.2)
    assert alerts(board) == {"cycle:X:ranking:1": False}


@pytest.mark.parametrize("writes", range(3, 8))
def test_a_crash_around_an_alert_neither_loses_nor_doubles_it(board, writes):
    board.image(DISH, [53, 54], 0.3, 0.45, 0.2)
    last_round = [
        frame(DISH, well, 55, look) for well, look in enumerate(("0.3", "0.45", "0.2"), 1)
    ]
    board.fail_after = writes
    with pytest.raises(UnavailableError):
        board.send(*last_round)
    assert {alert.id for alert in board.archive.alerts()} >= alerts(board).keys()
    board.restart(ScriptedBundle())
    board.send(*last_round)
    board.image(DISH, range(56, 70), 0.3, 0.45, 0.2)
    assert alerts(board) == {"cycle:X:ranking:1": True}


def test_wells_that_empty_together_raise_one_alert_and_a_fate_resolves_it(board):
    board.image(DISH, [53], "EMPTY", "EMPTY", 0.2)
    assert alerts(board) == {}
    board.image(DISH, range(54, 60), "EMPTY", "EMPTY", 0.2)
    (alert,) = only(Alert, board.published)
    assert alert.id == f"dish:{DISH}:empty:1"
    assert "wells 1, 2" in alert.finding.text and "52.0 h" in alert.finding.text

    board.send(mark(ONE, 58, fate="transfer"))
    assert alerts(board) == {alert.id: True}
    board.send(mark(TWO, 58, fate="freeze"))
    assert alerts(board) == {alert.id: False}


def test_another_well_going_bad_is_a_new_episode(board):
    board.image(DISH, range(53, 57), 0.4, 0.3, "BLURRED")
    board.image(DISH, range(57, 61), 0.4, "DARK", "BLURRED")
    assert alerts(board) == {f"dish:{DISH}:unusable:1": False, f"dish:{DISH}:unusable:2": True}
    board.image(DISH, [61], 0.4, 0.3, 0.2)
    assert not any(alerts(board).values())


def test_a_good_frame_that_comes_late_resolves_a_spell_and_its_loss_raises_nothing(board):
    board.image(DISH, range(53, 56), 0.4, 0.3, "BLURRED")
    board.send(frame(DISH, 3, 55, "0.2"))
    board.send(frame(DISH, 3, 55, "DARK"))
    assert alerts(board) == {f"dish:{DISH}:unusable:1": False}


def test_a_missing_insemination_time_is_an_alert_until_it_is_entered(tmp_path):
    board = Board(tmp_path)
    board.send(interval(DISH), frame(DISH, 1, 1))
    assert alerts(board) == {f"dish:{DISH}:time:1": True}
    board.send(record(DISH, "X", inseminated_at="2024-01-15T12:00Z"))
    assert alerts(board) == {f"dish:{DISH}:time:1": False}


def test_a_biopsy_holds_the_score_and_an_aneuploid_embryo_never_leads(board):
    board.send(mark(ONE, 51, biopsied=True))
    board.image(DISH, range(53, 60), 0.05, 0.3, 0.2)
    held = board.standing(ONE)
    assert (held.rank, held.viability, held.hours, held.stale) == (1, 0.4, 51, False)
    assert board.row(DISH, 1, 59).viability is None

    board.send(mark(ONE, 58, pgt="aneuploid"))
    board.image(DISH, range(60, 64), 0.05, 0.3, 0.2)
    assert [entry.embryo_id for entry in board.ranking().embryos if entry.rank] == [TWO, THREE]
    assert [board.row(DISH, 2, run).rank for run in (59, 60)] == [2, 1]
    assert alerts(board) == {}


def test_an_embryo_with_a_fate_keeps_the_score_that_it_was_chosen_on(board):
    board.send(mark(ONE, 51, fate="freeze"))
    board.image(DISH, range(53, 58), 0.1, 0.3, 0.2)
    assert (board.standing(ONE).viability, board.standing(ONE).hours) == (0.4, 51)


def wait(board, minutes, beating=True):
    for _ in range(minutes):
        board.skipped += 60
        if beating:
            board.beat()
        board.dashboard.keep_watch()


def test_a_silent_instrument_is_one_alert_and_frames_resolve_it(board):
    other = DISH.replace("S01234", "S01235")
    board.add_cycle("Y", other)
    wait(board, 10)
    board.image(other, [1, 2], 0.3, 0.2)
    wait(board, 165)
    assert alerts(board) == {}
    wait(board, 30)
    assert alerts(board) == {"instrument:I9999:silent:1": True}

    board.image(DISH, [53], 0.4, 0.3, 0.2)
    wait(board, 1)
    assert alerts(board) == {"instrument:I9999:silent:1": False, f"dish:{other}:silent:1": True}
    board.send(change(other, DishFinished()))
    wait(board, 1)
    assert not any(alerts(board).values())


def test_a_dish_taken_out_with_no_fates_is_finished_once_168_hours_have_passed(board):
    board.image(DISH, [53, 54], 0.4, 0.3, "EMPTY")
    wait(board, 200)
    assert list(alerts(board).values()) == [True, True]
    board.skipped += 5 * 24 * 3600
    wait(board, 1)
    assert list(alerts(board).values()) == [False, False]
    assert board.client("viewer").get("/api/cycles?state=finished").json()["total"] == 1


def test_a_gateway_that_stops_reporting_is_not_taken_for_a_silent_instrument(board):
    wait(board, 1)
    wait(board, 200, beating=False)
    (alert,) = only(Alert, board.published)
    assert alert.id == "gateway:g:stalled:1" and "stopped reporting" in alert.finding.text


def test_a_stall_reaches_the_dashboard_while_the_broker_is_down(board):
    wait(board, 1)
    board.skipped += 600
    board.fail_after = 1
    with pytest.raises(UnavailableError):
        board.dashboard.keep_watch()
    assert board.client("viewer").get("/api/alerts").json()["total"] == 1
    wait(board, 1, beating=False)
    assert alerts(board) == {"gateway:g:stalled:1": True}


def test_frames_that_are_accepted_and_never_scored_are_a_stalled_pipeline(board):
    for _ in range(12):
        board.accepted[DISH] = board.outbox.now()
        wait(board, 20)
    (alert,) = only(Alert, board.published)
    assert alert.id == "gateway:g:stalled:1" and "not being scored" in alert.finding.text
    board.image(DISH, [53], 0.4, 0.3, 0.2)
    wait(board, 1)
    assert alerts(board) == {alert.id: False}
