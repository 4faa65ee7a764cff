"""Actions, the audit trail, blind mode and the index, through the JSON API."""

import csv
import io
import random
import uuid

import pytest

from embryostream.ingest.outcomes import read_outcomes
from embryostream.schemas.errors import UnavailableError
from embryostream.schemas.messages import CycleEvent
from support.board import DISH, Board, picture
from support.lab import frame, interval, only, small_bundle

ONE, TWO, THREE = (f"{DISH}-{well}" for well in (1, 2, 3))
OTHER = "D2024.01.18_S01240_I9999"
PATIENT = "a" * 32


@pytest.fixture
def board(tmp_path):
    board = Board(tmp_path)
    board.add_cycle("X", DISH, patient_key=PATIENT)
    board.image(DISH, [50, 51], 0.234, 0.456, 0.123)
    return board


@pytest.fixture
def staff(board):
    return board.client("admin")


def act(board, client, kind, cycle="X", status=201, **body):
    reply = client.post("/api/actions", json={"cycle_id": cycle, "body": {"kind": kind} | body})
    assert reply.status_code == status, reply.text
    board.settle()
    return reply.json()


def get(client, path, **query):
    reply = client.get(f"/api/{path}", params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def test_an_action_is_audited_with_the_ranking_that_was_on_screen(board, staff):
    seen = get(staff, "cycle", cycle_id="X")["ranking"]["revision"]
    board.image(DISH, [52], 0.9, 0.456, 0.123)
    body = {"kind": "fate", "embryo_id": ONE, "fate": "transfer", "override_reason": "better ICM"}
    request = {"id": str(uuid.uuid4()), "cycle_id": "X", "ranking_revision": seen, "body": body}
    for _ in range(2):
        assert staff.post("/api/actions", json=request).status_code == 201
    assert len(list(board.archive.action_names())) == 1
    act(board, staff, "fate", embryo_id=ONE, fate="freeze")

    second, first = get(staff, "audit", cycle_id="X")["items"]
    assert (first["who"], first["old"], first["new"]) == (
        "admin",
        {"fate": None},
        {"fate": "transfer"},
    )
    assert [entry["embryo_id"] for entry in first["on_screen"]["embryos"]] == [TWO, ONE, THREE]
    assert second["old"] == {"fate": "transfer"}
    assert get(staff, "cycle", cycle_id="X")["notes"][ONE]["override_reason"] == "better ICM"
    assert len(get(staff, "cycle/curves", cycle_id="X")["embryos"][0]["run"]) == 3


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("fate", {"embryo_id": "other-1", "fate": "freeze"}, "no such embryo"),
        ("outcome", {"embryo_id": ONE, "births": 1}, "Only a transferred"),
        ("record", {"values": {"age": 380}}, "age"),
        ("record", {"values": {"name": "Jane Doe"}}, "only these fields"),
        ("record", {"values": {"inseminated_at": "2024-01-15 12:00"}}, "timezone"),
        ("move", {"embryo_id": ONE, "dish_id": "mistyped", "well": 1}, "No frame of"),
        ("finish", {"dish_id": OTHER}, "no such dish"),
        ("acknowledge", {"alert_id": "none"}, "no such alert"),
    ],
)
def test_an_action_that_makes_no_sense_is_refused_and_leaves_no_trace(
    board, staff, kind, body, cause
):
    detail = act(board, staff, kind, status=422, **body)["detail"]
    assert cause in detail and "Doe" not in detail
    assert list(board.archive.action_names()) == []


def test_an_action_outlives_a_broker_that_is_down_and_a_restart(board, staff):
    body = {"kind": "record", "values": {"inseminated_at": "2024-01-15T10:00:00Z"}}
    entry = staff.post("/api/actions", json={"cycle_id": "X", "body": body}).json()
    assert entry["old"] == {DISH: {"inseminated_at": "2024-01-15T12:00:00Z"}}
    board.fail_after = 1
    with pytest.raises(UnavailableError):
        board.settle()
    board.open()
    board.settle()
    assert (board.ranking().hours, len(board.encoder.seen)) == (52, 6)


def test_an_action_stored_by_a_dashboard_that_then_died_takes_effect(board, staff):
    act(board, staff, "fate", embryo_id=THREE, fate="discard")
    board.fail_after = 1
    act_body = {"kind": "fate", "embryo_id": TWO, "fate": "freeze"}
    assert staff.post("/api/actions", json={"cycle_id": "X", "body": act_body}).status_code == 503
    board.screens.index.db.run("DELETE FROM actions WHERE NOT forwarded")
    board.open()
    board.settle()
    assert board.standing(TWO).marks.fate == "freeze"


def test_moving_an_embryo_to_a_fresh_dish_brings_the_dish_into_the_cycle(board, staff):
    board.send(interval(OTHER))
    board.image(OTHER, [1, 2], 0.5)
    move = {"embryo_id": TWO, "dish_id": OTHER.lower(), "well": 1}
    act(board, staff, "move", **move, first_frame_at="2024-01-17T15:00:00Z")
    board.image(DISH, [52, 53], 0.234, "EMPTY", 0.123)
    assert (board.standing(TWO).dish_id, board.standing(TWO).viability) == (OTHER, 0.5)
    assert [cycle["cycle_id"] for cycle in get(staff, "cycles")["items"]] == ["X"]
    curve = get(staff, "cycle/curves", cycle_id="X")["embryos"][1]
    assert [h for h, v in zip(curve["hours"], curve["viability"], strict=True) if v] == [
        49,
        50,
        51,
        52,
    ]


def test_frozen_embryos_wait_across_cycles_and_their_outcomes_feed_training(board, staff, tmp_path):
    board.add_cycle("Y", OTHER, patient_key=PATIENT)
    board.image(OTHER, [50], 0.3, 0.9)
    for cycle, embryo in (("X", ONE), ("X", TWO), ("Y", f"{OTHER}-1"), ("Y", f"{OTHER}-2")):
        act(board, staff, "fate", cycle, embryo_id=embryo, fate="freeze")
    act(board, staff, "pgt", "Y", embryo_id=f"{OTHER}-2", pgt="aneuploid")
    act(board, staff, "fate", embryo_id=THREE, fate="discard", discard_reason="arrested")
    board.skipped += 90 * 24 * 3600
    staff = board.client("admin")

    def waiting():
        return [
            entry["standing"]["viability"] for entry in get(staff, "cycle/to-warm", cycle_id="X")
        ]

    assert waiting() == [0.456, 0.3, 0.234, 0.9]
    for embryo in (ONE, TWO):
        act(board, staff, "fate", embryo_id=embryo, fate="transfer")
    act(board, staff, "outcome", embryo_id=TWO, births=1)
    assert waiting() == [0.3, 0.9]

    (tmp_path / "outcomes.csv").write_bytes(staff.get("/api/outcomes.csv").content)
    outcomes = read_outcomes(tmp_path / "outcomes.csv", {})
    assert [outcomes[embryo].births_per_embryo for embryo in (ONE, TWO)] == [0.5, 0.5]
    assert outcomes[THREE].nonviable


def test_births_belong_to_a_whole_transfer_and_the_last_entry_counts(board, staff, tmp_path):
    board.add_cycle("Y", OTHER, patient_key=PATIENT)
    board.add_cycle("Z", "Z")
    board.image(OTHER, [50], 0.3, 0.9)
    board.image("Z", [50], 0.3)
    sibling, discarded = f"{OTHER}-1", f"{OTHER}-2"
    act(board, staff, "fate", "Y", embryo_id=discarded, fate="discard", discard_reason="other")
    for cycle, embryo, day in (
        ("X", ONE, "2024-01-20"),
        ("X", TWO, "2024-04-03"),
        ("Y", sibling, "2024-04-03"),
        ("Z", "Z-1", "2024-04-03"),
    ):
        act(board, staff, "fate", cycle, embryo_id=embryo, fate="transfer", transferred_on=day)

    def shares():
        (tmp_path / "outcomes.csv").write_bytes(staff.get("/api/outcomes.csv").content)
        outcomes = read_outcomes(tmp_path / "outcomes.csv", {})
        assert not outcomes[discarded].nonviable
        return [outcomes[embryo].births_per_embryo for embryo in (ONE, TWO, sibling, "Z-1")]

    act(board, staff, "outcome", embryo_id=ONE, births=0)
    act(board, staff, "outcome", embryo_id=TWO, births=2)
    act(board, staff, "outcome", "Y", embryo_id=sibling, births=1)
    assert shares() == [0, 0.5, 0.5, None]
    assert get(staff, "cycle", cycle_id="X")["notes"][TWO]["births"] == 1
    act(board, staff, "outcome", embryo_id=TWO, births=None)
    assert shares() == [0, None, None, None]
    act(board, staff, "fate", embryo_id=TWO, fate="transfer", transferred_on="2024-01-20")
    assert shares() == [0, 0, None, None]


def test_a_switch_of_model_is_in_the_timeline_and_is_not_called_a_correction(board, staff):
    board.restart(small_bundle(seed=1))
    board.catch_up()
    changes = get(staff, "cycle/rank-changes", cycle_id="X")["items"]
    assert changes[0]["cause"] == "model"


def test_one_who_becomes_a_viewer_is_not_left_blind(board, staff):
    ada = board.client("embryologist")
    act(board, ada, "blind", blind=True)
    staff.patch("/api/users", json={"name": "embryologist", "role": "viewer"})
    assert not get(ada, "cycle", cycle_id="X")["summary"]["hidden"]


def everything_about_x(client):
    queries = {"cycle_id": "X", "state": "all", "dish_id": DISH, "well": 2, "run": 51}
    paths = (
        "cycle cycle/curves cycle/rank-changes cycle/to-warm cycle/scores.csv score alerts audit"
    )
    replies = [client.get(f"/api/{path}", params=queries) for path in paths.split()]
    return "".join(reply.raise_for_status().text for reply in [*replies, client.get("/api/cycles")])


def test_blind_mode_hides_every_score_until_the_user_has_chosen(board, staff):
    board.image(DISH, range(52, 56), 0.789, 0.456, 0.123)
    act(board, staff, "fate", embryo_id=THREE, fate="freeze", override_reason="it ranks last")
    act(board, staff, "choice", embryo_ids=[TWO])
    blind = board.client("embryologist")
    act(board, blind, "blind", blind=True)
    reply = act(board, blind, "biopsy", embryo_id=TWO)
    secrets = (
        ":0.456",
        ",0.456",
        "0.789,",
        "0.123,",
        "overtook",
        '"rank":1',
        "ranks last",
        '"frames"',
    )
    assert [s for s in secrets if s in everything_about_x(blind) + repr(reply)] == []
    assert [s for s in secrets if s not in everything_about_x(staff)] == []
    assert get(blind, "status")["open_alerts"] == 0

    assert act(board, blind, "choice", embryo_ids=[ONE])["on_screen"]["blind"]
    assert [s for s in secrets if s not in everything_about_x(blind)] == []


def test_a_lab_can_make_everyone_blind(tmp_path):
    board = Board(tmp_path, blind=True)
    board.add_cycle("X", DISH)
    board.image(DISH, [50], 0.4)
    staff, viewer = board.client("embryologist"), board.client("viewer")
    act(board, staff, "blind", status=403, blind=False)
    assert get(viewer, "cycles")["items"][0]["hidden"]
    act(board, staff, "choice", embryo_ids=[])
    assert get(viewer, "cycles")["items"][0]["leaders"][0]["viability"] == 0.4


def test_the_lab_page_says_what_changed_since_the_last_visit(board, staff):
    assert get(staff, "cycles")["items"][0]["since_visit"] is None
    staff.post("/api/cycle/visit?cycle_id=X")
    board.image(DISH, range(52, 56), 0.789, 0.456, 0.123)
    (cycle,) = get(staff, "cycles")["items"]
    since = cycle["since_visit"]
    assert (since["hours"], since["leader_changed"], since["new_alerts"]) == (50, True, 1)
    assert cycle["open_alerts"] == 1

    act(board, staff, "acknowledge", None, alert_id="cycle:X:ranking:1")
    assert get(staff, "cycles")["items"][0]["open_alerts"] == get(staff, "alerts")["total"] == 0
    assert get(staff, "alerts", state="holding")["items"][0]["acknowledged_by"] == "admin"
    changes = get(staff, "cycle/rank-changes", cycle_id="X")["items"]
    assert [(change["hours"], change["embryos"][0]) for change in changes] == [(51, ONE), (49, TWO)]


def test_search_paging_and_export_treat_names_as_text(board, staff):
    for number, name in enumerate(["=1+1", "50%_a", "Éa'; --"]):
        board.add_cycle(name, f"dish{number}")
        board.image(f"dish{number}", [1], 0.3)
    found = {
        text: get(staff, "cycles", search=text)["total"] for text in ("%", "éA'", "s01234", "")
    }
    assert found == {"%": 1, "éA'": 1, "s01234": 1, "": 4}
    pages = [get(staff, "cycles", offset=offset, limit=3)["items"] for offset in (0, 3)]
    assert len({cycle["cycle_id"] for page in pages for cycle in page}) == 4
    text = staff.get("/api/cycle/scores.csv", params={"cycle_id": "=1+1"}).text
    (row,) = csv.DictReader(io.StringIO(text))
    assert row["viability"] == "0.3" and "'=1+1" in row.values()


def test_curves_can_be_fetched_as_changes_and_images_by_plane(board, staff):
    before = get(staff, "cycle/curves", cycle_id="X")["sequence"]
    for plane in (15, 0):
        board.image(DISH, [54], 0.2, pictures=True, plane=plane)
    (curve, *_) = get(staff, "cycle/curves", cycle_id="X", after=before)["embryos"]
    assert curve["run"] == [54]
    place = {"dish_id": DISH, "well": 1, "run": 54}
    assert get(staff, "score", **place)["planes"] == [0, 15]
    assert staff.get("/api/image", params=place).content.startswith(picture(0, 54))
    assert staff.get("/api/image", params=place | {"plane": 15}).content.startswith(picture(0, 55))
    assert staff.get("/api/image", params=place | {"plane": 30}).status_code == 404

    board.send(frame(DISH, 1, 54, "0.3", jpeg=picture(1, 54), order=2**62))
    corrected = place | {"image": board.row(DISH, 1, 54).image}
    assert staff.get("/api/image", params=corrected).content.startswith(picture(1, 54))


def test_an_index_rebuilt_from_the_archive_shows_the_same(board, staff):
    board.image(DISH, range(52, 56), 0.789, 0.456, 0.123)
    act(board, staff, "acknowledge", alert_id="cycle:X:ranking:1")
    act(board, staff, "fate", embryo_id=TWO, fate="freeze")
    board.outbox.refuse("gateway", "a file", "a cause")

    def shown():
        client = board.client("admin")
        curves = get(client, "cycle/curves", cycle_id="X")["embryos"]
        orders = [c["embryos"] for c in get(client, "cycle/rank-changes", cycle_id="X")["items"]]
        lists = [get(client, path) for path in ("cycles", "audit", "refusals")]
        return curves, orders, lists, get(client, "alerts", state="all")

    before = shown()
    board.screens.index.publish(board.published[::-1])
    assert shown() == before, "old copies that come late change nothing"
    for path in board.folder.glob("index-*"):
        path.unlink()
    board.open()
    assert shown() == before


def test_a_retry_reaches_whoever_refused_and_a_second_refusal_shows_again(board, staff):
    board.outbox.refuse("gateway", "a file", "a cause")
    board.outbox.refuse("scorer", "an object", "damaged", "X")
    for refusal in get(staff, "refusals")["items"]:
        body = {"kind": "retry", "refusal_id": refusal["id"]}
        staff.post("/api/actions", json={"body": body}).raise_for_status()
        board.dashboard.desk.forward()
    assert (board.archive.retries_requested(), len(only(CycleEvent, board.events))) == (1, 1)

    board.outbox.refuse("gateway", "a file", "a cause")
    listed = get(staff, "refusals")["items"]
    assert [(r["letter"]["reference"], bool(r["retried_at"])) for r in listed] == [
        ("a file", False),
        ("an object", True),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_wild_but_valid_frames_stop_neither_the_scorer_nor_the_dashboard(board, staff, seed):
    rng = random.Random(seed)
    for _ in range(12):
        fields = {
            "hours": rng.choice([None, None, -1e6, 0, 60, 1e6]),
            "taken_at": rng.choice(
                [None, "0001-01-02T00:00Z", "2024-01-17T12:00Z", "9999-12-30T00:00Z"]
            ),
            "plane": rng.choice([0, 0, -1000]),
            "order": rng.choice([0, 2**62, 2**63 - 1]),
        }
        place = rng.choice([DISH, OTHER]), rng.choice([0, 1, 99]), rng.choice([0, 1, 52, 99_999])
        board.send(frame(*place, rng.choice(["0.3", "EMPTY", "DARK"]), **fields))
        board.dashboard.keep_watch()
    listed = [get(staff, "cycles", state=state)["items"] for state in ("culture", "finished")]
    assert "X" in [cycle["cycle_id"] for cycles in listed for cycle in cycles]
