"""What commit 0b7fc6b stored still opens, and gives the same rows. See released/README.md."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from embryostream.cli.main import main
from embryostream.inference.backends.selfcheck import relative_error
from embryostream.inference.encoder import open_encoder
from embryostream.inference.manifest import Manifest, bundle_folder
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.schemas.messages import ScoreRow
from embryostream.storage.archive import Archive
from embryostream.storage.newest import Newest
from embryostream.storage.store import FolderStore
from support.cluster import Processes, wait_until
from support.compare import assert_same_rows, eventually

RELEASED = Path(__file__).with_name("released")
PROMISED = 0.01


@pytest.fixture
def lab(tmp_path):
    with tarfile.open(RELEASED / "lab.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def archive(lab):
    return Archive(FolderStore(lab / "data/archive"))


@pytest.fixture
def bundle(lab, archive):
    (fingerprint,) = archive.registry.fingerprints()
    return archive.registry.fetch(fingerprint, lab / "cache")


@pytest.fixture
def printed(capsys):
    def printed(*words):
        assert main([*map(str, words), "--format", "jsonl"]) == 0
        return capsys.readouterr().out

    return printed


def rows_of(text):
    return [ScoreRow.model_validate_json(line) for line in text.splitlines()]


def assert_as_released(rows, expected):
    """A box is cut down to whole pixels, so the last digit of its place can move it by one."""
    boxes = {(row.well, row.run): row.box for row in expected}
    for row in rows:
        assert row.box == pytest.approx(boxes.get((row.well, row.run)), abs=1)
    unboxed = ([row.model_copy(update={"box": None}) for row in each] for each in (rows, expected))
    assert_same_rows(*unboxed, PROMISED)


def stored_rows(archive):
    return [row for cycle in archive.cycles() for row in Newest.of_archive(archive, cycle).rows()]


def serving(lab, model):
    settings = {"watch": lab / "frames", "records": lab / "records.csv", "data_dir": lab / "data"}
    return Processes(lab, settings | {"model": model, "unproven": True, "settle_seconds": 1})


def test_the_archive_gives_the_results_that_it_gave(lab, printed):
    assert printed("results", "--data-dir", lab / "data") == (lab / "results.jsonl").read_text()


def test_the_bundle_keeps_its_name_and_gives_the_same_rows(lab, bundle, printed):
    source = lab / "frames", lab / "later", "--records", lab / "records.csv"
    expected = rows_of((lab / "scores.jsonl").read_text())

    assert_as_released(rows_of(printed("score", *source, "--model", bundle)), expected)
    assert {"ok", "empty"} <= {row.status for row in expected}
    assert "zona_outer_diameter" in Manifest.read(bundle).features


def test_its_network_gives_the_same_vectors_of_the_crop_and_of_the_masks(lab, bundle):
    encoder = open_encoder(
        "reference", cache_dir=lab / "cache", masks=True, morphology=MorphologyWeights.open(bundle)
    )
    expected = np.load(lab / "with-masks.npy")
    table = encoder.embed([path.read_bytes() for path in sorted(lab.glob("frames/*WELL01*"))])

    vectors = (each["vector"].astype(np.float32).reshape(-1, 192) for each in (table, expected))
    assert np.median(errors := relative_error(*vectors)) < 0.005
    assert errors.max() < 0.04


def test_serve_goes_on_with_the_archive_and_its_bundle_and_embeds_only_new_frames(
    lab, archive, bundle
):
    expected = rows_of((lab / "scores.jsonl").read_text())
    with serving(lab, bundle) as processes:
        serve = processes.start("serve")
        serve.wait_ready()
        shutil.copytree(lab / "later", lab / "frames", dirs_exist_ok=True)
        eventually(lambda: assert_as_released(stored_rows(archive), expected), 60)
        assert serve.metric("frames_embedded_total") == len([*lab.glob("later/*")])


def test_a_newer_model_takes_over_its_unfinished_cycle(lab, archive):
    starter = Manifest.read(bundle_folder("starter")).fingerprint
    with serving(lab, "starter") as processes:
        processes.start("serve").wait_ready()
        wait_until(lambda: {row.model for row in stored_rows(archive)} == {starter}, "new rows")
    assert len(stored_rows(archive)) == len([*lab.glob("frames/*")])


def test_its_morphology_network_can_be_tuned_and_then_has_a_finder(lab, bundle, capsys):
    flags = "--records", lab / "records.csv", "--outcomes", lab / "none.csv", "--out", lab / "new"
    train = ["train", lab / "frames", *flags, "--morphology", bundle, "--view", "tight"]
    assert main(list(map(str, train))) == 2
    assert "no finder" in capsys.readouterr().err

    tune = ["tune", "--simulated", "--steps", 1, "--finder-steps", 2, "--morphology", bundle]
    assert main([*map(str, tune), "--out", str(lab / "tuned")]) == 0
    assert json.loads(capsys.readouterr().out)["trained_on"]["started_from"] == "de385e33e05b"
    assert MorphologyWeights.open(lab / "tuned").has_finder
