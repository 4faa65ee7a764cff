"""The weights and the cache."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.weights import WEIGHTS_SHA256, find_weights
from embryostream.schemas.errors import InputError


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.agents.append(self.headers["User-Agent"])
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", self.path.split("/")[-2])
        self.send_header("ETag", f'"{WEIGHTS_SHA256}"')
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.content, server.agents = 200, find_weights().read_bytes(), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(hub, tmp_path):
    environment = {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path),
        "PATH": os.environ["PATH"],
    }
    code = "from embryostream.inference.backends.weights import find_weights as f; f()"
    return lambda: subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


def test_weights_are_downloaded_once_in_silence_and_again_only_if_damaged(hub, fetch, tmp_path):
    first = fetch()
    assert (first.returncode, first.stdout, first.stderr) == (0, "", "")
    assert hub.agents and not any("torch" in agent for agent in hub.agents)

    hub.agents.clear()
    assert fetch().returncode == 0
    assert hub.agents == []

    (stored,) = tmp_path.rglob("model.safetensors")
    stored.write_bytes(b"damaged")
    assert fetch().returncode == 0
    assert stored.read_bytes() == hub.content


def test_a_failed_download_gives_cause_and_remedy(hub, fetch):
    hub.status, hub.content = 403, b""

    message = fetch().stderr.splitlines()[-1]

    assert "InputError: Cannot download" in message
    assert "403" in message and "weights folder" in message


def test_a_download_of_other_bytes_is_refused(hub, fetch):
    hub.content = b"another model"

    assert "is damaged or another model" in fetch().stderr.splitlines()[-1]


def test_a_weights_folder_is_used_only_if_it_holds_the_right_file(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(InputError, match=r"model\.safetensors cannot be read.*Give a weights"):
        find_weights(tmp_path)

    shutil.copy(find_weights(), path)
    assert find_weights(tmp_path) == path

    path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(InputError, match="damaged or another model"):
        find_weights(tmp_path)


def test_an_entry_is_built_once_for_each_key(tmp_path):
    assert cached(tmp_path, "thing", ["a", "b"], lambda: b"first") == b"first"
    assert cached(tmp_path, "thing", ["a", "b"], lambda: b"second") == b"first"
    assert cached(tmp_path, "thing", ["ab"], lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    cached(tmp_path, "thing", [], lambda: b"first")
    (entry,) = (path for path in tmp_path.rglob("thing-*") if not path.suffix)
    entry.write_bytes(damage(entry.read_bytes()))

    assert cached(tmp_path, "thing", [], lambda: b"again") == b"again"


def test_of_four_callers_at_once_only_one_builds(tmp_path):
    builds = []

    def build():
        builds.append(1)
        time.sleep(0.1)
        return b"built"

    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda _: cached(tmp_path, "thing", [], build), range(4)))

    assert (results, builds) == ([b"built"] * 4, [1])


def test_a_process_killed_while_it_builds_blocks_nobody(tmp_path):
    code = (
        "import os, pathlib, sys; from embryostream.inference.backends.cache import cached; "
        "cached(pathlib.Path(sys.argv[1]), 'thing', [], lambda: os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == -signal.SIGKILL

    assert cached(tmp_path, "thing", [], lambda: b"built") == b"built"


def test_a_cache_folder_that_cannot_be_made_gives_cause_and_remedy(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(InputError, match=r"cache folder.*Choose a writable"):
        cached(tmp_path / "file", "thing", [], lambda: b"")
