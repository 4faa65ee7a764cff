"""Starting a back end: the choice, the self-check, and what a start costs and touches."""

import json
import logging
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from platformdirs import user_cache_path

from embryostream.inference.backends import candidates, choice
from embryostream.inference.backends.base import AbsentError
from embryostream.inference.backends.candidates import COARSE, FINE, Candidate
from embryostream.inference.backends.openvino import OpenVinoRunner
from embryostream.inference.encoder import open_encoder
from embryostream.schemas.errors import InputError

CACHE = user_cache_path("embryostream")
SOUND = Candidate("cpu", "float32", candidates._cpu, FINE)
FAULTS = {
    "4% too long": lambda vectors: vectors * 1.04,
    "not a number": lambda vectors: np.where(np.arange(vectors.shape[1]) == 7, np.nan, vectors),
    "wrong in its last numbers": lambda v: np.hstack([v[:, :-20], 0 * v[:, -20:]]),
    "in the wrong order": lambda vectors: vectors[::-1],
    "wrong for one frame alone": lambda vectors: vectors * (len(vectors) > 1),
    "wrong at the end of a full batch": lambda v: v * (np.arange(len(v)) < 60)[:, None],
}
START = """
import json, resource, sys
from pathlib import Path

touched = []
sys.addaudithook(
    lambda event, _: touched.append(event)
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork")
    else None
)
from embryostream.inference.encoder import open_encoder

on_import = sorted(sys.modules)
open_encoder("auto", cache_dir=Path(sys.argv[1]))
status = Path("/proc/self/status").read_text()
Path(sys.argv[2]).write_text(json.dumps({
    "touched": touched,
    "on_import": on_import,
    "modules": [name for name, module in sys.modules.items() if module],
    "peak_kb": int(status.split("VmHWM:")[1].split()[0])
    + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss,
}))
"""


def faulty(fault):
    def build(pipeline, setup):
        sound = SOUND.build(pipeline, setup)

        def runner(jobs, observe):
            distinct = {id(job): job for job in jobs}
            rows = dict(zip(distinct, sound([*distinct.values()], observe), strict=True))
            return fault(np.array([rows[id(job)] for job in jobs]))

        return runner

    return Candidate("cuda", "faulty", build, COARSE)


def failing(name, error):
    def build(pipeline, setup):
        raise error

    return Candidate(name, "failing", build, COARSE)


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_named_back_end_that_is_off_is_refused_and_never_replaced(fault, monkeypatch):
    monkeypatch.setattr(choice, "CANDIDATES", [faulty(FAULTS[fault]), SOUND])

    with pytest.raises(InputError, match=r"cuda cannot serve.*away from float32.*choose another"):
        open_encoder("cuda", cache_dir=CACHE)


def test_auto_says_what_it_took_and_why_it_passed_over_what_was_present(monkeypatch, caplog):
    absent = failing("tensorrt", AbsentError("not installed"))
    crashing = failing("tensorrt", RuntimeError("out of memory"))
    off = faulty(FAULTS["4% too long"])
    monkeypatch.setattr(choice, "CANDIDATES", [absent, crashing, off, SOUND])

    with caplog.at_level(logging.INFO):
        encoder = open_encoder("auto", cache_dir=CACHE)

    assert encoder.description == "cpu (OpenVINO, float32)"
    assert encoder.description in caplog.messages[-1]
    crash, error = warnings_in(caplog)
    assert "tensorrt" in crash and "out of memory" in crash
    assert "cuda" in error and "4.0% away" in error


@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_gpu_back_end_without_a_gpu_says_so(name):
    code = (
        "from pathlib import Path; from embryostream.inference.encoder import open_encoder; "
        f"open_encoder({name!r}, cache_dir=Path({str(CACHE)!r}))"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}

    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )

    assert f"NoBackEndError: The back end {name} cannot serve here" in result.stderr
    assert "there is no NVIDIA" in result.stderr


def test_openvino_is_called_once_alone_before_threads_can_deadlock_in_it(monkeypatch):
    callers, call = [], OpenVinoRunner._one

    def recorded(self, job):
        callers.append(threading.current_thread())
        return call(self, job)

    monkeypatch.setattr(OpenVinoRunner, "_one", recorded)

    open_encoder("cpu", cache_dir=CACHE)

    assert callers[0] is threading.current_thread()


def test_an_unknown_back_end_gets_the_list():
    with pytest.raises(InputError, match="auto, tensorrt, cuda, cpu, reference"):
        open_encoder("tpu", cache_dir=CACHE)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_cold_starts_at_once_are_silent_small_and_offline_and_so_is_a_warm_one(tmp_path):
    open_encoder("cpu", cache_dir=CACHE)  # the weights are now at hand
    # Telemetry stays quiet where CI is set, which would make this test pass for nothing.
    environment = {k: v for k, v in os.environ.items() if k != "CI"} | {"CUDA_VISIBLE_DEVICES": ""}

    def start(count):
        reports = [tmp_path / f"{index}.json" for index in range(count)]
        workers = [
            subprocess.Popen(
                [sys.executable, "-c", START, tmp_path / "cache", report],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            for report in reports
        ]
        assert [worker.communicate()[0] for worker in workers] == [b""] * len(workers)
        return [json.loads(report.read_text()) for report in reports]

    cold = start(2)
    warm = start(1)

    for report in cold + warm:
        assert report["touched"] == []
        assert report["peak_kb"] < 1_550_000
        assert not {"openvino", "onnx", "huggingface_hub"} & set(report["on_import"])
        assert not {"torch", "timm", "openvino_telemetry"} & set(report["modules"])
    assert all("onnx" not in report["modules"] for report in warm)
