from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from embryostream.ingest import table
from embryostream.ingest.outcomes import read_outcomes
from embryostream.ingest.records import read_records
from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Record

DISH = "D2024.01.15_S01234_I9999"
CLEAN = f"""\
cycle_id,dish_id,patient_id,inseminated_at,interval,age,amh,method
007,{DISH},Zoé-1,2024-01-15 13:30,20m,38,1.26,ICSI
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", key=b"key"):
        (tmp_path / "records.csv").write_bytes(text.encode(encoding))
        return read_records(tmp_path / "records.csv", ZoneInfo("Europe/Paris"), key)

    return read


def test_a_clean_row_is_read_and_its_patient_kept_only_as_a_keyed_hash(read):
    record = read(CLEAN).by_dish[DISH]
    assert record == Record(
        cycle_id="007",
        patient_key=record.patient_key,
        inseminated_at=datetime(2024, 1, 15, 12, 30, tzinfo=UTC),
        interval_minutes=20,
        age=38,
        amh=1.26,
        method="icsi",
    )
    assert record.patient_key != read(CLEAN, key=b"other").by_dish[DISH].patient_key


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("1.26", "1,26"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        "sep=,\nExport of records, January\n\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("cycle_id,dish_id", "Cycle ID,SLIDE-ID").replace("ICSI", "icsi"),
        CLEAN.replace(DISH, "d2024_01_15_s01234_i9999_pdb"),
        CLEAN + CLEAN,
        CLEAN.replace("38", "\uff13\uff18").replace("ICSI", "I.C.S.I."),
        CLEAN.replace("20m", "00:20:00"),
        CLEAN.replace("method\n", "method,name,born\n").replace("ICSI", "ICSI,Doe,1985-01-01"),
        *(
            CLEAN.replace("2024-01-15 13:30", time)
            for time in (
                "15/01/2024 13:30",
                "1/15/24 1:30 PM",
                "15.01.2024 13:30:00",
                "15-Jan-2024 13:30",
                "2024.01.15 13:30:00",
                "2024-01-15T12:30:00Z",
                "2024-01-15T07:30-05:00",
                "45306.5625",
            )
        ),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_makes_no_difference(read, encoding):
    assert read(CLEAN, encoding) == read(CLEAN)


def test_a_date_that_reads_two_ways_is_settled_by_the_dish_or_the_file_or_refused(read):
    header = "cycle_id,dish_id,inseminated_at\n"
    february = datetime(2024, 2, 1, 9, tzinfo=UTC)
    by_dish = read(header + "1,D2024.02.01_S0001_I001,01/02/2024 10:00").by_dish
    assert by_dish["D2024.02.01_S0001_I001"].inseminated_at == february
    by_file = read(header + "1,A,01/02/2024 10:00\n2,B,25/02/2024 10:00").by_dish
    assert by_file["A"].inseminated_at == february
    (problem,) = read(header + "1,A,01/02/2024 10:00").problems
    assert (problem.place, problem.drops_row) == ("line 2, inseminated_at", True)
    assert "day or the month first" in problem.cause


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2024-01-15 13:30", "2024-01-15", "time of day"),
        ("2024-01-15 13:30", "13:30", "not a date"),
        ("2024-01-15 13:30", "2024-03-31 02:30", "daylight saving"),
        ("2024-01-15 13:30", "2024-10-27 02:30", "daylight saving"),
        ("2024-01-15 13:30", "2024-01-15 13:30 CST", "not a date"),
        ("2024-01-15 13:30", "Jane Doe", "not a date"),
        ("20m", "20", "a unit"),
        ("1.26", "1,26", "more cells than the header"),
        ("007", "", "blank"),
    ],
)
def test_a_row_whose_times_or_identity_are_in_doubt_is_dropped_alone(read, old, new, cause):
    records = read(CLEAN.replace(old, new) + "8,other,,,,30,,\n")
    (problem,) = records.problems
    assert problem.drops_row and cause in problem.cause
    assert "Jane" not in repr(problem)
    assert list(records.by_dish) == ["other"]


def test_a_total_or_a_footnote_stops_nothing(read):
    records = read(CLEAN + "Total,1,,,,38\nAges are at retrieval\n")
    assert (list(records.by_dish), records.problems[0].drops_row) == ([DISH], False)


def test_a_patient_called_sum_is_no_total(read):
    records = read("surname,cycle_id,dish_id,age\nSum,1,A7,38\nMean,2,A8,30\nMean,,2,34\nSum,,,68")
    assert (list(records.by_dish), records.problems) == (["A7", "A8"], [])


@pytest.mark.parametrize("header", ["AMH unit", "Units"])
def test_a_column_of_units_counts_for_each_row(read, header):
    rows = "1,A,14.28,pmol/L\n2,B,2,ng/ml\n3,C,2,\n4,D,,pmol/L\n5,E,2,mg"
    records = read(f"cycle_id,dish_id,AMH,{header}\n{rows}")
    assert [record.amh for record in records.by_dish.values()] == [2, 2, 2, None, None]
    assert [problem.place for problem in records.problems] == ["line 6, AMH"]


@pytest.mark.parametrize("amh", ["Jän.26", "999", "-1", "inf"])
def test_a_damaged_value_is_reported_and_left_out(read, amh):
    records = read(CLEAN.replace("1.26", amh))
    assert (records.by_dish[DISH].amh, records.by_dish[DISH].age) == (None, 38)
    assert [(p.place, p.drops_row) for p in records.problems] == [("line 2, amh", False)]


@pytest.mark.parametrize(
    ("columns", "values", "age"),
    [
        ("egg_source,patient_age", "own,43", 43),
        ("egg_source,patient_age", "donor,33", None),
        ("egg_source,patient_age", ",43", None),
        ("egg_source,age", "donor,43", None),
        ("egg_source,age", "egg donation,43", None),
        ("egg_source,age", "donor,26", 26),
        ("egg_source,age,donor_age", "donor,43,26", 26),
    ],
)
def test_a_recipients_age_is_never_taken_for_the_donors(read, columns, values, age):
    assert read(f"cycle_id,dish_id,{columns}\n1,A,{values}").by_dish["A"].age == age


@pytest.mark.parametrize(
    "rows", ["1,A,p,30\n1,A,p,31", "1,A,p,30\n1,B,q,30", "c1,A,p,30\nC1,B,p,30"]
)
def test_rows_that_contradict_each_other_are_both_dropped(read, rows):
    records = read(f"cycle_id,dish_id,patient_id,age\n{rows}")
    assert records.by_dish == {}
    assert [problem.place for problem in records.problems] == ["line 2 and line 3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("cycle,dish\n1,A", "no header with the columns cycle_id and dish_id"),
        ("cycle_id,dish_id,age,Age\n1,A,30,31", "two columns mean age"),
        ('cycle_id,dish_id\n1,"A\n2,B\n', "quotation marks"),
        ("cycle_id,dish_id\n" + "1,A\n" * 20, "over 10 rows"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(read, monkeypatch, text, cause):
    monkeypatch.setattr(table, "MAX_ROWS", 10)
    with pytest.raises(InputError, match=f"records.csv.*{cause}"):
        read(text)


@pytest.fixture
def outcomes(tmp_path):
    def outcomes(rows):
        path = tmp_path / "outcomes.csv"
        path.write_text(f"embryo_id,fate,transfer_id,births,discard_reason\n{rows}")
        return read_outcomes(path, {"A": Record(cycle_id="1"), "B": Record(cycle_id="2")})

    return outcomes


def test_a_label_is_births_over_embryos_transferred_and_blank_is_never_zero(outcomes):
    read = outcomes(
        "A-01,Transferred,1,1,\nA-2,transfer,1,1,\nB-1,transfer,1,2,\nB-2,transfer,2,,\n"
        "B-3,freeze,,0,\nB-4,discard,,,Arrested day 3\nB-5,discard,,,poor quality\nB-6,,,,"
    )
    assert {name: (o.births_per_embryo, o.nonviable) for name, o in read.items()} == {
        "A-1": (0.5, False),
        "A-2": (0.5, False),
        "B-1": (1, False),
        "B-2": (None, False),
        "B-3": (None, False),
        "B-4": (None, True),
        "B-5": (None, False),
    }


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A-1,kept,,,", "fate must be"),
        ("A-1,transfer,1,0.5,", "births must be 0 to"),
        ("A-1,discard,,1,", "has births"),
        ("A-1,transfer,1,1,\nA-2,transfer,1,0,", "the same for all"),
        ("A-1,transfer,,1,\nA-2,transfer,,1,", "needs a transfer_id"),
        ("A-1,transfer,1,1,\nA-1,freeze,,,", "contradicts line 2"),
    ],
)
def test_an_outcome_that_could_mislabel_an_embryo_refuses_the_file(outcomes, rows, cause):
    with pytest.raises(InputError, match=f"outcomes.csv, line .*{cause}"):
        outcomes(rows)
