"""`embryostream train`, from a clinic's files to a bundle."""

import gzip
import json
from pathlib import Path

import pytest

from embryostream.cli.main import main
from embryostream.inference.bundle import Bundle
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.schemas.inputs import reads
from embryostream.training.people import People
from support.training_data import NARROW, Clinic, QuickEncoder

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
QUICK = "--epochs", 1, "--width", 8


@pytest.fixture
def encoders(monkeypatch):
    opened = []

    def reading(inputs, morphology, settings, metrics, name, view):
        opened.append(QuickEncoder(reads(inputs, "v"), reads(inputs, "v'")))
        return opened[-1]

    monkeypatch.setattr("embryostream.cli.train.encoder_reading", reading)
    return opened


def train(*flags):
    return main(["train", *map(str, flags)])


def test_the_same_seed_gives_the_same_whole_bundle_and_embeds_nothing_again(
    tmp_path, encoders, capsys
):
    clinic = Clinic(tmp_path)
    clinic.film(clinic.dishes[0], 4, [1, 2])
    flags = tmp_path / "frames", *clinic.flags(), *QUICK, "--inputs", "v+v'+e+e'"
    for name in ("one", "two"):
        capsys.readouterr()
        assert train(*flags, "--turns", 1, "--pretrain", 1, "--out", tmp_path / name) == 0
    one, two = (Bundle.load(str(tmp_path / name)) for name in ("one", "two"))
    assert (one.fingerprint, one.manifest.encoder) == (two.fingerprint, NARROW)
    assert [len(encoder.seen) for encoder in encoders] == [2 * 16 * 9 + 2, 0]
    printed = json.loads(capsys.readouterr().out)
    assert (printed["basis"], printed["trained_on"]["split_by"]) == ("clinical", "patient")

    assert MorphologyWeights.open(tmp_path / "one").sha256 == one.manifest.morphology_sha256
    assert not any(path.name.startswith(".") for path in (tmp_path / "one").iterdir())
    cohort = clinic.cohort(inputs="e", frames=False)
    held_out = People.read(tmp_path / "one").unseen(cohort.examples, cohort.key)
    assert sum(e.transferred for e in held_out) == printed["measured"]["embryos_transferred"] == 2
    assert train(*flags, "--out", tmp_path / "one") == 2


def test_a_killed_command_resumes_and_a_second_may_not_share_its_folder(
    tmp_path, encoders, capsys, monkeypatch
):
    flags = tmp_path / "frames", *Clinic(tmp_path).flags(), *QUICK, "--split", "none"
    flags += "--out", tmp_path / "model"

    def killed(*_):
        assert train(*flags) == 2
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("embryostream.cli.train._log_epoch", killed)
        assert train(*flags) == 130
    assert train(*flags) == 0
    told = capsys.readouterr().err
    assert "another embryostream" in told and "Resumed member-1 after epoch 1" in told


def test_records_alone_open_no_encoder_and_a_split_by_cycle_is_owned_up_to(
    tmp_path, encoders, capsys
):
    clinic = Clinic(tmp_path, cycles=30, runs=0)
    for record in clinic.records:
        del record["patient_id"]
    assert train(*clinic.flags(), "--inputs", "e", "--out", tmp_path / "model") == 0
    assert Bundle.load(str(tmp_path / "model")).manifest.method == "logistic"
    assert (encoders, "split is by cycle only" in capsys.readouterr().err) == ([], True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--until", "2022-01-20"), "Too few outcomes"),
        (("--as-of", "2022-11-01"), "Too few outcomes"),
        (("--from", "2023", "--until", "2022"), "Swap them"),
        (("--method", "boosting", "--inputs", "v+e"), "cannot read v+e"),
        (("--inputs", "e", "--turns", 2), "--turns does nothing"),
        (("--width", 200), "no multiple"),
        (("--split", "1/40"), "Too few patients"),
    ],
)
def test_what_cannot_work_is_refused_before_any_embedding(
    tmp_path, encoders, capsys, flags, message
):
    clinic = Clinic(tmp_path, runs=1)
    assert train(tmp_path / "frames", *clinic.flags(), *flags, "--out", tmp_path / "model") == 2
    assert (message in capsys.readouterr().err, encoders) == (True, [])
    assert not (tmp_path / "model").exists()


def refusal(tmp_path, capsys, table, example, extra):
    mapping = tmp_path / "mapping.toml"
    mapping.write_text((EXAMPLES / example).read_text().replace("[extra]", f"[extra]\n{extra}"))
    flags = "--records", table, "--outcomes", table, "--mapping", mapping, "--inputs", "e"
    assert train(*flags, "--out", tmp_path / "model") == 2
    causes = capsys.readouterr().err.partition("during culture: ")[2]
    return {cause.split()[0] for cause in causes.split("; ")}


def test_the_pregnancy_results_of_a_real_clinic_are_refused(tmp_path, capsys, real_data):
    (table,) = (real_data / "kromp").glob("*.csv")
    assert refusal(tmp_path, capsys, table, "kromp.toml", 'ss = "SS"\nha = "HA"') == {"ss", "ha"}


def test_the_pregnancy_results_of_a_real_register_are_refused(tmp_path, capsys, real_data):
    (whole,) = (real_data / "hfea").glob("*.gz")
    table = tmp_path / "part.csv"
    table.write_bytes(b"".join(gzip.decompress(whole.read_bytes()).splitlines(True)[::20]))
    extra = """
        sacs = "Number of foetal sacs with fetal pulsation"
        weeks = "Heart one weeks gestation"
        twin_weeks = "Heart two weeks gestation"
        sex = { column = "Heart one sex", categories = ["m", "f"] }
    """
    found = refusal(tmp_path, capsys, table, "hfea.toml", extra)
    assert found == {"sacs", "weeks", "twin_weeks", "sex"}
