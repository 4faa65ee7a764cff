"""One embryo's stage, events and measurements, as they stood at each of its frames."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.culture_time import Hours
from embryostream.inference.morphology.measurements import DAYS, measure, per_frame, pronuclei_seen
from embryostream.inference.morphology.phases import NO_PATHS, PRONUCLEAR, Paths, extended
from embryostream.schemas.morphology import (
    EVENTS,
    MEASUREMENTS,
    MOST_CELLS,
    PIXEL_POWERS,
    STAGE_OF_PHASE,
    STAGES,
    Development,
    Event,
    EventTime,
    Measurement,
    Statement,
)
from embryostream.storage.frame_table import FrameTable

WIDEST_REPORTED_GAP = 2.0
"""Hours between the frames on either side of an event. Beyond it, its time was not seen."""
WIDEST_MODELLED_GAP = 8.0
RELATIVE_SIZES: dict[str, Measurement] = {
    f"relative_{name}": name for name in PIXEL_POWERS if name != "zona_outer_diameter"
}
"""Against the embryo's own zona before it swelled, so the same on every instrument."""
FEATURES = ("phase", "hours_in_phase", *EVENTS, *MEASUREMENTS, *RELATIVE_SIZES)
"""What a bundle with e' can be told. Stored ones may name sizes in frame sides; new ones do not."""
_STATED_FROM_EVENT: dict[Measurement, Event] = {
    "zygote_area": "t2",
    "zygote_roundness": "t2",
    "cc2": "t3",
    "symmetry_2": "t3",
    "s2": "t4",
    "symmetry_4": "t5",
    **{name: "tSB" for name in MEASUREMENTS if name.startswith("zona")},
}
_STATED_FROM_HOUR: dict[Measurement, float] = {
    "pronuclei": 16,
    **{name: end for names, (_, end) in DAYS.items() for name in names},
}
"""A stated measurement sums up frames, so a model is told of it once they are past.

A blastocyst's size and grades are in neither table: nobody says at what hour they were taken.
"""


class Growth:
    """Takes an embryo's good frames in time order, and goes on from `earlier` if it can."""

    def __init__(
        self,
        table: FrameTable,
        rows: NDArray[np.int64],
        hours: Hours,
        stated: Sequence[Statement] = (),
        earlier: "Growth | None" = None,
    ) -> None:
        self.rows, self.hours, self.stated = rows, hours, tuple(stated)
        earlier = earlier if earlier and self.shared_with(earlier) == len(earlier.rows) else None
        sights = table["sight"][rows[len(earlier.rows) if earlier else 0 :]]
        paths = earlier._paths if earlier else NO_PATHS
        self._paths: Paths = extended(paths, sights, hours, stated)
        added = per_frame(sights)
        self._frames: NDArray[Any] = np.concatenate([earlier._frames, added]) if earlier else added

    def shared_with(self, other: "Growth") -> int:
        """Count the first frames at which both know the same."""
        count = min(len(self.rows), len(other.rows)) * (self.stated == other.stated)
        same = (self.rows[:count] == other.rows[:count]) & (
            self.hours[:count] == other.hours[:count]
        )
        return int(np.append(same, False).argmin())

    def stage(self, at: int) -> str:
        return STAGES[STAGE_OF_PHASE[int(self._paths.phase[at])]]

    def development(self, at: int) -> Development:
        events = {
            event: EventTime(hours=round(after, 2), state="confirmed" if sure else "provisional")
            for event, before, after, sure in self._crossings(at)
            if after - before <= WIDEST_REPORTED_GAP + 1e-6
        }
        events |= {
            event: EventTime(hours=hours, state="stated")
            for event, hours in self._stated_events(at).items()
        }
        measured = self._measured(at, {event: time.hours for event, time in events.items()})
        measured |= self._stated_measurements()
        best = pronuclei_seen(self._frames[: at + 1], self._phases(at))
        return Development(
            stage=self.stage(at),
            since=round(self._since(at), 2),
            hours=round(self.hours[at], 4),
            events={event: events[event] for event in EVENTS if event in events},
            measurements={name: round(value, 3) for name, value in measured.items()},
            stated=self.stated,
            pronuclear_hours=None if best is None else round(self.hours[best[1]], 4),
        )

    def features(self, frames: Sequence[int] | NDArray[np.int64]) -> NDArray[np.float32]:
        """Give FEATURES at each frame, with NaN for what is unknown."""
        table = np.full((len(frames), len(FEATURES)), np.nan, np.float32)
        for row, at in zip(table, frames, strict=True):
            events = {
                event: (before + after) / 2
                for event, before, after, _ in self._crossings(at)
                if after - before <= WIDEST_MODELLED_GAP
            } | self._stated_events(at)
            side, measured = self._frames["side"][at], self._measured(at, events)
            # The network's own count of one or three is only a suspicion, and must sink no score.
            if measured.get("pronuclei") != 2:
                measured.pop("pronuclei", None)
            measured |= {n: v for n, v in self._stated_measurements().items() if self._past(n, at)}
            known: dict[str, float] = {
                name: value / side ** PIXEL_POWERS.get(name, 0) for name, value in measured.items()
            }
            if zona := measured.get("zona_outer_diameter"):
                known |= {
                    relative: measured[name] / zona ** PIXEL_POWERS[name]
                    for relative, name in RELATIVE_SIZES.items()
                    if name in measured
                }
            known.update(events.items(), hours_in_phase=self.hours[at] - self._since(at))
            known["phase"] = self._paths.phase[at]
            row[:] = [known.get(name, np.nan) for name in FEATURES]
        return table

    def _phases(self, at: int) -> NDArray[np.int64]:
        """Give the phase of every frame so far, as judged at this one."""
        entered = self._paths.entered[at, : self._paths.phase[at] + 1]
        return np.searchsorted(entered, np.arange(at + 1), "right") - 1

    def _since(self, at: int) -> float:
        return float(self.hours[self._paths.entered[at, self._paths.phase[at]]])

    def _crossings(self, at: int) -> Iterator[tuple[Event, float, float, bool]]:
        """Give each event seen, the hours of the frames on either side, and whether it is sure."""
        entered = self._paths.entered[at, : self._paths.phase[at] + 1].tolist()
        for phase, frame in enumerate(entered[1:], 1):
            left, reached = entered.index(frame) - 1, phase + entered[phase:].count(frame) - 1
            # Two cells may divide between frames, and then both divisions were seen.
            divided = phase > 2 and STAGE_OF_PHASE[reached] <= MOST_CELLS
            divided = divided and STAGE_OF_PHASE[reached] - STAGE_OF_PHASE[left] <= 2
            seen = left == PRONUCLEAR if EVENTS[phase - 1] == "tPNf" else phase == reached
            if frame and (seen or divided):
                before, after = self.hours[frame - 1 : frame + 1].tolist()
                yield EVENTS[phase - 1], before, after, phase <= self._paths.confirmed[at]

    def _stated_events(self, at: int) -> dict[Event, float]:
        times = {each.name: each.value for each in self.stated if not each.not_yet}
        now = self.hours[at] + 1e-3
        return {e: hours for e in EVENTS if (hours := times.get(e)) is not None and hours <= now}

    def _measured(self, at: int, events: dict[Event, float]) -> dict[Measurement, float]:
        return measure(self._frames[: at + 1], self.hours[: at + 1], self._phases(at), events)

    def _stated_measurements(self) -> dict[Measurement, float]:
        values = {each.name: each.value for each in self.stated}
        return {name: value for name in MEASUREMENTS if (value := values.get(name)) is not None}

    def _past(self, name: Measurement, at: int) -> bool:
        if event := _STATED_FROM_EVENT.get(name):
            return bool(self._paths.phase[at] > EVENTS.index(event))
        return bool(self.hours[at] >= _STATED_FROM_HOUR.get(name, np.inf))
