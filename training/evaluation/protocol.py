"""The two papers' ways of counting, which give figures that must not be taken for each other."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from embryostream.schemas.records import Frozen
from embryostream.training.evaluation.bootstrap import Bootstrap, Estimate
from embryostream.training.evaluation.cases import Case, grouped, transferred
from embryostream.training.evaluation.measures import Sample, auc, f1

EMBRYO_THRESHOLD = 0.15
TREATMENT_THRESHOLD = 0.5


class Level(Frozen):
    count: int
    successes: int
    threshold: float
    auc: Estimate | None
    f1: Estimate | None


class FirstPaper(Frozen):
    """Every embryo of a transfer that gave a birth is a success."""

    embryo: Level
    treatment: Level
    """A transfer's score is the sum of its embryos'."""


def first_paper(bootstrap: Bootstrap, cases: Sequence[Case]) -> FirstPaper:
    known = transferred(cases)
    embryos = Sample.of(known, births=lambda case: bool(case.births))
    # A sum that lacks an embryo would be too low.
    whole = [
        g for g in grouped(known, _transfer) if len(g) >= (g[0].outcome.embryos_transferred or 0)
    ]
    firsts = Sample.of([group[0] for group in whole], births=lambda case: bool(case.births))
    sums = np.array([sum(case.score for case in group) for group in whole]).round(4)
    return FirstPaper(
        embryo=_level(bootstrap, embryos, EMBRYO_THRESHOLD),
        treatment=_level(bootstrap, firsts._replace(scores=sums), TREATMENT_THRESHOLD),
    )


def with_discards(
    cases: Sequence[Case], score: Callable[[Case], float] = lambda case: case.score
) -> Sample:
    """Count as failures the embryos that the second paper does: abnormal or aneuploid discards."""
    return Sample.of(cases, score, lambda case: 0 if _written_off(case) else case.births)


def _written_off(case: Case) -> bool:
    outcome = case.outcome
    return outcome.nonviable or (outcome.fate == "discard" and outcome.pgt == "aneuploid")


def _transfer(case: Case) -> Hashable:
    outcome = case.outcome
    name = outcome.transfer_id or outcome.transferred_on
    if name is None and (outcome.embryos_transferred or 1) == 1:
        return outcome.embryo_id
    return case.record.patient_key or case.cycle_id, name, outcome.transferred_on


def _level(bootstrap: Bootstrap, sample: Sample, threshold: float) -> Level:
    return Level(
        count=len(sample.scores),
        successes=int(sample.births.sum()),
        threshold=threshold,
        auc=auc(bootstrap, sample),
        f1=f1(bootstrap, sample, threshold),
    )
