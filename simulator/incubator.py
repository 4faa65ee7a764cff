"""An incubator that images a simulated lab into a folder, faster than life."""

from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from embryostream.simulator.cohort import Cycle
from embryostream.simulator.export import write_run

LAST_HOUR = 120.0
"""It stops on day 5, with every embryo still in its well and waiting for a decision."""
HOURS_BETWEEN_OLD_FRAMES = 4.0


class Incubator:
    def __init__(
        self,
        out: Path,
        cohort: Sequence[Cycle],
        head_starts: Sequence[float],
        hours_per_second: float,
        clock: Callable[[], float],
    ) -> None:
        """A cycle with a head start begins with that many hours behind it, thinly imaged."""
        self._out, self._pace, self._clock = out, hours_per_second, clock
        self._started: float | None = None
        rounds = []
        for order, (cycle, head_start) in enumerate(zip(cohort, head_starts, strict=True)):
            for dish in cycle.dishes:
                stride = max(1, round(HOURS_BETWEEN_OLD_FRAMES / (dish.hours(2) - dish.hours(1))))
                for run in dish.runs(LAST_HOUR):
                    due = dish.hours(run) - head_start
                    if due >= 0 or run % stride == 1 % stride:
                        rounds.append((max(due, 0), order, dish.hours(run), dish, run))
        self._rounds = deque(sorted(rounds, key=lambda entry: entry[:3]))

    def image_next(self) -> bool:
        """Write the next round of a dish if it is due. On a slow machine, time just runs slower."""
        self._started = self._started or self._clock()
        if not self._rounds or self._rounds[0][0] > (self._clock() - self._started) * self._pace:
            return False
        *_, dish, run = self._rounds.popleft()
        write_run(self._out, dish, run, size=500)
        return True
