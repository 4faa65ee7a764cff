import pytest

from embryostream.dashboard.accounts import SESSION_SECONDS
from embryostream.dashboard.api.access import LOCKED_SECONDS
from support.board import DISH, PASSWORD, Board
from support.cluster import run

FREEZE = {"cycle_id": "X", "body": {"kind": "fate", "embryo_id": f"{DISH}-1", "fate": "freeze"}}


@pytest.fixture
def board(tmp_path):
    board = Board(tmp_path, allowed_hosts="lab.example")
    board.add_cycle("X", DISH)
    board.image(DISH, [50], 0.4, 0.3)
    return board


def log_in(client, name, password=PASSWORD):
    return client.post("/api/session", json={"name": name, "password": password})


def test_every_route_but_the_login_needs_one(board):
    stranger = board.client()
    routes = [(m, path) for path, methods in board.app.openapi()["paths"].items() for m in methods]
    assert {("get", "/api/image"), ("get", "/api/events")} < set(routes)
    for method, path in {*routes, ("get", "/api/openapi.json")} - {("post", "/api/session")}:
        assert stranger.request(method, path).status_code == 401, path
        wrong = {"Authorization": "Bearer wrong"}
        assert stranger.request(method, path, headers=wrong).status_code == 401, path


@pytest.mark.parametrize(
    ("role", "expected"),
    [
        ("viewer", [200, 403, 200, 403, 403, 403, 403]),
        ("embryologist", [200, 201, 200, 200, 403, 403, 403]),
        ("admin", [200, 201, 200, 200, 200, 200, 200]),
    ],
)
def test_each_role_has_its_limits(board, role, expected):
    client = board.client(role)
    replies = [
        client.get("/api/cycle?cycle_id=X"),
        client.post("/api/actions", json=FREEZE),
        client.get("/api/audit?cycle_id=X"),
        *map(client.get, ("/api/outcomes.csv", "/api/refusals", "/api/users", "/api/audit")),
    ]
    assert [reply.status_code for reply in replies] == expected


def test_a_cookie_alone_changes_nothing_and_other_sites_and_names_are_refused(board):
    client = board.client("admin")
    for headers, status in (
        ({"X-CSRF-Token": ""}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Host": "elsewhere.example"}, 400),
        ({"Host": "[bad"}, 400),
    ):
        assert client.post("/api/actions", json=FREEZE, headers=headers).status_code == status
    assert client.get("/api/audit").json()["total"] == 0
    assert client.get("/", headers={"Host": "LAB.example:8400"}).status_code == 200
    assert client.post("/api/actions", content=bytes(100_000)).status_code == 413


def test_a_token_has_its_owners_role_until_it_is_revoked(board):
    owner, script = board.client("embryologist"), board.client()
    token = owner.post("/api/tokens", json={"label": "script"}).json()["token"]
    script.headers["Authorization"] = f"Bearer {token}"
    assert script.post("/api/actions", json=FREEZE).json()["who"] == "embryologist"
    assert script.get("/api/users").status_code == 403

    stored = b"".join(path.read_bytes() for path in board.folder.glob("accounts*"))
    assert token.encode() not in stored and PASSWORD.encode() not in stored
    (listed,) = owner.get("/api/tokens").json()
    assert (
        board.client("viewer").delete("/api/tokens", params={"id": listed["id"]}).status_code == 404
    )
    owner.delete("/api/tokens", params={"id": listed["id"]})
    assert script.get("/api/status").status_code == 401


def test_guessing_is_throttled_by_name_for_a_while(board):
    board.add_user("viewer")
    board.add_user("admin")
    client = board.client()
    assert [log_in(client, "Viewer", "wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert log_in(client, "viewer").status_code == 429
    assert log_in(client, "admin").status_code == 200
    board.skipped += LOCKED_SECONDS + 1
    cookie = log_in(client, "viewer").headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie


def test_a_session_ends_by_logging_out_being_disabled_or_time(board):
    admin, leaving, disabled = (
        board.client("admin"),
        board.client("viewer"),
        board.client("embryologist"),
    )
    copied = dict(leaving.cookies)
    leaving.delete("/api/session")
    leaving.cookies.update(copied)
    admin.patch("/api/users", json={"name": "embryologist", "enabled": False})
    assert [c.get("/api/status").status_code for c in (admin, leaving, disabled)] == [200, 401, 401]
    assert "no admin" in admin.patch("/api/users", json={"name": "admin", "role": "viewer"}).text
    board.skipped += SESSION_SECONDS
    assert admin.get("/api/status").status_code == 401


def test_changing_a_password_needs_the_old_one(board):
    client, new = board.client("viewer"), "another long password"
    assert client.put("/api/password", json={"old": "wrong", "new": new}).status_code == 422
    assert client.put("/api/password", json={"old": PASSWORD, "new": "short"}).status_code == 422
    assert client.put("/api/password", json={"old": PASSWORD, "new": new}).status_code == 204
    stranger = board.client()
    assert [log_in(stranger, "viewer", p).status_code for p in (PASSWORD, new)] == [401, 200]


def test_the_first_user_is_made_by_a_command_and_is_an_admin(board):
    assert "user add" in log_in(board.client(), "admin").json()["detail"]
    for name in ("first", "second"):
        run("user", "add", name, "--data-dir", board.folder, input=f"{PASSWORD}\n", check=True)
    roles = [log_in(board.client(), name).json()["user"]["role"] for name in ("first", "second")]
    assert roles == ["admin", "viewer"]
