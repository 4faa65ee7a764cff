"""Tables as clinics keep them: their own names and units, workbooks, registers and limits."""

import gzip
import io
import re
import zipfile
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from embryostream.ingest import cells, sheets
from embryostream.ingest.annotations import read_annotations, read_phases
from embryostream.ingest.fields import MEASURES
from embryostream.ingest.mapping import read_mapping
from embryostream.ingest.matching import unmatched
from embryostream.ingest.outcomes import read_outcomes
from embryostream.ingest.records import read_records
from embryostream.ingest.table_report import describe_table
from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Record

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
PARIS = ZoneInfo("Europe/Paris")
DISH = "D2024.01.15_S01234_I9999"


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="table.csv"):
        if content is None or isinstance(content, Path):
            return content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return saved


@pytest.fixture
def read(saved):
    return lambda table, mapping=None: read_records(
        saved(table), PARIS, b"key", saved(mapping, "mapping.toml")
    )


def workbook(formats=None, **tables):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in tables.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_sheet(change):
    """Give a small workbook whose sheet's XML has been changed."""
    source = zipfile.ZipFile(io.BytesIO(workbook(a=[["cycle_id", "dish_id"], [1, "A"]])))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        for name in source.namelist():
            out.writestr(name, change(source.read(name)) if "sheet1" in name else source.read(name))
    return file.getvalue()


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("amh", "<0.1", 0.05),
        ("amh", "< 0,1 ng/ml", 0.05),
        ("amh", ">23", 23),
        ("amh", "14.28 pmol/L", 2),
        ("amh", "1.092", 1.092),
        ("age", "35-37", 36),
        ("age", "Between 26 and 30", 28),
        ("age", "<= 20", 20),
        ("age", ">35", 36),
        ("age", "45+", 45),
        ("age", "38 years", 38),
        ("bmi", "24.5 kg/m2", 24.5),
        ("oocytes", "4+1", 5),
        ("oestradiol", "1,234 pg/mL", 1234),
        ("oestradiol", "1.234,5 pg/mL", 1234.5),
        ("oestradiol", "1 234 pg/mL", 1234),
    ],
)
def test_bounds_bands_sums_and_units_are_understood(field, text, value):
    assert cells.measured(text, MEASURES[field]) == value


@pytest.mark.parametrize(
    ("field", "text", "cause"),
    [
        ("amh", "Jän.26", "like a date"),
        ("amh", "04.Jun", "like a date"),
        ("amh", "04.06.2024", "like a date"),
        ("amh", "1-5", "not a number"),
        ("amh", "2 mg/dL", "not a number in ng/mL"),
        ("amh", "46143", "outside 0 to 40"),
        ("oocytes", "06-10", "not a number"),
        ("oocytes", "10-6", "not a number"),
        ("oocytes", "4.5", "whole number"),
        ("age", "30+5", "not a number"),
        ("age", "999", "outside 14 to 60"),
        ("oestradiol", "2,345 pg/mL", "decimal or a thousands"),
        ("oestradiol", "250", "needs its unit"),
    ],
)
def test_a_value_in_doubt_is_refused_with_its_cause(field, text, cause):
    with pytest.raises(ValueError, match=cause):
        cells.measured(text, MEASURES[field])


@given(st.sampled_from(sorted(MEASURES)), st.text("0123456789.,-+<>= eE/ngmLjä", max_size=10))
def test_any_cell_gives_a_plausible_value_or_a_cause(field, text):
    measure = MEASURES[field]
    try:
        assert measure.lowest <= cells.measured(text, measure) <= measure.highest
    except ValueError as error:
        assert re.match("is |looks |needs |could have ", str(error))


@given(st.integers(200, 2_000_000), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_reads_the_same_in_every_locale(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert cells.measured(f"{text} pg/mL", MEASURES["oestradiol"]) == hundredths / 100


def test_a_mapping_gives_names_spellings_units_and_further_fields(read):
    records = read(
        "Zyklus;Schale;Pat.-Nr.;Name;Datum;Uhrzeit;Alter;Eizellen;AMH;E2 [pmol/l];"
        "Stimulationstage;Protokoll;Notiz\n"
        "007;A;999;Doe;01/02/2024;10:00;38;eigene;14,28;7.342;11;Antagonist;Doe rang\n"
        "008;B;2;Roe;01/02/2024;10:00;43;Spende;k.A.;;999;Roe;\n",
        EXAMPLES / "clinic.toml",
    )
    first, second = records.by_dish.values()
    assert first.inseminated_at == datetime(2024, 2, 1, 9, tzinfo=UTC) and first.patient_key
    assert (first.cycle_id, first.age, first.amh, first.egg_source) == ("007", 38, 2, "own")
    assert dict(first.extra) == {
        "oestradiol": 2000,
        "protocol": "antagonist",
        "stimulation_days": 11,
    }
    assert (second.age, second.amh, second.extra) == (None, None, ())
    assert [problem.place for problem in records.problems] == ["line 3, Protokoll", "line 3, Alter"]
    assert not re.search("Doe|Roe", repr(records))
    assert {Record.model_validate_json(first.model_dump_json())} == {first}
    assert (first.value("age"), first.value("protocol"), first.value("fsh")) == (
        38,
        "antagonist",
        None,
    )


def test_a_mapped_unit_is_not_lent_to_another_column(read):
    mapping = '[columns]\namh = { column = "AMH SI", unit = "pmol/L" }'
    records = read("cycle_id,dish_id,amh\n1,A,7.14", mapping)
    assert records.by_dish["A"].amh is None
    assert "no column for the mapping's amh" in records.problems[0].cause


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ('[columns]\nagee = "Alter"', "agee is no field"),
        ('[columns]\namh = { unit = "mg" }', "must be one of ng/mL"),
        ('[columns]\ncycle_id = "Patient name"', "a name or a birth date"),
        ('[extra]\nyear_born = "Date of birth"', "a name or a birth date"),
        ('[extra]\nage = "Alter"', "is built in"),
        ('[columns]\ndish_id = { pattern = "(" }', "regular expression"),
        ("colums = 1", "colums: no such setting"),
        ("[columns", "not a readable TOML"),
    ],
)
def test_a_bad_mapping_is_refused_by_name(saved, mapping, cause):
    with pytest.raises(InputError, match=f"lab.toml.*{cause}"):
        read_mapping(saved(mapping, "lab.toml"))


def test_identifiers_stay_as_written_and_look_alikes_are_listed(read):
    records = read("cycle_id,dish_id,patient_id\n007,1.234,1.234.567\n7,1234,1234567\n8,1.2E+11,")
    assert {dish: r.cycle_id for dish, r in records.by_dish.items()} == {
        "1.234": "007",
        "1234": "7",
    }
    assert [(p.place, p.drops_row) for p in records.problems] == [
        ("line 4, dish_id", True),
        ("line 2 and line 3", False),
        ("line 2 and line 3", False),
    ]


def test_a_decimal_comma_that_shifts_a_row_into_its_blanks_drops_it(read):
    records = read("cycle_id,dish_id,amh,age\n1,A,1,26,\n2,B,2,30\n")
    assert list(records.by_dish) == ["B"]


def test_a_workbook_reads_as_the_csv_that_shows_the_same(read):
    header = ["cycle_id", "dish_id", "patient_id", "inseminated_at", "interval", "E2 pg/mL", "amh"]
    moment = datetime(2024, 1, 15, 13, 30)  # noqa: DTZ001
    rows = [["January"], [], header, [7, DISH, 1234567, moment, time(0, 20), 2.345, 1.26]]
    book = workbook({"A4": "000", "C4": "#,##0"}, notes=[["Read me"]], cycles=rows)
    clean = ",".join(header) + f"\n007,{DISH},1234567,2024-01-15 13:30,20m,2.3450,1.26"
    assert read(book) == read(clean)
    assert read(book).by_dish[DISH].value("oestradiol") == 2.345


def test_what_a_workbook_converted_is_reported_by_row_and_column(read):
    rows = [
        ["cycle_id", "dish_id", "AMH", "inseminated_at"],
        [1, "A", date(2026, 1, 1)],
        [2, "B", "#DIV/0!"],
        [1.23, "C"],
        [4, "D", 1, date(2024, 1, 15)],
    ]
    records = read(workbook(cycles=rows))
    assert {dish: record.amh for dish, record in records.by_dish.items()} == {"A": None, "B": None}
    places = ["row 2, AMH", "row 3, AMH", "row 4, cycle_id", "row 5, inseminated_at"]
    assert [problem.place for problem in records.problems] == places


def test_of_two_sheets_that_fit_the_mapping_must_name_one(read):
    book = workbook(
        old=[["cycle_id", "dish_id"], [1, "A"]], new=[["cycle_id", "dish_id"], [1, "B"]]
    )
    with pytest.raises(InputError, match="sheets 1 and 2"):
        read(book)
    assert list(read(book, 'sheets = "New"').by_dish) == ["B"]


def test_a_sheet_that_understates_its_size_is_read_whole(read):
    assert list(read(with_sheet(lambda xml: xml.replace(b"A1:B2", b"A1:A1"))).by_dish) == ["A"]


def rows_added(rows):
    return lambda: with_sheet(lambda xml: xml.replace(b"</sheetData>", rows() + b"</sheetData>"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "cycle_id,dish_id\n" + "1,A\n" * 10**6, "over 250,000 rows"),
        (lambda: "cycle_id,dish_id" + "\n" * 2 * 10**6, "over 1,100,000 lines"),
        (rows_added(lambda: b"<row><c><v>1</v></c></row>" * 10**6), "too many cells"),
        (rows_added(lambda: b" " * sheets.MAX_FILE_BYTES), "expands to over 64 MB"),
        (rows_added(lambda: b'<row r="999999999"><c><v>1</v></c></row>'), "far outside"),
        (lambda: with_sheet(lambda xml: b'<!DOCTYPE a [<!ENTITY a "b">]>' + xml), "damaged"),
        (lambda: with_sheet(lambda xml: xml)[:-100], "damaged"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(100), "old or password-protected"),
    ],
)
def test_a_file_without_end_or_a_damaged_one_is_refused(read, make, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read(make())


def test_a_gzip_file_is_read_only_up_to_the_limit(saved, monkeypatch):
    path = saved(gzip.compress(b"cycle_id,dish_id\n1,A" + b"\n" * 2**21), "records.csv.gz")
    monkeypatch.setattr(sheets, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(InputError, match="over 1 MB"):
        read_records(path, PARIS, b"key")


REGISTER = """\
Age,Live births,Embryos transferred,Transfer date,Grade,PGT
30,1,2,25/02/2017,4aa,Euploid
41,,1,01/03/2018,Jane Doe,
35,1,0,,,
"""


def test_a_register_gives_records_and_outcomes_that_match_by_row(saved, caplog):
    path = saved(REGISTER)
    records = read_records(path, PARIS, b"key").by_dish
    outcomes = list(read_outcomes(path, records).values())
    assert [
        (records[o.dish_id].age, o.births_per_embryo, o.embryos_transferred, o.year, o.grade, o.pgt)
        for o in outcomes
    ] == [(30, 0.5, 2, 2017, "4AA", "euploid")] * 2 + [(41, None, 1, 2018, None, None)]
    assert outcomes[0].transfer_id == outcomes[1].transfer_id != outcomes[2].transfer_id
    assert outcomes[2].transferred_on == date(2018, 3, 1)
    assert "births with no embryo transferred; left out (line 4)" in caplog.text
    with pytest.raises(InputError, match="this same file as --records"):
        read_outcomes(saved(REGISTER.replace("30", "31"), "other.csv"), records)


def test_births_are_shared_with_embryos_that_the_sheet_does_not_list(saved):
    path = saved("embryo_id,fate,births,embryos_transferred\nA-1,transfer,1,2")
    assert read_outcomes(path, {})["A-1"].births_per_embryo == 0.5


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ("A-1,1,2019-03-20,\nB-1,1,2022-05-20,", [1, 1]),
        ("A-1,1,2019-03-20,\nB-1,0,2022-05-20,", [1, 0]),
        ("A-1,1,2022-05-20,\nB-1,1,2022-05-20,", [0.5, 0.5]),
        ("A-1,1,2022-05-20,\nA-2,1,,", [0.5, 0.5]),
        ("A-1,1,,2\nB-1,1,,2", [0.5, 0.5]),
        ("A-1,0,,\nB-1,0,,", [0, 0]),
        ("A-1,1,,\nB-1,1,,", None),
        ("A-1,0,2019-03-20,\nA-2,0,2022-05-20,\nA-3,0,,", None),
    ],
)
def test_a_transfer_id_that_a_patient_has_twice_joins_only_what_went_together(saved, rows, labels):
    header = "embryo_id,births,transferred_on,embryos_transferred,fate,transfer_id"
    path = saved("\n".join([header, *(f"{row},transfer,1" for row in rows.split("\n"))]))
    records = {dish: Record(cycle_id=dish, patient_key="0" * 32) for dish in "AB"}
    if labels is None:
        with pytest.raises(InputError, match="needs transferred_on"):
            read_outcomes(path, records)
    else:
        assert [o.births_per_embryo for o in read_outcomes(path, records).values()] == labels


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("T,2024-01-20,1\nA-2,transfer,,2024-01-20,1", "line 3: needs transfer_id.*line 2"),
        ("T,2024-01-20,1\nA-2,transfer,,,", "line 3: needs transfer_id"),
        (",2024-01-20,1\nA-2,transfer,,,", "line 3: needs transferred_on"),
        (",,None", "births must be 0 to"),
        ("T,2024-01-20,1\nA-2,transfer,,,0\nA-3,transfer,,2024-05-20,", None),
    ],
)
def test_a_blank_that_could_change_a_transfers_label_is_refused(saved, rows, cause):
    path = saved(f"embryo_id,fate,transfer_id,transferred_on,births\nA-1,transfer,{rows}")
    if cause:
        with pytest.raises(InputError, match=cause):
            read_outcomes(path, {})
    else:
        assert [o.births_per_embryo for o in read_outcomes(path, {}).values()] == [1, 0, None]


def test_only_a_reason_that_plainly_says_so_makes_a_discard_nonviable(saved):
    plain = ["DEV_ARREST", "not fertilised", "Failed fertilization", "3-PN", "arrested; no biopsy"]
    other = ["no arrest", "non-arrested", "not yet arrested", "2.1PN", "PGT-A abnormal", "1PN?"]
    rows = [f"A-{well},discard,{reason}" for well, reason in enumerate(plain + other)]
    read = read_outcomes(saved("\n".join(["embryo_id,fate,discard_reason", *rows])), {})
    assert [o.nonviable for o in read.values()] == [True] * len(plain) + [False] * len(other)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2024-01-15 00:00:00", "only a date"),
        ("45306.0", "only a date"),
        ("15/01/2024 13:30-14:00", "span"),
        ("24-01-15 13:30", "year first or last"),
    ],
)
def test_an_insemination_time_that_would_be_hours_off_drops_its_row(read, text, cause):
    records = read(f"cycle_id,dish_id,inseminated_at\nc,{DISH},{text}")
    assert not records.by_dish and cause in records.problems[0].cause


def test_a_donors_age_is_not_that_of_a_patients_own_eggs(read):
    records = read("cycle_id,dish_id,egg_source,age,Donor age\na,A,own,42,25\nb,B,donor,42,25")
    assert [record.age for record in records.by_dish.values()] == [42, 25]


@pytest.mark.parametrize("label", ["Notes", "Embryo ID"])
def test_outcomes_may_name_embryos_by_slide_and_well(saved, label):
    rows = "A,1,AA1,transfer,1,1\nA,Well 02,AA2,transfer,1,1\nA,3,AA3,freeze,,"
    path = saved(f"Slide ID,Well,{label},Fate,Transfer ID,Births\n{rows}")
    labels = {name: o.births_per_embryo for name, o in read_outcomes(path, {}).items()}
    assert labels == {"A-1": 0.5, "A-2": 0.5, "A-3": None}


def test_a_transfer_date_that_reads_two_ways_is_settled_by_the_dish_or_refused(saved):
    table = "embryo_id,fate,transferred_on\n{}-1,transfer,01/02/2024"
    (outcome,) = read_outcomes(saved(table.format(DISH)), {}).values()
    assert outcome.transferred_on == date(2024, 2, 1)
    with pytest.raises(InputError, match=r"line 2.*day or the month first"):
        read_outcomes(saved(table.format("A")), {})


def test_an_annotation_sheet_gives_hours_and_drops_what_contradicts(saved):
    rows = [
        ["Slide ID", "Well", "Embryo ID", "Patient name", "TPNF", "t2 (h)", "t3", "t4", "Zona"],
        [DISH.lower(), 1, "AA1", "Doe", 23.1, timedelta(hours=26.5), 37, "NA", "14,5"],
        [DISH, 2, f"{DISH}-02", "Doe", 23, 26, 39, 38],
        [DISH, 3, f"{DISH}-4", "Doe", 23],
        [DISH, 5, None, "Doe", 23],
        [DISH, 5, None, "Doe", 24],
        [DISH, 6, None, "Doe", 0, 999],
    ]
    read = read_annotations(saved(workbook(sheet=rows)), features=["zona"])
    assert read.by_embryo == {
        f"{DISH}-1": {"tPNf": 23.1, "t2": 26.5, "t3": 37, "zona": 14.5},
        f"{DISH}-2": {"tPNf": 23, "t2": 26},
        f"{DISH}-6": {},
    }
    assert read.places[f"{DISH}-2"] == (DISH, 2)
    places = ["row 3, t3", "row 3, t4", "row 4", "row 5 and row 6", "row 7, TPNF", "row 7, t2 (h)"]
    assert [problem.place for problem in read.problems] == places


def test_phases_are_read_with_or_without_a_header_and_a_bad_line_is_named(saved):
    phases = [("tPNf", 89, 97), ("t9+", 98, 171)]
    assert read_phases(saved("tPNf,89,97\nt9+,98,171\n")) == phases
    assert read_phases(saved("phase;first_run;last_run\r\nTPNF;89;97\r\n\r\nt9+;98;171")) == phases
    with pytest.raises(InputError, match="line 2"):
        read_phases(saved("tPNf,89,97\nt2,171,98\n"))
    with pytest.raises(InputError, match="line 1"):
        read_phases(saved("tPNf,NaN,97\nt2,98,171\n"))


def test_the_description_names_columns_and_rows_and_quotes_no_cell(saved):
    rows = "".join(f"{n},D{n},Jane Doe,Doe {n},38\n" for n in range(5))
    text = "\n".join(describe_table(saved(f"Cycle ID,Slide ID,Name,AMH,age\n{rows}"), PARIS, None))
    assert "5 dishes in 5 cycles" in text and "dish_id from Slide ID" in text
    assert "Columns not read: Name" in text
    assert re.search(r"AMH: .*\(line 2; line 3; line 4; and 2 more\)", text)
    assert "Doe" not in text
    with pytest.raises(InputError, match="found no header of records"):
        describe_table(saved("Jane Doe,38\nJohn Doe,40"), PARIS, None)


def test_what_does_not_match_is_listed():
    late = datetime(2024, 3, 1, tzinfo=UTC)
    records = {"007": Record(), DISH: Record(inseminated_at=late)}
    assert unmatched(records, ["7", DISH]) == [
        "Records with no dish (1): 007",
        "Dishes with no record (1): 7",
        "Named almost alike, and not matched (1): dish 7 and record 007",
        f"Contradictions (1): {DISH} is named for a day far from its insemination",
    ]
    assert unmatched({"A": Record()}, ["A"]) == []


@pytest.mark.parametrize("mapping", [None, EXAMPLES / "kromp.toml"])
def test_kromps_table_is_read_as_it_is(real_data, mapping):
    (path,) = (real_data / "kromp").glob("*.csv")
    records = read_records(path, PARIS, b"key", mapping)
    dates = Counter(p.column for p in records.problems if "like a date" in p.cause)
    assert dates == ({"Endo": 144} if mapping else {"AMH": 501, "Endo": 144})
    assert sum(record.amh is not None for record in records.by_dish.values()) == (
        0 if mapping else 88
    )
    outcomes = read_outcomes(path, records.by_dish, mapping).values()
    assert Counter(outcome.births_per_embryo for outcome in outcomes) == {0: 520, 1: 234}


def test_hfeas_single_transfers_are_read_as_published(real_data):
    (path,) = (real_data / "hfea").iterdir()
    records = read_records(path, PARIS, b"key", EXAMPLES / "hfea.toml").by_dish
    outcomes = read_outcomes(path, records, EXAMPLES / "hfea.toml").values()
    assert Counter(outcome.year for outcome in outcomes) == {2017: 39_025, 2018: 42_314}
    assert sum(outcome.births_per_embryo for outcome in outcomes) == 27_192
    ages = {(record.egg_source, record.age) for record in records.values()}
    assert {age for source, age in ages if source == "own"} == {None, 26, 36, 38.5, 41, 43.5, 47.5}
    assert {age for source, age in ages if source == "donor"} == {None, 20, 23, 28, 33, 36}


def test_every_nantes_label_file_is_read_line_for_line(real_data):
    paths = sorted((real_data / "nantes" / "phases").iterdir())
    read = [[",".join(map(str, phase)) for phase in read_phases(path)] for path in paths]
    assert len(paths) > 500 and read == [path.read_text().split() for path in paths]
