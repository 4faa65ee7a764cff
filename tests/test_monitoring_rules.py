"""Every shipped rule, firing and quiet, under promtool. Series have a sample a minute."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from embryostream.monitoring.gpu import GpuCollector
from embryostream.monitoring.metrics import Metrics
from support.prometheus import MONITORING, RULE_FILES, debian_program, panel_queries, shipped_rules

ROOT = Path(__file__).parents[1]
ROLES = ("gateway", "embedder", "scorer", "dashboard")
GONE = "1x9 stale"


class Case(NamedTuple):
    alert: str
    situation: str
    minute: int
    series: dict
    firing: tuple = ()
    """The labels of each alert that must fire. None may if this is empty."""


def job(role, namespace=""):
    return f'job="embryostream-{role}",instance="{role}:8400",namespace="{namespace}"'


def running(*roles, values="1x60", namespace=""):
    return {
        name: values
        for role in roles
        for name in (
            f"up{{{job(role, namespace)}}}",
            f'embryostream_ready{{role="{role}",{job(role, namespace)}}}',
        )
    }


def histogram(name, quick, every, labels=""):
    """`quick` counts what took 0.5 s at most, and `every` what took up to 2 minutes."""
    counts = {"0.5": quick, "30.0": quick, "120.0": every, "+Inf": every}
    return {f'embryostream_{name}_bucket{{le="{le}",{labels}}}': n for le, n in counts.items()}


def frames(**by_status):
    return {f'embryostream_frames_total{{status="{s}"}}': n for s, n in by_status.items()}


def cases(alert, series, minute, firing, **situations):
    """Each situation gives `series` its values. Those named `quiet_...` must raise nothing."""
    for situation, values in situations.items():
        expected = () if situation.startswith("quiet") else (firing,)
        given = series(values) if callable(series) else {series: values}
        yield Case(f"Embryostream{alert}", situation, minute, given, expected)


def drift_cases(alert, gauge, far, usual):
    return cases(
        alert,
        lambda values: {f"embryostream_{gauge}": values[0], **frames(ok=values[1])},
        400,
        {},
        for_hours=(f"{far}x400", "20000+5x400"),
        quiet_as_usual=(f"{usual}x400", "20000+5x400"),
        quiet_on_few_frames=(f"{far}x400", "0+5x400"),
        quiet_once_idle=(f"{far}x400", "20000x400"),
    )


SCORER = {"job": "embryostream-scorer", "instance": "scorer:8400"}
CASES = [
    *cases(
        "NotScraped", dict, 10, {}, others_only={'up{job="node"}': "1x10"}, quiet=running("serve")
    ),
    *cases(
        "ProcessDown",
        f"up{{{job('scorer')}}}",
        10,
        SCORER,
        down="1x5 0x5",
        quiet_in_a_restart="1x8 0 0",
    ),
    Case("EmbryostreamProcessDown", "quiet_about_others", 10, {'up{job="node"}': "0x10"}),
    *cases(
        "RoleMissing",
        dict,
        20,
        {"role": "scorer"},
        never_started=running("gateway", "embedder", "dashboard"),
        gone=running(*ROLES) | running("scorer", values=GONE),
        quiet=running(*ROLES),
        quiet_with_a_gateway_elsewhere=running("embedder", "scorer", "dashboard"),
        quiet_in_one_process=running("serve"),
        quiet_after_moving_to_kafka=running(*ROLES) | running("serve", values=GONE),
    ),
    *cases(
        "RoleMissing",
        dict,
        20,
        {"role": "gateway"},
        gateway_gone=running(*ROLES) | running("gateway", values=GONE),
    ),
    *cases("RoleMissing", dict, 20, {"role": "serve"}, serve_gone=running("serve", values=GONE)),
    *cases(
        "RoleMissing",
        dict,
        20,
        {"role": "embedder", "namespace": "b"},
        in_one_of_two_labs=running(*ROLES, namespace="a")
        | running("scorer", "dashboard", namespace="b"),
    ),
    *cases(
        "Unready",
        'embryostream_ready{role="embedder"}',
        15,
        {"role": "embedder"},
        waiting="0x15",
        quiet_in_a_slow_start="_x8 0x7",
    ),
    *cases(
        "Restarting",
        f"embryostream_process_start_time_seconds{{{job('scorer')}}}",
        20,
        SCORER,
        in_a_loop="1x5 2x4 3x4 4x4",
        quiet_after_an_upgrade="1x10 2x10",
    ),
    *cases(
        "ServerDown",
        lambda values: {
            'embryostream_server_up{server="kafka",instance="a"}': values,
            'embryostream_server_up{server="kafka",instance="b"}': "1x5",
        },
        5,
        {"server": "kafka"},
        for_one_process="1 1 1 0 0 0",
        quiet_after_one_probe="1 1 1 1 1 0",
    ),
    *cases(
        "GpuMemoryFull",
        lambda used: {
            'embryostream_gpu_memory_used_bytes{gpu="0"}': used,
            'embryostream_gpu_memory_total_bytes{gpu="0"}': "100x20",
        },
        20,
        {"gpu": "0"},
        full="97x20",
        quiet="80x20",
    ),
    *cases(
        "GpuSlow",
        lambda backend: histogram(
            "inference_duration_seconds",
            "0x80",
            "0+10x80",
            f'backend="{backend}",phase="compute",instance="embedder:8400"',
        ),
        80,
        {"instance": "embedder:8400", "phase": "compute"},
        slow="tensorrt",
        quiet_on_a_cpu="cpu",
    ),
    *cases(
        "LagGrowing",
        'embryostream_consumer_lag_messages{topic="frames"}',
        40,
        {"topic": "frames"},
        growing="0+10x40",
        stuck="500x40",
        quiet_as_an_import_drains="0x4 90000-1000x35",
        quiet_with_a_round_in_hand="12x40",
    ),
    *cases(
        "ScoresSlow",
        lambda values: histogram("frame_to_score_seconds", *values),
        45,
        {},
        a_fifth=("0+8x45", "0+10x45"),
        quiet=("0+10x45", "0+10x45"),
        quiet_after_one_slow_round=("0x45", "0x16 12x28"),
    ),
    *cases(
        "StorageSlow",
        lambda values: histogram("storage_duration_seconds", *values, 'operation="put"'),
        20,
        {"operation": "put"},
        half=("0+5x20", "0+10x20"),
        quiet=("0+10x20", "0+10x20"),
    ),
    *cases(
        "InstrumentSilent",
        'embryostream_last_frame_age_seconds{instrument="I0001"}',
        70,
        {"instrument": "I0001"},
        for_an_hour="0+60x70",
        quiet_between_rounds="0+60x19 0+60x19 0+60x19 0+60x19",
        quiet_once_its_dishes_are_finished="0+60x66 stale",
    ),
    *cases(
        "DeadLetters",
        'embryostream_dead_letters_total{refused_by="gateway"}',
        60,
        {"refused_by": "gateway"},
        the_first_ever="_x55 1x5",
        a_further_one="1x55 2x5",
        quiet_long_after="_x10 1x50",
        quiet_after_a_gap_in_scraping="1x10 _x30 1x20",
    ),
    *cases(
        "AlertsUndelivered",
        'embryostream_alerts_undelivered{channel="webhook"}',
        15,
        {"channel": "webhook"},
        failing="1x15",
        quiet_after_a_retry="0x10 1 1 0x3",
    ),
    *cases(
        "FramesPoor",
        lambda counts: frames(**counts),
        45,
        {},
        a_third={"ok": "0+4x45", "unusable": "0+1x45", "unfamiliar": "0+1x45", "empty": "0+9x45"},
        quiet_for_one_well={"ok": "0+11x45", "unusable": "0+1x45"},
        quiet_on_few_frames={"unusable": "0x5 3x40"},
    ),
    *drift_cases("FramesDrifting", "embedding_drift", far=2, usual=1.1),
    *drift_cases("ScoresDrifting", "score_drift", far=-1.5, usual=0.3),
    *cases(
        "DiskFilling",
        lambda free: {
            "minio_cluster_capacity_usable_free_bytes": free,
            "minio_cluster_capacity_usable_total_bytes": "100x20",
        },
        20,
        {},
        filling="10x20",
        quiet="40x20",
    ),
]


def promtool(*args):
    command = [debian_program("prometheus", "promtool"), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def unit_test(folder, tests, minutes):
    file, rules = folder / "test.yml", list(map(str, RULE_FILES))
    every = "1m" if minutes < 120 else "10m"
    file.write_text(
        yaml.safe_dump({"rule_files": rules, "evaluation_interval": every, "tests": tests})
    )
    promtool("test", "rules", file)


def input_series(series):
    return [{"series": name, "values": values} for name, values in series.items()]


def as_promtool_reads_it(case):
    rule = shipped_rules()[case.alert]

    def expected(labels):
        summary = re.sub(
            r"{{ \$labels\.(\w+) }}",
            lambda found: labels.get(found[1], ""),
            rule["annotations"]["summary"],
        )
        return {
            "exp_labels": labels | rule["labels"],
            "exp_annotations": rule["annotations"] | {"summary": summary},
        }

    check = {"alertname": case.alert, "eval_time": f"{case.minute}m"}
    return {
        "name": case.situation,
        "interval": "1m",
        "input_series": input_series(case.series),
        "alert_rule_test": [check | {"exp_alerts": list(map(expected, case.firing))}],
    }


@pytest.mark.parametrize("alert", shipped_rules())
def test_a_rule_fires_when_it_should_and_only_then(alert, tmp_path):
    own = [case for case in CASES if case.alert == alert]
    assert {bool(case.firing) for case in own} == {True, False}
    unit_test(tmp_path, list(map(as_promtool_reads_it, own)), max(case.minute for case in own))


def test_an_idle_lab_raises_nothing(tmp_path):
    level = "x480"
    series = running(*ROLES, values=f"1{level}") | frames(ok=f"50000{level}", unusable=f"9{level}")
    series |= histogram("frame_to_score_seconds", f"10{level}", f"900{level}")
    series |= {
        'embryostream_server_up{server="kafka"}': f"1{level}",
        'embryostream_consumer_lag_messages{topic="frames"}': f"0{level}",
        'embryostream_alerts_undelivered{channel="webhook"}': f"0{level}",
        "embryostream_process_start_time_seconds": f"1{level}",
        "embryostream_embedding_drift": f"3{level}",
        "embryostream_score_drift": "NaN " * 481,
    }
    nothing = {"expr": "count_over_time(ALERTS[8h])", "eval_time": "8h", "exp_samples": []}
    test = {"interval": "1m", "input_series": input_series(series), "promql_expr_test": [nothing]}
    unit_test(tmp_path, [test], 480)


def test_every_rule_has_a_severity_and_the_remedy_that_the_manual_gives():
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    for name, rule in shipped_rules().items():
        severity, remedy = rule["labels"]["severity"], rule["annotations"]["remedy"]
        assert severity in ("critical", "warning")
        (row,) = re.findall(rf"^\| `{name.removeprefix('Embryostream')}` .*", manual, re.MULTILINE)
        assert f"| {severity} |" in row and f"| {remedy} |" in row


def test_the_shipped_configurations_load():
    promtool("check", "config", "--lint=all", MONITORING / "prometheus.yml")
    amtool = debian_program("prometheus-alertmanager", "amtool")
    subprocess.run([amtool, "check-config", MONITORING / "alertmanager.yml"], check=True)


def test_rules_panels_and_the_manual_name_the_metrics_that_are_declared():
    declared = {
        family.name + "_total" * (family.type == "counter")
        for family in (*Metrics().registry.collect(), *GpuCollector().collect())
    }
    queries = [rule["expr"] for rule in shipped_rules().values()]
    queries += [query for _, query in panel_queries()]
    named = {name for query in queries for name in re.findall(r"embryostream_\w+", query)}
    assert {re.sub(r"_(bucket|sum|count)$", "", name) for name in named} <= declared
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    own = {name.removeprefix("embryostream_") for name in declared if "_process_" not in name}
    assert {name for name in own if f"`{name}`" not in manual} == set()
