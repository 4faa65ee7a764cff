"""The statistics of a report, on scores whose worth is known."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import friedmanchisquare
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, f1_score, roc_auc_score

from embryostream.training.evaluation.bootstrap import Bootstrap
from embryostream.training.evaluation.comparisons import comparisons
from embryostream.training.evaluation.measures import Sample, auc, calibration
from embryostream.training.evaluation.page import render
from embryostream.training.evaluation.protocol import first_paper
from embryostream.training.evaluation.report import bootstrap_for
from embryostream.training.evaluation.siblings import agreement, kendalls_w
from support.cases import case, clinic, report_of


def singles(ages, scores, births, **rest):
    rows = enumerate(zip(ages, scores, births, strict=True))
    return [case(n, score, born, age=age, **rest) for n, (age, score, born) in rows]


def against(rival, cases):
    return comparisons(bootstrap_for(cases), cases)[rival]


def test_the_figures_agree_with_scikit_learns_ties_included():
    ages, chances, births = clinic(700)
    scores = np.round(chances, 2)
    report = report_of(singles(ages, scores, births))
    assert report.auc == pytest.approx(roc_auc_score(births, scores))
    assert report.first_paper.embryo.f1.value == pytest.approx(f1_score(births, scores >= 0.15))
    assert report.first_paper.treatment.f1.value == pytest.approx(f1_score(births, scores >= 0.5))
    found = report.transferred.calibration
    rates, means = calibration_curve(births, scores, n_bins=10, strategy="quantile")
    assert [each.birth_rate.value for each in found.bins] == pytest.approx(rates)
    counts = [each.embryos for each in found.bins]
    assert report.calibration_error == pytest.approx(np.average(abs(rates - means), weights=counts))
    assert found.brier == pytest.approx(brier_score_loss(births, scores))


def test_double_transfers_are_shared_out_but_count_whole_in_the_first_papers_protocol():
    rng = np.random.default_rng(0)
    scores, shares = rng.uniform(0, 0.5, (60, 2)).round(4), rng.choice([0, 0.5, 1], 60)
    cases = [
        case(n, scores[n, well], shares[n], well=well, transfer_id="1", embryos_transferred=2)
        for n in range(60)
        for well in (0, 1)
    ]
    report, flat, share = report_of(cases), scores.ravel(), shares.repeat(2)
    weights = np.r_[share, 1 - share]
    expected = roc_auc_score([1] * 120 + [0] * 120, np.tile(flat, 2), sample_weight=weights)
    assert report.auc == pytest.approx(expected)
    assert report.certain_only.embryos == (share != 0.5).sum()
    embryo, treatment = report.first_paper.embryo, report.first_paper.treatment
    assert embryo.auc.value == pytest.approx(roc_auc_score(share > 0, flat))
    assert treatment.auc.value == pytest.approx(roc_auc_score(shares > 0, scores.sum(1).round(4)))
    assert treatment.f1.value == pytest.approx(f1_score(shares > 0, scores.sum(1).round(4) >= 0.5))
    assert first_paper(bootstrap_for(cases), cases[1:]).treatment.count == 59


def test_with_shuffled_outcomes_the_interval_covers_a_half_19_times_in_20():
    _, chances, births = map(np.array, clinic(200))
    bootstrap, rng = Bootstrap(200, draws=400), np.random.default_rng(1)
    samples = (Sample(np.arange(200), chances, 1.0 * rng.permutation(births)) for _ in range(200))
    found = [auc(bootstrap, sample) for sample in samples]
    assert np.mean([each.low < 0.5 < each.high for each in found]) == pytest.approx(0.95, abs=0.035)


def test_more_embryos_of_the_same_patients_do_not_narrow_an_interval():
    _, chances, births = clinic(100)
    once = Sample(np.arange(100), np.array(chances), np.array(births, float))
    often = Sample(*(column.repeat(5) for column in once))
    bootstrap = Bootstrap(100)
    assert dict(auc(bootstrap, often)) == pytest.approx(dict(auc(bootstrap, once)))


def test_chance_gives_the_calibration_error_that_true_chances_show():
    bootstrap, found = Bootstrap(150, draws=0), []
    for seed in range(100):
        _, chances, births = clinic(150, seed)
        sample = Sample(np.arange(150), np.array(chances), np.array(births, float))
        found.append(calibration(bootstrap, sample))
    errors, expected = np.mean([(each.error, each.by_chance) for each in found], axis=0)
    assert errors == pytest.approx(expected, rel=0.08)
    assert 1 <= sum(each.error > each.by_chance_at_most for each in found) <= 11


def test_true_chances_beat_age_and_a_reversed_model_does_worse():
    ages, chances, births = clinic(600)
    report = report_of(singles(ages, chances, births))
    assert (report.gain, report.verdict[0].answer) == (True, "It beats age alone.")
    assert against("age", singles(ages, 1 - np.array(chances), births)).finding == "worse"


def test_the_verdict_warns_of_scores_that_are_no_chances_for_all_or_at_one_age():
    ages, chances, births = map(np.array, clinic(2000))

    def verdict(scores):
        return " ".join(report_of(singles(ages.tolist(), scores, births)).card().verdict)

    assert not re.search("mislead|Do not read", verdict(chances))
    assert "Do not read its scores as chances." in verdict(chances / 2)
    assert "mislead at some ages. 43 and over" in verdict(np.where(ages > 42, 0.45, chances))


def test_too_few_patients_give_no_gain_however_perfect_the_scores():
    births = [1] * 19 + [0] * 100
    report = report_of(singles([30, 40] * 59 + [35], np.array(births) / 2, births))
    assert (report.auc, report.gain) == (1, False)
    assert report.verdict[0].answer == "Cannot tell whether it beats age alone."


def test_a_model_that_knows_only_age_does_not_beat_it_by_its_curve_or_by_missing_ages():
    rng = np.random.default_rng(0)
    ages = rng.integers(20, 46, 3000)
    chances = 0.5 - 0.0025 * (ages - 33) ** 2
    births = rng.random(3000) < chances
    assert roc_auc_score(births, chances) > roc_auc_score(births, -ages) + 0.05
    known = [age if n % 2 else None for n, age in enumerate(ages.tolist())]
    found = against("age", singles(known, chances, births))
    assert (found.finding, found.embryos) == ("unclear", 1500)


def test_without_ages_there_is_no_gain():
    _, chances, births = clinic(400)
    report = report_of(singles([None] * 400, chances, births))
    assert not report.gain
    assert "no egg provider's age" in report.verdict[0].grounds


def test_a_lead_that_only_tells_the_day_of_transfer_is_no_gain():
    rng = np.random.default_rng(0)
    late = rng.random(600) < 0.5
    births, scores = rng.random(600) < 0.1 + 0.4 * late, 0.1 + 0.4 * late + rng.random(600) / 50
    cases = [
        case(n, scores[n], births[n], age=25 + n % 20, last_hour=118 if late[n] else 68)
        for n in range(600)
    ]
    found = against("age", cases)
    assert found.difference.above(0)
    assert found.finding == "day of transfer"


@pytest.mark.parametrize("grades", [("3CC", "3BB", "5AA"), ("1", "2", "3"), ("G9", "X", "Q+")])
def test_a_model_that_repeats_the_grade_does_not_beat_it_on_any_scale(grades):
    rng = np.random.default_rng(0)
    levels = rng.integers(3, size=600)
    chances = 0.1 + 0.25 * levels
    rows = enumerate(zip(chances, rng.random(600) < chances, levels, strict=True))
    found = against("grade", [case(n, c, born, grade=grades[at]) for n, (c, born, at) in rows])
    assert found.rival.above(0.6)
    assert found.finding == "unclear"


@pytest.mark.parametrize("layout", ["{}.{}", "{}-{}"])
def test_a_model_that_repeats_a_fine_grade_neither_beats_it_nor_loses_to_it(layout):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        levels = rng.integers(10, 100, 150)
        chances = (0.05 + levels / 170).round(4)
        rows = enumerate(zip(chances, rng.random(150) < chances, levels, strict=True))
        cases = [case(n, c, born, grade=layout.format(*str(at))) for n, (c, born, at) in rows]
        assert against("grade", cases).finding in {"unclear", "flattered"}


def test_a_lead_within_days_that_rests_on_one_patient_is_no_gain():
    cases = [case(n, 0.5 + n / 1000, 1, age=25 + n % 15, last_hour=118) for n in range(40)]
    cases += [case(n, 0.1, 0, age=25 + n % 20, last_hour=68) for n in range(40, 99)]
    cases.append(case(99, 0.49, 0, age=26, last_hour=118))
    assert against("age", cases).finding == "day of transfer"


def test_discards_raise_only_the_figure_that_names_them():
    ages, chances, births = clinic(300)
    kept = singles(ages, chances, births, last_hour=120)
    others = [case(n, 0.001, well=2, last_hour=120, nonviable=True) for n in range(300)]
    others += [case(n, 0.9, well=3, last_hour=120, fate="freeze") for n in range(300)]
    report = report_of(kept + others)
    assert report.auc == pytest.approx(roc_auc_score(births, chances))
    assert report.with_discards.embryos == 600
    assert report.with_discards.auc.value > report.auc + 0.1
    assert "It puts arrested embryos last." in [line.answer for line in report.verdict]
    assert [group.embryos for group in report.by_instrument.values()] == [150, 150]
    assert report.by_age["38 to 39"].embryos == sum(age in (38, 39) for age in ages)


def test_siblings_are_compared_at_an_hour_that_both_reached():
    cases = []
    for n in range(30):
        cases.append(case(n, 0.2, 1, last_hour=68))
        cases.append(case(n, 0.6, 0, well=2, last_hour=120, early=0.1))
        cases.append(case(n, 0.7, well=3, last_hour=120, early=0.0, nonviable=True))
    report = report_of(cases)
    assert (report.auc, report.siblings.in_order.value, report.siblings.pairs) == (0, 1, 30)
    assert (report.arrested_last.in_order.value, report.arrested_last.pairs) == (0, 30)
    assert "It does not reliably put arrested embryos last." in [s.answer for s in report.verdict]


def test_agreement_is_kendalls_w_within_each_cycle():
    scores = np.random.default_rng(0).random((6, 4)).round(1)
    assert kendalls_w(scores) == pytest.approx(friedmanchisquare(*scores).statistic / (4 * 5))
    members = [[0.3, 0.3, 0.1], [0.2, 0.2, 0.2]], [[0.5, 0.5, 0.5], [0.4, 0.4, 0.4]]
    cases = [
        replace(case(n, 0.3, 0, well=well), members=np.array(members[n][well]))
        for n in (0, 1)
        for well in (0, 1)
    ]
    found = agreement(bootstrap_for(cases), cases)
    assert (found.within_cycles.value, found.same_leader.value) == pytest.approx((5 / 9, 0.5))


def test_simulated_embryos_prove_no_clinical_model():
    report = report_of(singles(*clinic(600)), simulated_cases=True)
    assert (report.gain, report.verdict[0].answer) == (False, "This is a simulation.")


@pytest.mark.parametrize("births", [[0], [1, 1], [0, 1, 0]])
def test_the_smallest_cohorts_give_a_page_that_needs_nothing_else_and_keeps_text_as_text(births):
    cases = [case(n, 0.2 + n / 10, born, age=30, last_hour=50) for n, born in enumerate(births)]
    report = report_of(cases, {"0": 2}, trained_on={"note": "<script>alert(1)</script>"})
    page = render(report, Sample.of(cases))
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<link|https?:|\bnan\b|\bNone<", page)
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    assert json.loads(report.model_dump_json())["gain"] is False
