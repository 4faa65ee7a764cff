"""When a change of ranking is worth an alert."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from embryostream.schemas.messages import Alert, Finding, Overtaking, Ranking
from embryostream.stream_processors.ranks import EARLIEST_RANKING_HOURS, clearly_above, held_scores
from embryostream.stream_processors.scores import Scores

LASTING_HOURS = 2.0
COOL_DOWN_HOURS = 6.0
MOST_NAMED = 3

Order = tuple[str, ...]


@dataclass(frozen=True)
class OvertakingRule:
    top: int | Literal["any"] = 1

    def review(
        self, scores: Scores, ranking: Ranking, known_order: Order, last: Alert | None
    ) -> tuple[Finding | None, Order]:
        """Give the overtaking that holds now, if any, and the order that staff then know of."""
        order = tuple(entry.embryo_id for entry in ranking.embryos if entry.rank)
        if ranking.hours is None or ranking.finished or not order:
            return None, order
        standing = last.finding if last and not last.resolved_at else None
        if standing and not any(
            _is_ahead(order, o.embryo_id, o.overtook) for o in standing.overtakings
        ):
            standing = None
        # An embryo that leaves the ranking is overtaken by nobody.
        top = len(order) if self.top == "any" else self.top
        too_early = self.top != "any" and ranking.hours <= EARLIEST_RANKING_HOURS
        if too_early or not known_order or not set(known_order[:top]) <= set(order):
            return standing, order

        # Only new frames may raise an alert, so late data cannot raise one a second time.
        if last and last.raised_hours is not None:
            rested = last.raised_hours + (0 if self.top == "any" else COOL_DOWN_HOURS)
            if ranking.hours <= max(rested, last.resolved_hours or 0):
                return standing, known_order
        swaps = [
            (ahead, passed)
            for passed in known_order[:top]
            for ahead in order[:top]
            if _is_ahead(order, ahead, passed) and not _is_ahead(known_order, ahead, passed)
        ]
        since = ranking.hours
        if swaps and self.top != "any":
            since, swaps = _lasting(scores, ranking.hours, swaps)
        if not swaps:
            return standing, known_order
        return _finding(ranking, swaps, since), order


def _is_ahead(order: Order, embryo: str, other: str) -> bool:
    return embryo in order and other in order and order.index(embryo) < order.index(other)


def _lasting(
    scores: Scores, hour: float, swaps: list[tuple[str, str]]
) -> tuple[float, list[tuple[str, str]]]:
    """Keep the swaps that have held at every round of the last hours and are clear by now."""
    timeline = scores.timeline
    rounds = np.unique(np.append(timeline.round_hours[timeline.round_hours <= hour], hour))
    first = int(np.searchsorted(rounds, hour - LASTING_HOURS + 1e-5)) - 1
    if first < 0:
        return hour, []
    values = held_scores(scores, rounds[first:])
    by_name = {
        t.embryo_id: v for t, v in zip(timeline.tracks, values, strict=True) if not t.unidentified
    }
    return float(rounds[first]), [
        (ahead, passed)
        for ahead, passed in swaps
        if (by_name[ahead][:, 0] > by_name[passed][:, 0]).all()
        and clearly_above(by_name[ahead][-1], by_name[passed][-1])
    ]


def _finding(ranking: Ranking, swaps: list[tuple[str, str]], since: float) -> Finding:
    score = {entry.embryo_id: entry.viability or 0 for entry in ranking.embryos}
    overtakings = [
        Overtaking(embryo_id=ahead, overtook=passed, margin=round(score[ahead] - score[passed], 4))
        for ahead, passed in swaps
    ]
    unit = "demonstration score" if ranking.basis == "simulation" else "viability"
    told = [
        f"{o.embryo_id} overtook {o.overtook} by {since:.1f} h"
        f" and is {o.margin:.3f} ahead in {unit}."
        for o in overtakings[:MOST_NAMED]
    ]
    if len(overtakings) > MOST_NAMED:
        told.append(f"{len(overtakings) - MOST_NAMED} more pairs swapped.")
    return Finding(
        text=" ".join(told),
        hours=since,
        concerns=tuple(f"{ahead} over {passed}" for ahead, passed in swaps),
        overtakings=tuple(overtakings),
    )
