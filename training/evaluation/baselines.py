"""What a lab can do without a model. Each gets the better of its usual order and a fitted one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import SplineTransformer, scale

from embryostream.training.evaluation.cases import Case, Codes, Numbers, column
from embryostream.training.evaluation.measures import Sample, point_auc

FOLDS = 5
MOST_UNREAD = 0.1
"""With more of the grades on an unknown scale, their usual order is no fair rival."""
_NUMBER = re.compile(r"\d+(\.\d+)?")
_GARDNER = re.compile(r"([1-6]) ?([A-D]) ?([A-D])")
_LETTERS = {"A": 3.0, "B": 2.0, "C": 1.0, "D": 0.0}
_WORDS = {"EXCELLENT": 8.0, "GOOD": 7.0, "FAIR": 5.0, "POOR": 3.0}


class Orders(NamedTuple):
    at_best: Numbers
    """May be fitted to the judged outcomes, which flatters it. A model must beat this one."""
    at_least: Numbers
    """Knows no patient's own outcome. A model is worse only if it loses to this one too."""


def by_age(cases: Sequence[Case]) -> Orders:
    """Score transferred embryos of known age: younger first, unless a curve does better."""
    ages = column(cases, lambda case: case.record.age)
    if len(np.unique(ages)) < 2:
        return Orders(-ages, -ages)
    return _better(cases, -ages, SplineTransformer(n_knots=4).fit_transform(ages[:, None]))


def by_grade(cases: Sequence[Case]) -> Orders:
    """Score graded, transferred embryos. A lab's own scale is learned from its results."""
    grades = [case.outcome.grade or "" for case in cases]
    usual = np.array([_usual_worth(grade) for grade in grades])
    unread = np.isnan(usual)
    usual[unread] = 0 if unread.all() else np.nanmedian(usual)
    parts = [{"whole": g, **{str(at): sign for at, sign in enumerate(g)}} for g in grades]
    terms = DictVectorizer(sparse=False).fit_transform(parts)
    return _better(cases, usual, terms, terms_only=unread.mean() > MOST_UNREAD)


def _usual_worth(grade: str) -> float:
    if gardner := _GARDNER.fullmatch(grade):
        expansion, inner, outer = gardner.groups()
        # An early blastocyst ranks below a full one; beyond that the two letters count most.
        grown = min(int(expansion), 5) / 2 - 2 * (int(expansion) < 3)
        return grown + 0.9 * _LETTERS[inner] + 1.1 * _LETTERS[outer]
    if _NUMBER.fullmatch(grade):
        return -float(grade)
    return _WORDS.get(grade, 2 * _LETTERS.get(grade, np.nan) + 2)


def _better(
    cases: Sequence[Case], usual: Numbers, terms: Numbers, terms_only: bool = False
) -> Orders:
    """Fit the usual order, and the freer terms, and keep that which foretells other patients best.

    Scores from the folds break its ties the wrong way, so a model that merely repeats it would
    beat them. Fitted on all, it learns births by heart, so that the same model would lose.
    """
    sample = Sample.of(cases)
    if sample.rarer() < 2 * FOLDS:
        return Orders(usual, usual)
    folds = list(GroupKFold(FOLDS).split(terms, groups=sample.patients))
    tried = [terms] if terms_only else [scale(usual)[:, None], terms]
    fits = [_Logistic(each, sample.births) for each in tried]
    best, held_out = min(
        ((fit, fit.held_out(folds)) for fit in fits),
        key=lambda pair: (np.logaddexp(0, pair[1]) - sample.births * pair[1]).sum(),
    )

    def or_usual(fitted: Numbers) -> Numbers:
        return max(usual, fitted.round(6), key=lambda by: point_auc(sample._replace(scores=by)))

    return Orders(or_usual(best.logits(np.arange(len(cases)))), or_usual(held_out))


class _Logistic:
    """Rows that read alike are fitted once, weighted by their births and by their failures."""

    def __init__(self, terms: Numbers, births: Numbers) -> None:
        self._rows, self._row_of = np.unique(terms, axis=0, return_inverse=True)
        self._births = births

    def logits(self, train: Codes) -> Numbers:
        rows, parts = self._rows, (self._births[train], 1 - self._births[train])
        weights = np.concatenate([np.bincount(self._row_of[train], p, len(rows)) for p in parts])
        model = LogisticRegression(max_iter=500)
        model.fit(np.vstack([rows, rows]), np.repeat([1, 0], len(rows)), weights)
        logits: Numbers = model.decision_function(rows)[self._row_of]
        return logits

    def held_out(self, folds: Sequence[tuple[Codes, Codes]]) -> Numbers:
        logits = np.zeros(len(self._births))
        for train, test in folds:
            logits[test] = self.logits(train)[test]
        return logits
