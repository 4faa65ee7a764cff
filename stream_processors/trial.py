"""Run back ends on one sample of frames: their rows beside the first one's, and their times."""

import time
from itertools import cycle, islice

from embryostream.inference.bundle import Bundle
from embryostream.inference.encoder import Encoder, embed
from embryostream.ingest.export import Export
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError
from embryostream.schemas.messages import Frame, ScoreRow
from embryostream.schemas.records import Frozen
from embryostream.stream_processors.cycle_report import CycleReport
from embryostream.stream_processors.offline import timeline_of

DISH, BACKLOG = 16, 256
PROMISED = 0.01
"""How far a back end may move a viability."""
MOST_STAGES_CHANGED = 0.01
"""As a share of the rows. A frame on the edge between two stages may fall either way."""
MOST_FRAMES = 512
_MOST_ROUNDS, _SECONDS_OF_ROUNDS = 9, 4.0
_PHASE_SECONDS = "embryostream_inference_duration_seconds_sum"


class Timing(Frozen):
    ms: float
    phase_ms: dict[str, float]
    """`host` is what is left: the serial Python around the others."""
    frames_per_second: float


class Outcome(Frozen):
    description: str
    rows: int
    scored: int
    viability_difference: float
    statuses_changed: int
    stages_changed: int
    dish: Timing
    backlog: Timing
    host_microseconds_per_frame: float

    @property
    def agrees(self) -> bool:
        stages_hold = self.stages_changed <= MOST_STAGES_CHANGED * self.rows
        return self.viability_difference <= PROMISED and not self.statuses_changed and stages_hold


class Sample:
    """An export's first MOST_FRAMES frames, in memory, by cycle and dish."""

    def __init__(self, export: Export) -> None:
        self.dishes = export.cycles
        self.frames: list[Frame] = []
        for dish in (dish for dishes in self.dishes.values() for dish in dishes):
            self.frames += islice(export.frames(dish.dish_id), MOST_FRAMES - len(self.frames))

    def rows(self, encoder: Encoder, bundle: Bundle) -> list[ScoreRow]:
        rows, present = [], {frame.dish_id for frame in self.frames}
        for cycle_id, dishes in self.dishes.items():
            if not present.isdisjoint(dish.dish_id for dish in dishes):
                own = ([f for f in self.frames if f.dish_id == dish.dish_id] for dish in dishes)
                timeline = timeline_of(cycle_id, dishes, [embed(encoder, each) for each in own])
                rows += CycleReport(timeline, bundle, Metrics()).rows()
        return rows


class Trial:
    """The first back end that it runs is the one that the others are judged by."""

    def __init__(self, sample: Sample, bundle: Bundle) -> None:
        self._sample, self._bundle = sample, bundle
        self._expected: list[ScoreRow] = []

    def run(self, encoder: Encoder, metrics: Metrics) -> Outcome:
        """`metrics` are those that the encoder reports its phases to."""
        rows = self._sample.rows(encoder, self._bundle)
        self._expected = self._expected or rows
        if not any(row.status == "ok" for row in self._expected):
            raise InputError(
                "None of the first frames gets a score, so back ends cannot be compared on them. "
                "See why with `embryostream score`, or give no PATH."
            )
        pairs = list(zip(rows, self._expected, strict=True))
        moved = [
            abs(one.viability - other.viability)
            for one, other in pairs
            if one.viability is not None and other.viability is not None
        ]
        backlog = self._timed(encoder, metrics, BACKLOG)
        return Outcome(
            description=encoder.description,
            rows=len(rows),
            scored=len(moved),
            viability_difference=round(max(moved, default=0), 4),
            statuses_changed=sum(one.status != other.status for one, other in pairs),
            stages_changed=sum(one.stage != other.stage for one, other in pairs),
            dish=self._timed(encoder, metrics, DISH),
            backlog=backlog,
            host_microseconds_per_frame=round(1000 * backlog.phase_ms["host"] / BACKLOG, 1),
        )

    def _timed(self, encoder: Encoder, metrics: Metrics, count: int) -> Timing:
        """Give the median round. A GPU's first, which prepares the batch's shape, is not it."""
        frames, rounds = list(islice(cycle(self._sample.frames), count)), list[Timing]()
        until = time.monotonic() + _SECONDS_OF_ROUNDS
        while len(rounds) < 2 or (len(rounds) < _MOST_ROUNDS and time.monotonic() < until):
            before, began = _phase_ms(metrics), time.perf_counter()
            embed(encoder, frames)
            ms = 1000 * (time.perf_counter() - began)
            phases = {
                name: total - before.get(name, 0) for name, total in _phase_ms(metrics).items()
            }
            phases["host"] = ms - sum(phases.values())
            rounded = {name: round(taken, 3) for name, taken in phases.items()}
            rate = round(1000 * count / ms, 1)
            rounds.append(Timing(ms=round(ms, 3), phase_ms=rounded, frames_per_second=rate))
        return sorted(rounds, key=lambda timing: timing.ms)[(len(rounds) - 1) // 2]


def _phase_ms(metrics: Metrics) -> dict[str, float]:
    samples = (sample for family in metrics.inference.collect() for sample in family.samples)
    return {s.labels["phase"]: 1000 * s.value for s in samples if s.name == _PHASE_SECONDS}
