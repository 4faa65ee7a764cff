"""`annotate` and `tune`, and what a lab may supply in place of the network."""

import csv
import io
import json

import cv2
import numpy as np
import pytest
from platformdirs import user_cache_path

from embryostream.cli.main import main
from embryostream.inference.encoder import open_encoder
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.ingest.outline_files import OutlineFiles
from embryostream.ingest.statements import read_statements
from embryostream.schemas.errors import InputError
from embryostream.schemas.morphology import EVENTS, Statement
from embryostream.schemas.settings import Settings
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render_jpeg, render_masks

DISH = "D2024.01.15_S01234_I9999"
HOURS = range(18, 44)


@pytest.fixture(scope="module")
def embryo():
    embryos = (embryo for cycle in draw_cohort(5, seed=3, faults=0) for embryo in cycle.embryos)
    return min(
        (e for e in embryos if e.development.usable and 24 < e.development.time_of(2) < 27),
        key=lambda each: each.development.fragmentation + (each.development.cleavage != "normal"),
    )


@pytest.fixture(scope="module")
def export(embryo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    for hour in HOURS:
        path = folder / f"{DISH}_WELL01_RUN{hour + 1}.jpeg"
        path.write_bytes(render_jpeg(embryo, hour, 500))
    (folder / f"{DISH}_WELL02_RUN19.jpeg").write_bytes(render_jpeg(embryo, 200, 500))
    return folder


@pytest.fixture
def annotate(export, capsys):
    def run(*flags, form="jsonl"):
        flags = "--interval", "1h", "--format", form, *map(str, flags)
        assert main(["annotate", str(export), *flags]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed.splitlines()[0]) if form == "jsonl" else printed

    return run


def circle(label, x, radius):
    return {"label": label, "shape_type": "circle", "points": [[x, 250], [x + radius, 250]]}


def labelme(path, *shapes, side=500):
    path.write_text(json.dumps({"imageHeight": side, "imageWidth": side, "shapes": shapes}))


def test_annotate_gives_the_labs_columns_and_null_for_what_was_not_seen(annotate, embryo):
    first, empty = csv.DictReader(io.StringIO(annotate(form="csv")))
    assert (first["embryo_id"], first["stage"], first["hours_assumed"]) == (
        f"{DISH}-1",
        "4",
        "true",
    )
    assert float(first["t2"]) == pytest.approx(embryo.development.time_of(2), abs=1.5)
    assert float(first["t4"]) == pytest.approx(embryo.development.time_of(4), abs=2)
    assert first["tPNa"] == first["tB"] == first["blastocyst_diameter_px"] == ""
    assert (empty["note"], {empty[event] for event in EVENTS}) == ("no embryo was seen", {""})
    assert f"{float(first['t2']):.1f}" in annotate(form="table")


def test_sizes_are_in_micrometres_when_the_pixel_size_is_known(annotate, embryo):
    row = annotate("--pixel-size", 0.6)
    true_area = np.count_nonzero(render_masks(embryo, 21, 500).cells)
    assert row["zygote_area_um2"] == pytest.approx(true_area * 0.36, rel=0.12)
    assert "zona_width_um" in row and "zona_width_px" not in row


def test_a_sheet_and_outlines_from_other_tools_win(annotate, tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(f"Slide ID;Well;T2;zona_width_um\n{DISH};1;24,5;12\n")
    for hour in range(25, 34):
        shapes = circle("Cell_1", 200, 60), circle("cell", 300, 30), circle("fragment", 90, 9)
        labelme(tmp_path / f"{DISH}_WELL01_RUN{hour + 1}.json", *shapes)
    row = annotate("--annotations", sheet, "--outlines", tmp_path, "--pixel-size", 0.6)
    assert (row["t2"], row["zona_width_um"]) == (24.5, 12)
    assert row["symmetry_2"] == pytest.approx((4 - 1) / (4 + 1), abs=0.03)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_text("[" * 10**5), "not a LabelMe file"),
        (lambda path: labelme(path, circle("cell", 9, 9), side=800), "at another size"),
        (lambda path: labelme(path, side=10**6), "not a LabelMe file"),
        (lambda path: labelme(path, circle("cell", 9, 9) | {"shape_type": "line"}), "neither"),
        (lambda path: path.with_name("a_zona.png").write_text("?"), "not a readable PNG"),
        (
            lambda path: cv2.imwrite(path.with_name("a_zona.png"), np.full((500, 500), 255, "u1")),
            "values that such a mask cannot",
        ),
    ],
)
def test_outlines_that_cannot_be_right_are_refused(tmp_path, write, cause):
    write(tmp_path / "a.json")
    with pytest.raises(InputError, match=cause):
        OutlineFiles(tmp_path).masks_of(tmp_path / "a.jpg", lambda: (500, 500))


def test_outlines_of_one_well_are_not_taken_for_its_neighbours(tmp_path):
    frames = [tmp_path / well / "001.jpg" for well in ("W1", "W2")]
    frames[0].parent.mkdir()
    labelme(frames[0].with_suffix(".json"), circle("cell", 200, 60))
    found = [OutlineFiles(tmp_path, frames).masks_of(f, lambda: (500, 500)) for f in frames]
    assert [masks is not None for masks in found] == [True, False]


def test_a_sheets_values_on_another_scale_are_left_out_and_no_label_is_quoted(tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text(
        "embryo_id,t2,fragmentation_day2,inner_mass_grade\nAB123-1,25,10,3\nJane Smith 3,26,,\n"
    )
    by_dish, problems = read_statements(sheet, Settings())
    assert by_dish["AB123"].statements == (Statement(embryo_id="AB123-1", name="t2", value=25),)
    assert len(problems) == 3
    assert "Jane" not in str((by_dish, problems))


def test_tune_learns_a_labs_labels(export, embryo, tmp_path, capsys):
    def chance_of_three_cells(weights):
        encoder = open_encoder(
            "reference", cache_dir=user_cache_path("embryostream"), video=False, morphology=weights
        )
        return float(encoder.embed([render_jpeg(embryo, 31, 500)])["sight"]["stage"][0, 3])

    # This lab sees three cells where the simulator drew two.
    (tmp_path / f"{DISH}-1_phases.csv").write_text("t3,30,34\n")
    cv2.imwrite(tmp_path / f"{DISH}_WELL01_RUN22_cells.png", render_masks(embryo, 21, 500).cells)
    command = ["tune", str(export), "--steps", "5", "--out", str(tmp_path / "tuned")]
    assert main(command) == 2
    assert main([*command, "--phases", str(tmp_path), "--outlines", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["trained_on"]["frames"] == 6
    shipped, tuned = MorphologyWeights.open(), MorphologyWeights.open(tmp_path / "tuned")
    assert chance_of_three_cells(tuned) > 2 * chance_of_three_cells(shipped)
