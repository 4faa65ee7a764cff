"""Records from HL7 v2 and FHIR, and scores out as FHIR."""

import json
import re
from itertools import permutations
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from fhir.resources.R4B.bundle import Bundle

from embryostream.cli.output import Output
from embryostream.ingest.records import read_records
from embryostream.ingest.table_report import describe_table
from embryostream.schemas.errors import InputError
from embryostream.schemas.messages import Ranking, Standing
from embryostream.schemas.notices import NO_GAIN, UNEVALUATED
from embryostream.schemas.records import Marks

PARIS = ZoneInfo("Europe/Paris")
DISH = "D2024.01.15_S01234_I9999"
TABLE = f"""\
cycle_id,dish_id,patient_id,inseminated_at,egg_source
007,{DISH},P042,2024-01-15 13:30,own
"""
WHOLE_TABLE = TABLE.replace("source", "source,age,bmi,amh,fsh").replace("own", "own,38,24.5,2,<0.3")


@pytest.fixture
def read(tmp_path_factory):
    def read(*texts, mapping=None):
        folder = tmp_path_factory.mktemp("records")
        for number, text in enumerate(texts):
            (folder / f"DOE_{number}.txt").write_bytes(text.encode())
        if mapping:
            (folder / "lab.toml").write_text(mapping)
        read.path = folder if len(texts) > 1 else folder / "DOE_0.txt"
        return read_records(read.path, PARIS, b"key", mapping and folder / "lab.toml")

    return read


def oru(*results, sent="20240115150000", observed="20240110", order="A1", visit="", who="P042"):
    return "\r".join(
        [
            f"MSH|^~\\&|LAB||IVF||{sent}||ORU^R01|1|P|2.5",
            f"PID|1||123^^^X^SS~{who}^^^X^MR||Doe^Jane||19850101|F",
            "PV1|1|O" + "|" * 17 + visit,
            f"OBR|1||{order}|panel|||{observed}",
            *results,
        ]
    )


def obx(code, value, unit="", status="F", kind="NM"):
    return f"OBX|1|{kind}|{code}||{value}|{unit}|||||{status}"


def amh(value, status="F", **details):
    return oru(obx("38476-8^AMH^LN", value, "ng/mL", status), **details)


def observation(code, status="final", **fields):
    return {
        "resourceType": "Observation",
        "id": code.replace("_", "-"),
        "status": status,
        "code": {"coding": [{"system": "http://loinc.org", "code": code}]},
        "subject": {"reference": "Patient/1"},
        "effectiveDateTime": "2024-01-10",
    } | fields


PATIENT = {
    "resourceType": "Patient",
    "id": "1",
    "identifier": [{"value": "P042"}],
    "name": [{"family": "Doe"}],
    "birthDate": "1985-01-01",
}


def bundle(*resources, sent="2024-01-15T15:00:00Z"):
    entries = [{"resource": resource} for resource in resources]
    whole = {"resourceType": "Bundle", "type": "collection", "timestamp": sent, "entry": entries}
    return json.dumps(whole, indent=1)


WHOLE_ORU = oru(
    obx("dish_id", DISH, kind="ST"),
    obx("inseminated_at", "202401151330", kind="TS"),
    obx("egg_source", "own^Own eggs", kind="CWE"),
    obx("30525-0^Age^LN", 38, "a"),
    obx("39156-5^BMI^LN", 24.5, "kg/m2"),
    obx("L7^AMH^L^48377-6^AMH^LN", 14.28, "pmol/L"),
    obx("15067-2^FSH^LN", "<^0.3", "m[IU]/mL", kind="SN"),
    obx("note", "Jane \\Z Doe\\ rang", kind="TX"),
    visit="007",
)
IN_CYCLE = {"encounter": {"reference": "Encounter/9"}}
WHOLE_BUNDLE = bundle(
    PATIENT,
    {"resourceType": "Encounter", "id": "9", "identifier": [{"value": "007"}]},
    observation("dish_id", valueString=DISH, **IN_CYCLE),
    observation("inseminated_at", valueDateTime="2024-01-15T13:30:00+01:00", **IN_CYCLE),
    observation("egg_source", valueCodeableConcept={"coding": [{"code": "own"}]}, **IN_CYCLE),
    observation("30525-0", valueQuantity={"value": 38, "code": "a"}),
    observation("39156-5", valueQuantity={"value": 24.5, "code": "kg/m2"}),
    observation("48377-6", valueQuantity={"value": 14.28}),
    observation("15067-2", valueQuantity={"comparator": "<", "value": 0.3, "code": "[IU]/L"}),
    observation("note", valueString="Jane Doe rang"),
)


@pytest.mark.parametrize(
    "text",
    [
        WHOLE_ORU,
        WHOLE_ORU.replace("\r", "\r\n"),
        f"\x0b{WHOLE_ORU}\r\x1c\r" * 2,
        f"FHS|^~\\&\nBHS|^~\\&\n{WHOLE_ORU}\nBTS|1\nFTS|1\n",
        WHOLE_BUNDLE,
        "\ufeff" + WHOLE_BUNDLE,
    ],
    ids=["hl7", "crlf", "framed twice", "batch", "fhir", "bom"],
)
def test_messages_give_the_record_that_a_table_gives_and_no_name(read, caplog, text):
    expected = read(WHOLE_TABLE)
    assert expected.by_dish[DISH].extra == (("fsh", 0.15),)
    assert read(text) == expected
    assert not re.search("Doe|1985|P042", caplog.text + str(describe_table(read.path, PARIS, None)))


def test_a_correction_wins_in_any_order_even_over_the_original_sent_again(read):
    versions = [
        amh(9, "P", sent="20240111"),
        amh(1, sent="20240112"),
        amh(2, "C", sent="20240113"),
        amh(1, sent="20240114"),
    ]
    assert {read(TABLE, *order).by_dish[DISH].amh for order in permutations(versions)} == {2}


@pytest.mark.parametrize("status", ["D", "W"])
def test_a_withdrawn_result_gives_way_to_the_one_before(read, status):
    earlier = amh(3, observed="20231201", order="A0")
    assert read(TABLE, earlier, amh(1)).by_dish[DISH].amh == 1
    assert read(TABLE, earlier, amh(1), amh("", status, sent="20240116")).by_dish[DISH].amh == 3


def test_fhir_corrections_follow_their_observation_across_files(read):
    def version(value, status, day):
        result = observation("38476-8", status, valueQuantity={"value": value})
        return bundle(result, sent=f"2024-01-{day}T00:00:00Z")

    files = [TABLE, version(2, "corrected", 13), bundle(PATIENT), version(1, "final", 12)]
    assert read(*files).by_dish[DISH].amh == 2
    assert read(*files, version(2, "entered-in-error", 14)).by_dish[DISH].amh is None


@pytest.mark.parametrize(
    ("table", "message", "cause"),
    [
        (TABLE, amh(1, observed="20240201"), "fits no dish"),
        (TABLE, amh(1, observed="20240201", visit="007"), "fits no dish"),
        (TABLE, amh(1, observed="20210101"), "fits no dish"),
        (TABLE, amh(1, who="P42"), "fits no dish"),
        (TABLE.replace("own", "donor"), amh(1), "fits no dish"),
        (TABLE, amh(1, who="P043", visit="007"), "another patient"),
        (TABLE, amh(1) + "\r" + amh(2, order="A2"), "contradict each other"),
        (WHOLE_TABLE, amh(1, visit="007"), "contradict each other"),
        (TABLE, oru(obx("38476-8", 1, "mg/dL")), "not a number in ng/mL"),
        (TABLE, amh("1~2"), "not a number"),
    ],
)
def test_a_result_that_may_not_be_this_cycles_is_listed_and_left_out(read, table, message, cause):
    records = read(table, message)
    (problem,) = records.problems
    assert records.by_dish[DISH].amh is None
    assert cause in problem.cause and problem.place.startswith("file 2, message 1, OBX 1")


def test_a_recipients_age_is_not_the_donors_and_the_donors_amh_is_used(read):
    table = TABLE.replace("source", "source,egg_provider_id").replace("own", "donor,E1")
    record = read(table, oru(obx("30525-0", 33, "a")), amh(4, who="E1")).by_dish[DISH]
    assert (record.age, record.amh) == (None, 4)


def test_two_insemination_times_drop_the_dish_until_one_is_a_correction(read):
    def other_time(status):
        time = obx("inseminated_at", "202401151400", status=status, kind="TS")
        return oru(time, order="A2", visit="007", sent="20240116")

    records = read(WHOLE_ORU, other_time("F"))
    assert records.by_dish == {} and records.problems[0].drops_row
    assert read(WHOLE_ORU, other_time("C")).by_dish[DISH].inseminated_at.hour == 13


def test_each_dish_of_a_cycle_keeps_its_own_first_frame(read):
    def dish(name, first):
        results = obx("dish_id", name, kind="ST"), obx("first_frame_at", first, kind="TS")
        return oru(*results, order=name, visit="007")

    by_dish = read(dish("A", "202401151400+0000"), dish("B", "202401180900+0000")).by_dish
    assert {name: record.first_frame_at.day for name, record in by_dish.items()} == {
        "A": 15,
        "B": 18,
    }


def test_the_mapping_names_local_codes(read):
    records = read(TABLE, oru(obx("AMH-S", 7.14, "pmol/l")), mapping='[codes]\nAMH-S = "amh"')
    assert records.by_dish[DISH].amh == 1


@pytest.mark.parametrize(
    "text",
    [
        amh(1.26).partition("26|ng")[0],
        amh(1, observed="Jane Doe"),
        WHOLE_BUNDLE[:-40],
        '{"name": "Doe"}',
        WHOLE_BUNDLE.replace("Observation", "OBSERVATION"),
        bundle(observation("38476-8", valueQuantity={"value": "Doe"})),
    ],
    ids=["cut hl7", "bad time", "cut json", "other json", "bad type", "bad value"],
)
def test_a_damaged_message_is_named_by_number_and_never_quoted(read, text):
    records = read(TABLE, text)
    (problem,) = records.problems
    assert problem.drops_row and problem.place.startswith("file 2")
    assert records.by_dish[DISH].amh is None and "doe" not in repr(problem).lower()


def ranking(basis, cycle_id="007"):
    def standing(well, **fields):
        place = {"embryo_id": f"A-{well}", "dish_id": "A", "well": well, "run": 9, "hours": 110}
        score = {"status": "ok", "reason": None, "viability": 0.412, "low": 0.3, "high": 0.5}
        return Standing(**place | score | fields)

    embryos = (
        standing(1, rank=1, tier=1),
        standing(2, status="empty", reason="no embryo", viability=None),
        standing(3, stale=True),
        standing(4, marks=Marks(pgt="aneuploid")),
    )
    when = {"hours": 110, "hours_assumed": False, "too_early": False, "revision": (1,)}
    return Ranking(cycle_id=cycle_id, embryos=embryos, dishes=(), model="abc", basis=basis, **when)


def test_clinical_scores_go_out_as_one_bundle_with_a_number_only_where_it_has_grounds(capsys):
    output = Output("fhir", {}.get)
    output.ranking(ranking("clinical"))
    output.ranking(ranking("clinical", "008"))
    output.close_table()
    text = capsys.readouterr().out
    assert len({entry.fullUrl for entry in Bundle.model_validate_json(text).entry}) == 8
    scored, *others = (entry["resource"] for entry in json.loads(text)["entry"][:4])
    assert scored["prediction"][0]["probabilityDecimal"] == 41.2
    assert scored["encounter"]["identifier"]["value"] == "007"
    assert scored["note"][0]["text"] == f"For research use only. {UNEVALUATED}"
    assert not any("prediction" in other for other in others)


@pytest.mark.parametrize("form", ["table", "fhir"])
@pytest.mark.parametrize("gain", [True, False])
def test_a_model_that_showed_no_gain_says_so_beside_its_scores(capsys, form, gain):
    Output(form, {"abc": SimpleNamespace(gain=gain)}.get).publish([ranking("clinical")])
    text = capsys.readouterr().out
    assert (NO_GAIN in text, UNEVALUATED in text) == (not gain, False)


def test_demonstration_scores_never_go_out_as_fhir(capsys):
    with pytest.raises(InputError, match="demonstration scores"):
        Output("fhir", {}.get).publish([ranking("simulation")])
    assert capsys.readouterr().out == ""
