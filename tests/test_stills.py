"""`score` and `annotate` on a folder of plain stills, with `--hours`."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from embryostream.cli.main import main
from embryostream.ingest.export import Export
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render
from support.recordings import DISH, jpeg, put


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stills")
    embryos = [
        e for cycle in draw_cohort(8, seed=6, faults=0, other_optics=1) for e in cycle.embryos
    ]
    grown = [replace(e, removed_at=168) for e in embryos if e.development.t_eb < 110]
    (folder / "day 5").mkdir()
    for name, embryo in zip(("a.jpg", "Müller 2.PNG", "day 5/a.tif"), grown[::2], strict=False):
        tinted = render(embryo, 112)[..., None] * (0.8, 1, 0.9)
        put(folder / name, cv2.imencode(name[-4:].lower(), tinted.astype(np.uint8))[1].tobytes())
    cv2.imwrite(folder / "blank.jpg", np.full((400, 600), 150, np.uint8))
    return folder


@pytest.fixture
def rows(capsys):
    def rows(*words):
        assert main([*map(str, words), "--format", "jsonl"]) == 0
        return {
            (row := json.loads(line))["embryo_id"]: row
            for line in capsys.readouterr().out.splitlines()
        }

    return rows


def frames(*paths, hours=110):
    export = Export(paths, Settings(), hours=hours)
    dishes = (dish.dish_id for dishes in export.cycles.values() for dish in dishes)
    return {frame.dish_id: frame.hours for dish in dishes for frame in export.frames(dish)}


def test_each_still_is_scored_as_an_embryo_and_a_cycle_of_its_own(rows, stills):
    scored = rows("score", stills, "--hours", "112")

    assert {name: row["status"] for name, row in scored.items()} == {
        "a-1": "ok",
        "Müller 2-1": "ok",
        "day 5/a-1": "ok",
        "blank-1": "unfamiliar",
    }
    assert {(row["hours"], row["hours_assumed"]) for row in scored.values()} == {(112, False)}
    assert len({row["cycle_id"] for row in scored.values()}) == 4


def test_records_rank_stills_of_one_patient_together(rows, stills, tmp_path):
    (records := tmp_path / "records.csv").write_text(
        "cycle_id,dish_id,age\nC1,a,31\nC1,day 5/a,31\n"
    )

    scored = rows("score", stills, "--hours", "112h", "--records", records)

    assert {scored[name]["rank"] for name in ("a-1", "day 5/a-1")} == {1, 2}
    assert scored["a-1"]["record_fields"] == ["age"]


def test_annotate_gives_each_stills_stage_and_grades_or_why_not(rows, stills):
    found = rows("annotate", stills, "--hours", "112")
    blank = found.pop("blank-1")

    assert {row["stage"] for row in found.values()} == {"blastocyst"}
    # Grades are given from tB on, and a blastocyst may read as an earlier one.
    grades = [row["trophectoderm_grade"] for row in found.values()]
    assert sum(grade is not None and 0 <= grade <= 1 for grade in grades) >= 2
    assert (blank["stage"], "neither an embryo nor" in blank["note"]) == (None, True)


def test_stills_of_one_name_in_two_folders_stay_apart(tmp_path):
    paths = [put(tmp_path / folder / "1.jpg", jpeg(n)) for n, folder in enumerate("AB")]

    assert frames(*paths) == frames(*(path.parent for path in paths)) == {"A/1": 110, "B/1": 110}
    assert frames(paths[0]) == {"1": 110}


def test_a_name_that_says_more_wins(tmp_path):
    put(tmp_path / "AB12-3_0004_95.5_tB_0.jpg", jpeg(1))
    for plane in (0, 15):
        put(tmp_path / f"good_237_{plane}_3AA.jpg", jpeg(plane))
    put(tmp_path / f"{DISH}_WELL1_RUN400.jpg", jpeg(2))

    assert sorted(frames(tmp_path).values()) == [95.5, 110, 110]


def test_stills_that_could_be_taken_for_each_other_are_refused(tmp_path):
    put(tmp_path / "1.jpg", jpeg(1))
    put(tmp_path / "1.jpeg", jpeg(2))
    with pytest.raises(InputError, match=r"1\.jpeg and .*1\.jpg"):
        frames(tmp_path)
    put(tmp_path / f"{'x' * 90}.jpg", jpeg(3))
    with pytest.raises(InputError, match="up to 80 bytes"):
        frames(tmp_path)


def test_the_hour_is_asked_for_and_never_guessed(stills, capsys):
    assert main(["score", str(stills)]) == 2
    assert "--hours" in capsys.readouterr().err
    for hours in ("-1", "nan", "1100", "day5"):
        with pytest.raises(SystemExit, match="2"):
            main(["score", str(stills), f"--hours={hours}"])
