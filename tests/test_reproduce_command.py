import csv
import json

import pytest
from sklearn.metrics import roc_auc_score

from embryostream.cli.main import main
from embryostream.training import tabular
from embryostream.training.evaluation import reproduction
from support.clinic import HOURS, Encoders, write_clinic, write_table

CYCLES = 14


def test_one_command_makes_all_three_tables_embeds_once_and_resumes(tmp_path, monkeypatch, capsys):
    encoders, out = Encoders(), tmp_path / "out"
    monkeypatch.setattr("embryostream.cli.models.open_encoder", encoders)
    for method, candidates in tabular.CANDIDATES.items():
        monkeypatch.setitem(tabular.CANDIDATES, method, candidates[:1])
    tabular.CANDIDATES["boosting"][0] = tabular.CANDIDATES["boosting"][0] | {"trees": 10}
    data = *write_clinic(tmp_path, CYCLES), "--out", out

    def reproduce(*flags):
        small = "--epochs", 1, "--width", 16, "--cnn-width", 1
        assert main(list(map(str, ("reproduce", *data, *small, *flags)))) == 0
        return json.loads((out / "tables.json").read_text())

    tables = reproduce("--runs", 1)
    assert encoders.embedded == CYCLES * 3 * len(HOURS)
    inputs = [row["inputs"] for row in tables["multimodal"]]
    assert inputs == ["v", "v+e", "v+v'", "v+v'+e+e'", "v'", "v'+e+e'"]
    assert len({(row["inputs"], row["method"]) for row in tables["two_stage"]}) == 12
    assert len(tables["blastocyst"]["folds"]) == 5
    text = capsys.readouterr().out
    assert text == (out / "tables.md").read_text()
    assert (text.count("(simulation)"), text.count("(the ceiling)")) == (3, 3)

    *_, ceiling = (row["summary"]["expected_auc"]["mean"] for row in tables["references"])
    rows = tables["multimodal"] + tables["two_stage"]
    assert all(row["summary"]["expected_auc"]["mean"] <= ceiling + 1e-9 for row in rows)
    births, chances = (
        [float(row[column] or 0) for row in csv.DictReader((tmp_path / name).read_text().split())]
        for name, column in (("outcomes.csv", "births"), ("truth/embryos.csv", "chance"))
    )
    found = tables["blastocyst"]["ceiling"]["with_discards"]
    assert found == pytest.approx(roc_auc_score(births, chances), abs=0.002)

    fitted, fit = [], reproduction.fit_tabular
    monkeypatch.setattr(reproduction, "TWO_STAGE", ("logistic",))
    monkeypatch.setattr(reproduction, "fit_tabular", lambda *a: fitted.append(a[2].seed) or fit(*a))
    again = reproduce("--runs", 2)
    assert fitted == [1, 1, 1]
    assert (again["multimodal"], again["blastocyst"]) == (
        tables["multimodal"],
        tables["blastocyst"],
    )
    assert encoders.embedded == CYCLES * 3 * len(HOURS)
    assert "±" in capsys.readouterr().out


def test_a_field_that_gives_the_outcome_away_is_refused(tmp_path, capsys):
    data = write_clinic(tmp_path, 60, arrested=0, hours=range(24, 25))
    records = list(csv.DictReader((tmp_path / "records.csv").read_text().splitlines()))
    write_table(tmp_path / "records.csv", [r | {"amh": 1 + n % 2} for n, r in enumerate(records)])
    outcomes = [
        {"embryo_id": f"{record['dish_id']}-1", "fate": "transfer", "births": n % 2}
        for n, record in enumerate(records)
    ]
    write_table(tmp_path / "outcomes.csv", outcomes)
    assert main(list(map(str, ("reproduce", *data, "--out", tmp_path / "out")))) == 2
    assert "amh alone has an AUC" in capsys.readouterr().err
