"""Whether the model orders transferred embryos better than a rival does, on the same embryos."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from embryostream.schemas.records import Frozen
from embryostream.training.evaluation.baselines import Orders, by_age, by_grade
from embryostream.training.evaluation.bootstrap import Bootstrap, Estimate, estimate
from embryostream.training.evaluation.cases import Case, column, transferred
from embryostream.training.evaluation.measures import Sample, auc_series

FEWEST_FOR_A_VERDICT = 20
"""Patients with a birth, and as many with a failure. Below that a bootstrap is too sure."""

Rival = Literal["age", "grade", "published"]
Finding = Literal[
    "better", "worse", "unclear", "too few", "no skill", "day of transfer", "flattered"
]
"""The last three are leads that do not count: over a rival that does worse than a coin, one that
is lost among embryos chosen on the same day, and a rival's that comes from being fitted."""


class Comparison(Frozen):
    embryos: int
    rarer_patients: int
    """Those with a birth, or those with a failure if they are fewer."""
    finding: Finding
    model: Estimate | None
    rival: Estimate | None
    difference: Estimate | None
    same_day_difference: Estimate | None
    """Over pairs whose last scores fell on one day of culture; None if all did."""


def comparisons(bootstrap: Bootstrap, cases: Sequence[Case]) -> dict[Rival, Comparison]:
    """Compare with each rival where it has something to say, so that gaps never handicap it."""
    known = transferred(cases)
    rivals: dict[Rival, tuple[list[Case], Callable[[Sequence[Case]], Orders]]] = {
        "age": ([case for case in known if case.record.age is not None], by_age),
        "grade": ([case for case in known if case.outcome.grade], by_grade),
        "published": ([case for case in known if case.published is not None], _as_published),
    }
    return {
        name: compare(bootstrap, shared, score(shared))
        for name, (shared, score) in rivals.items()
        if shared
    }


def compare(bootstrap: Bootstrap, cases: Sequence[Case], orders: Orders) -> Comparison:
    ours = Sample.of(cases)
    theirs, rarer = ours._replace(scores=orders.at_best), ours.rarer()
    model, rival = auc_series(bootstrap, ours), auc_series(bootstrap, theirs)
    skill, difference = estimate(model, rarer), estimate(model - rival, rarer)

    # A last score knows its hour, and staff keep their best embryos in culture longest.
    days = np.round(column(cases, lambda case: case.last_hour or 0) / 24).astype(np.int64)
    mixed, same_day, same_day_skill = len(np.unique(days)) > 1, None, None
    if mixed:
        within = auc_series(bootstrap, ours, days)
        # A day with only births, or only failures, has no pairs.
        paired = min(rarer, sum(ours.at(days == day).rarer() for day in np.unique(days)))
        same_day = estimate(within - auc_series(bootstrap, theirs, days), paired)
        if paired >= FEWEST_FOR_A_VERDICT:
            same_day_skill = estimate(within, paired)

    finding: Finding = "better"
    if rarer < FEWEST_FOR_A_VERDICT or skill is None or difference is None:
        finding = "too few"
    elif difference.below(0):
        fair = auc_series(bootstrap, ours._replace(scores=orders.at_least))
        lead = estimate(model - fair, rarer)
        finding = "worse" if lead and lead.below(0) else "flattered"
    elif not difference.above(0):
        finding = "unclear"
    elif not skill.above(0.5):
        finding = "no skill"
    elif mixed and not (
        same_day and same_day.above(0) and same_day_skill and same_day_skill.above(0.5)
    ):
        finding = "day of transfer"
    return Comparison(
        embryos=len(cases),
        rarer_patients=rarer,
        finding=finding,
        model=skill,
        rival=estimate(rival, rarer),
        difference=difference,
        same_day_difference=same_day,
    )


def _as_published(cases: Sequence[Case]) -> Orders:
    scores = column(cases, lambda case: case.published)
    return Orders(scores, scores)
