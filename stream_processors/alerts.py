"""The alerts that follow from a cycle's own inputs. Those that need a clock are the watchdog's."""

import numpy as np
from numpy.typing import NDArray

from embryostream.schemas.messages import AlertKind, DishProgress, Finding, Ranking
from embryostream.schemas.quality import Quality
from embryostream.storage.alert_book import AlertBook
from embryostream.storage.outbox import Outbox
from embryostream.stream_processors.overtaking import Order, OvertakingRule
from embryostream.stream_processors.ranking import shown_frames
from embryostream.stream_processors.scores import Scores
from embryostream.stream_processors.suspicions import KINDS, suspicions

EMPTY_HOURS = 0.5
UNUSABLE_HOURS = 2.0

_WELL_TEXTS: dict[AlertKind, str] = {
    "empty": "No embryo seen in {wells} of {dish} since {hours:.1f} h, and no fate is recorded.",
    "unusable": "No usable frame from {wells} of {dish} since {hours:.1f} h.",
}


class CycleAlerts:
    def __init__(self, outbox: Outbox, rule: OvertakingRule) -> None:
        self._outbox, self._rule = outbox, rule
        self._books: dict[str, AlertBook] = {}

    def review(self, scores: Scores, ranking: Ranking, known_order: Order, switched: bool) -> Order:
        """Raise and resolve, and give the order that staff now know of."""
        book = self._book(f"cycle:{ranking.cycle_id}")
        finding, order = self._rule.review(scores, ranking, known_order, book.last("ranking"))
        book.update("ranking", finding, ranking.hours, ranking.basis)
        # What a new model makes of old frames is no news. The next frame decides, if one will come.
        if switched and not ranking.finished:
            return order

        timeline = scores.timeline
        empty = timeline.quality == Quality.EMPTY
        for dish in ranking.dishes:
            book = self._book(f"dish:{dish.dish_id}")
            untimed = Finding(text=f"In {dish.dish_id}, {dish.time_problem}.")
            live = dish.state != "finished"
            book.update("time", untimed if live and dish.time_problem else None, dish.hours)
            _review_wells(book, "empty", scores, dish, empty, EMPTY_HOURS)
            _review_wells(book, "unusable", scores, dish, ~empty & ~scores.occupied, UNUSABLE_HOURS)
            embryos = [
                embryo
                for embryo in ranking.embryos
                if live and embryo.dish_id == dish.dish_id
                if not (embryo.marks.fate or embryo.marks.apart or embryo.unidentified)
            ]
            for kind in KINDS:
                book.update(kind, suspicions(kind, dish.dish_id, embryos), dish.hours)
        return order

    def _book(self, subject: str) -> AlertBook:
        if subject not in self._books:
            self._books[subject] = AlertBook(self._outbox, subject)
            self._books[subject].publish_again()
        return self._books[subject]


def _review_wells(
    book: AlertBook,
    kind: AlertKind,
    scores: Scores,
    dish: DishProgress,
    bad: NDArray[np.bool_],
    lasting_hours: float,
) -> None:
    """One alert for the dish, however many of its wells have been bad for that long."""
    timeline, last = scores.timeline, book.last(kind)
    # A spell counts only from the end of the last episode, so late data cannot raise that again.
    not_before = last.resolved_hours if last and last.resolved_hours is not None else -np.inf
    named = last.finding.concerns if last and not last.resolved_at else ()
    spells: dict[str, tuple[int, float]] = {}
    if dish.hours is not None and dish.state != "finished" and bad.any():
        for track, newest in shown_frames(scores, np.inf).items():
            embryo_id, frames, _ = timeline.tracks[track]
            marks = timeline.marks.of(embryo_id)
            here = timeline.dishes[timeline.dish[newest]].dish_id == dish.dish_id
            if here and bad[newest] and not (marks.fate or marks.biopsied):
                frames = frames[timeline.settled[frames]]
                spell = frames[np.flatnonzero(np.append(True, ~bad[frames]))[-1] :]
                since = float(timeline.hours[spell[0]])
                lasted = timeline.hours[newest] - max(since, not_before)
                if embryo_id in named or lasted >= lasting_hours:
                    spells[embryo_id] = int(timeline.well[newest]), since

    finding = None
    if spells:
        numbers = sorted(well for well, _ in spells.values())
        wells = f"well{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
        hours = min(since for _, since in spells.values())
        text = _WELL_TEXTS[kind].format(wells=wells, dish=dish.dish_id, hours=hours)
        finding = Finding(text=text, hours=hours, concerns=tuple(sorted(spells)))
    book.update(kind, finding, dish.hours)
