"""An export's frames and tables agree with each other."""

import csv
from datetime import datetime, timedelta

import cv2
import pytest

from embryostream.schemas.errors import InputError
from embryostream.simulator.export import write_export

SETTINGS = {"cycles": 2, "seed": 4, "interval": timedelta(hours=24), "size": 250, "masks": True}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    write_export(out, **SETTINGS, processes=1)
    return out


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_two_processes_write_the_same_bytes_as_one(export, tmp_path):
    write_export(tmp_path, **SETTINGS, processes=2)
    assert contents(tmp_path) == contents(export)


def test_every_frame_has_its_truth_its_masks_and_a_time_in_the_records(export):
    records = {row["dish_id"]: row for row in table(export / "records.csv")}
    frames = table(export / "truth" / "frames.csv")
    assert len(frames) == len(list(export.rglob("*.jpeg"))) > 0
    for frame in frames:
        dish, well = frame["embryo_id"].split("-")
        stem = f"{dish}_WELL{int(well):02d}_RUN{frame['run']}"
        image = cv2.imread(str(export / "frames" / dish / f"{stem}.jpeg"))
        mask = cv2.imread(str(export / "truth" / "masks" / dish / f"{stem}_zona.png"))
        assert image.shape == mask.shape == (250, 250, 3)

        record = records[dish]
        first = datetime.fromisoformat(record["first_frame_at"])
        assert dish.startswith(f"D{first:%Y.%m.%d}_")
        taken = first + (int(frame["run"]) - 1) * timedelta(minutes=int(record["interval"][:-1]))
        hours = (taken - datetime.fromisoformat(record["inseminated_at"])) / timedelta(hours=1)
        assert float(frame["hours"]) == pytest.approx(hours, abs=1e-3)


def test_the_tables_name_the_same_embryos_and_cycles(export):
    truth = table(export / "truth" / "embryos.csv")
    embryos = [row["embryo_id"] for row in truth]
    assert embryos == [row["embryo_id"] for row in table(export / "outcomes.csv")]
    assert set(embryos) == {row["embryo_id"] for row in table(export / "truth" / "frames.csv")}
    cycles = {row["dish_id"]: row["cycle_id"] for row in table(export / "records.csv")}
    assert all(cycles[row["embryo_id"].split("-")[0]] == row["cycle_id"] for row in truth)


def test_stopping_early_gives_the_first_frames_of_the_whole_export(export, tmp_path):
    reports = []
    write_export(tmp_path, **SETTINGS, until_hours=40, progress=lambda *told: reports.append(told))
    early = contents(tmp_path / "frames")
    assert early.items() < contents(export / "frames").items()
    assert reports[-1] == (len(early), len(early))


def test_a_folder_in_use_is_refused(export):
    with pytest.raises(InputError, match="new or empty folder"):
        write_export(export, cycles=1, seed=1)


@pytest.mark.parametrize("setting", [{"size": 5000}, {"until_hours": 0}], ids=str)
def test_impossible_settings_are_refused_before_anything_is_written(tmp_path, setting):
    with pytest.raises(InputError):
        write_export(tmp_path, cycles=1, seed=1, **setting)
    assert not any(tmp_path.iterdir())
