"""`embryostream score` with the real encoder and the starter, as a user runs it."""

import csv
import io
import shutil
from datetime import timedelta

import cv2
import numpy as np
import pytest
from sklearn.datasets import load_sample_images

from embryostream.cli.main import main
from embryostream.schemas.messages import ScoreRow
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.export import write_export
from embryostream.simulator.render import render, render_jpeg
from support import recordings
from support.compare import assert_same_rows
from support.judging import encoded

NAME = "D2024.01.15_S01234_I9999_WELL{}_RUN{}.jpeg"


@pytest.fixture
def command(capsys):
    def command(*args, code=0):
        assert main(list(map(str, args))) == code
        return capsys.readouterr()

    return command


@pytest.fixture
def rows(command):
    def rows(*args):
        lines = command("score", *args, "--format", "jsonl").out.splitlines()
        return [ScoreRow.model_validate_json(line) for line in lines]

    return rows


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    write_export(out, cycles=1, seed=5, interval=timedelta(hours=20), faults=0, processes=1)
    return out


def run_of(path):
    return int(path.stem.rpartition("RUN")[2])


def test_the_three_formats_agree_and_each_says_that_its_score_is_a_demonstration(
    command, rows, export
):
    source = export / "frames", "--records", export / "records.csv"
    scored = rows(*source)
    assert {(row.basis, row.hours_assumed) for row in scored} == {("simulation", False)}
    output = command("score", *source, "--format", "csv")
    from_csv = [
        float(row["viability"])
        for row in csv.DictReader(io.StringIO(output.out))
        if row["viability"]
    ]
    assert from_csv == [row.viability for row in scored if row.status == "ok"]
    assert "never checked against a real birth" in output.err

    table = command("score", *source).out
    leader = [row for row in scored if row.rank == 1][-1]
    assert f"{leader.viability:.3f}" in next(
        line for line in table.splitlines() if "-" in line and "_S" in line
    )
    assert "never checked against a real birth" in table and "%" not in table


def test_one_recording_gives_the_same_hours_and_scores_in_every_format(rows, tmp_path):
    embryo = draw_cohort(1, seed=5, faults=0)[0].embryos[0]
    shots = [
        recordings.Shot(1, run, 0, hours, render_jpeg(embryo, hours, 500))
        for run, hours in enumerate(range(0, 100, 16), 1)
    ]

    def scored(write):
        write(tmp_path / write.__name__, shots)
        found = rows(tmp_path / write.__name__, "--interval", "16h", "--timezone", "UTC")
        return [(row.embryo_id, row.hours) for row in found], [row.viability for row in found]

    places, scores = scored(recordings.named)
    assert sum(score is not None for score in scores) > 4
    for write in (recordings.nantes, recordings.pdb):
        assert scored(write) == (places, scores)
    assert scored(recordings.videos) == (places, pytest.approx(scores, abs=0.02))


def test_the_tuned_back_end_agrees_with_the_reference(rows, export):
    source = export / "frames", "--records", export / "records.csv", "--backend"
    assert_same_rows(rows(*source, "cpu"), rows(*source, "reference"), tolerance=0.01)


def test_damage_and_other_pictures_get_no_number_and_the_run_goes_on(rows, export, tmp_path):
    whole = max((export / "frames").rglob("*_RUN3.jpeg")).read_bytes()
    pictures = [cv2.resize(image, (500, 500)) for image in load_sample_images().images]
    embryo = draw_cohort(1, seed=5, faults=0)[0].embryos[0]
    well = render(embryo, 30, 500)
    chequers = (np.indices(well.shape) // 25).sum(0).astype(np.uint8) % 2 * 80 + 70
    disc = cv2.circle(np.zeros_like(well), (250, 250), 150, 1, -1) > 0
    pictures.append(np.where(disc, chequers, well))
    images = [whole, whole[:-2], whole[: len(whole) // 2], b""]
    images += [cv2.imencode(".jpg", picture)[1].tobytes() for picture in pictures]
    for well, image in enumerate(images, 1):
        (tmp_path / NAME.format(well, 161)).write_bytes(image)

    intact, unmarked, halved, blank, *others = rows(tmp_path, "--interval", "15m")
    assert (intact.status, unmarked.viability) == ("ok", intact.viability)
    assert (halved.status, blank.status) == ("unusable", "unusable")
    assert [row.viability for row in others] == [None] * 3
    assert others[-1].reason == "what is in view may not be an embryo"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["{frames}"], "the frames carry no times. Give --interval"),
        (["{frames}", "--interval", "15"], "a number and a unit"),
        (["{frames}", "--interval", "15m", "--timezone", "Mars/Olympus"], "timezone"),
        (["{frames}", "--interval", "15m", "--model", "{empty}"], "manifest.json: No such file"),
        (["{frames}", "--records", "{empty}/none.csv"], "none.csv: No such file"),
        (["{frames}", "--config", "{empty}/none.toml"], "none.toml"),
        (["{empty}", "--interval", "15m"], "no frames found"),
        (["{empty}/absent", "--interval", "15m"], "absent: No such file"),
    ],
)
def test_bad_input_exits_2_with_its_cause(command, export, tmp_path, args, message):
    args = [arg.format(frames=export / "frames", empty=tmp_path) for arg in args]
    output = command("score", *args, code=2)
    assert message in output.err and "Traceback" not in output.err and not output.out


def test_live_commands_take_the_starter_only_when_asked(command):
    assert "--model starter" in command("worker", "scorer", code=2).err


def test_a_flag_outranks_a_variable_which_outranks_the_file(rows, export, tmp_path, monkeypatch):
    (config := tmp_path / "lab.toml").write_text('interval = "10m"\n')
    second = max((export / "frames").rglob("*_RUN2.jpeg")), "--config", config
    assert rows(*second)[0].hours == 0.166667
    monkeypatch.setenv("EMBRYOSTREAM_INTERVAL", "30m")
    assert (rows(*second)[0].hours, rows(*second, "--interval", "2h")[0].hours) == (0.5, 2)


def test_real_recordings_are_scored_with_no_look_ahead_and_arrest_scores_far_lower(
    rows, real_data, tmp_path
):
    sequences = real_data / "nantes/sequences"
    whole = rows(sequences, "--interval", "15m", "--backend", "cpu")
    assert len(whole) == 715
    assert sum(row.status == "ok" for row in whole) >= 0.98 * len(whole)

    half = [path for path in (sequences / "AA83-7").iterdir() if run_of(path) <= 142]
    expected = [row for row in whole if row.well == 7 and row.run <= 142]
    assert_same_rows(rows(*half, "--interval", "15m"), expected)

    zygotes = sorted((sequences / "AAL839-6").iterdir(), key=run_of)[:80]
    for run in range(1, 422, 5):
        shutil.copyfile(zygotes[run if run < 80 else 60 + run % 19], tmp_path / NAME.format(1, run))
    (grown,) = (row for row in whole if (row.well, row.run) == (6, 421))
    arrested = rows(tmp_path, "--interval", "15m")[-1]
    assert (arrested.hours, grown.hours) == (105, 105)
    assert arrested.viability < 0.005 and grown.viability > 0.02


def test_the_starter_scores_a_good_real_blastocyst_above_a_poor_one(rows, real_data, tmp_path):
    for well, grade in enumerate(("good", "poor"), 1):
        (path,) = real_data.glob(f"stork-planes/{grade}_*_0_*.jpg")
        shutil.copyfile(path, tmp_path / NAME.format(well, 441))
    good, poor = rows(tmp_path, "--interval", "15m")
    assert (good.hours, good.stage, poor.stage) == (110, "blastocyst", "blastocyst")
    assert good.viability > poor.viability + 0.05


def test_real_empty_wells_are_empty_and_back_ends_agree_on_real_frames(rows, real_data):
    source = real_data / "nantes/sparse", "--interval", "15m", "--backend"
    scored = rows(*source, "cpu")
    others = {(row.well, row.run): row.status for row in scored if row.status != "ok"}
    empty = dict.fromkeys([(10, 472), (10, 493), (10, 498), (6, 331)], "empty")
    assert others == empty | {(6, 300): "unfamiliar"}
    assert_same_rows(scored, rows(*source, "reference"), tolerance=0.01)


def test_a_score_does_not_follow_the_pixels_per_micrometre_or_the_room_around_the_well(
    rows, tmp_path
):
    embryos = [e for cycle in draw_cohort(3, seed=5, faults=0) for e in cycle.embryos][:6]
    cameras = {
        "plain": lambda image: image,
        "finer": lambda image: cv2.resize(image, (900, 900), interpolation=cv2.INTER_CUBIC),
        "wider": lambda image: cv2.copyMakeBorder(image, 100, 360, 600, 180, cv2.BORDER_REPLICATE),
    }
    for well, embryo in enumerate(embryos, 1):
        for run in range(1, 16):
            image = render(embryo, 8 * (run - 1), 500)
            for name, camera in cameras.items():
                recordings.put(tmp_path / name / NAME.format(well, run), encoded(camera(image)))

    plain, *others = (
        np.array([row.viability for row in rows(tmp_path / name, "--interval", "8h")], float)
        for name in cameras
    )

    assert plain.std() > 0.05
    for other in others:
        assert np.abs(other - plain).mean() < 0.01
        assert abs(np.mean(other - plain)) < 0.005
