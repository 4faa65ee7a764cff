"""The order of a cycle's embryos at any hour. It depends on inputs alone, never on a timer."""

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.culture_time import Hours
from embryostream.inference.tracks import Indices
from embryostream.stream_processors.scores import Scores

HOLD_HOURS = 2.0
"""How long an embryo keeps its last good score, and how far a dish may lag its cycle."""
EARLIEST_RANKING_HOURS = 48.0
SMALLEST_DIFFERENCE = 0.01
"""Two back ends may disagree by this much, so less is never a difference."""
ERROR_PER_SPREAD = 1 / 3
"""Members err alike on siblings: this is the standard error of a difference, in the starter."""

Values = NDArray[np.float64]
"""Viability, low and high along the last axis."""


def held_scores(scores: Scores, hours: Hours) -> Values:
    """Give the score that each track is ranked by at each hour; NaN where it has none."""
    timeline = scores.timeline
    latest = np.zeros((len(timeline.tracks), len(hours)), np.int64)
    held = np.zeros(latest.shape, bool)
    for index, track in enumerate(timeline.tracks):
        if not track.unidentified:
            latest[index] = scores.latest(index, hours)
            age = np.minimum(hours, scores.biopsied_at[index]) - timeline.hours[latest[index]]
            in_culture = hours <= timeline.marks.unranked_from(track.embryo_id)
            held[index] = (latest[index] >= 0) & (age.round(6) <= HOLD_HOURS) & in_culture
    values = np.full((*held.shape, 3), np.nan)
    values[held] = scores.values(latest[held])
    return values


def ranks_of(values: Values) -> Indices:
    """Rank along the first axis; 0 where there is no score."""
    order = np.argsort(-values[..., 0], axis=0, kind="stable")
    return np.where(np.isnan(values[..., 0]), 0, np.argsort(order, axis=0) + 1)


def ranks_at(scores: Scores, hours: Hours) -> Indices:
    return ranks_of(held_scores(scores, hours))


def clearly_above(one: Values, other: Values) -> NDArray[np.bool_]:
    """Tell whether a score exceeds another by more than the uncertainty of their difference."""
    spread = (one[..., 2] - one[..., 1] + other[..., 2] - other[..., 1]) / 2
    uncertainty = spread * ERROR_PER_SPREAD
    above: NDArray[np.bool_] = one[..., 0] - other[..., 0] > np.fmax(
        uncertainty, SMALLEST_DIFFERENCE
    )
    return above


def settled_hours(scores: Scores) -> Hours:
    """Give each dish's hour at its newest run that is complete or followed by another."""
    timeline = scores.timeline
    reached = np.full(len(timeline.dishes), np.nan)
    np.fmax.at(reached, timeline.dish[timeline.settled], timeline.round_hours[timeline.settled])
    return reached


def known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
