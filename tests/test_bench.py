"""`embryostream bench`, as someone with new hardware would run it."""

import json
from datetime import timedelta

import pytest

from embryostream.cli.main import main
from embryostream.inference.backends import candidates, choice
from embryostream.inference.backends.base import AbsentError
from embryostream.inference.graph_rows import named
from embryostream.simulator.export import write_export
from embryostream.stream_processors import trial

CPU, REFERENCE = candidates.CANDIDATES[-2:]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    write_export(out, cycles=1, seed=5, interval=timedelta(hours=24), faults=0, processes=1)
    return [str(out / "frames"), "--records", str(out / "records.csv")]


@pytest.fixture(autouse=True)
def few_frames(monkeypatch):
    for name, value in {"DISH": 2, "BACKLOG": 8, "MOST_FRAMES": 20, "_MOST_ROUNDS": 2}.items():
        monkeypatch.setattr(trial, name, value)


def with_gpu(monkeypatch, build, tolerance=None):
    def absent(pipeline, setup):
        raise AbsentError("there is no NVIDIA GPU")

    gpus = [
        candidates.Candidate("tensorrt", "TensorRT", absent, None),
        candidates.Candidate("cuda", "fp16", build, tolerance),
    ]
    monkeypatch.setattr(choice, "CANDIDATES", [*gpus, CPU, REFERENCE])


def altered(change):
    def build(pipeline, setup):
        sound = CPU.build(pipeline, setup)

        def runner(jobs, observe):
            change(named(rows := sound(jobs, observe)))
            return rows

        runner.detail = "altered"
        return runner

    return build


def test_it_needs_no_frames_and_gives_each_back_ends_agreement_and_times(capsys):
    assert main(["bench", "--backend", "cpu", "--format", "json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    cpu = result["backends"]["cpu"]

    assert list(result["backends"]) == ["reference", "cpu"]
    assert (cpu["status"], cpu["rows"], cpu["statuses_changed"]) == ("ok", 20, 0)
    assert cpu["scored"] > 15 and cpu["viability_difference"] <= 0.002
    assert list(cpu["backlog"]["phase_ms"]) == ["decode", "compute", "host"]
    assert sum(cpu["backlog"]["phase_ms"].values()) == pytest.approx(cpu["backlog"]["ms"], abs=0.01)
    assert result["host_microseconds_per_frame"] == cpu["host_microseconds_per_frame"] > 0
    assert "cpu (OpenVINO, float32): agrees" in printed.err


def other_vectors(rows):
    rows["vector"] = rows["vector"][::-1].copy()


def other_stages(rows):
    rows["stage"] = rows["stage"][:, ::-1]


def one_refused(rows):
    rows["quality"][0] = 5


@pytest.mark.parametrize("change", [other_vectors, other_stages, one_refused])
def test_a_back_end_whose_rows_are_off_fails_the_command(export, change, monkeypatch, capsys):
    with_gpu(monkeypatch, altered(change))

    assert main(["bench", *export, "--backend", "cuda"]) == 1
    assert "cuda (altered): OFF" in capsys.readouterr().out


def test_missing_hardware_is_no_failure_but_a_failed_self_check_is(export, monkeypatch, capsys):
    with_gpu(monkeypatch, altered(other_vectors), candidates.FINE)

    assert main(["bench", *export, "--format", "json"]) == 1
    results = json.loads(capsys.readouterr().out)["backends"]

    statuses = {name: result["status"] for name, result in results.items()}
    assert statuses == {"reference": "ok", "cpu": "ok", "cuda": "off", "tensorrt": "absent"}
    assert main(["bench", *export, "--backend", "tensorrt"]) == 1
