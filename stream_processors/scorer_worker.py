"""The scorer on Kafka: it also follows the partitions that it is given."""

from collections.abc import Callable
from functools import partial

from embryostream.monitoring.health import Health
from embryostream.schemas.messages import CycleEvent
from embryostream.schemas.settings import Settings
from embryostream.storage.outbox import Outbox
from embryostream.stream_processors.faust_worker import FaustWorker
from embryostream.stream_processors.scorer import Scorer

EVENTS_PER_BATCH = 512
"""Events are small, and a cycle is rescored once however many of them a batch holds."""


class ScorerWorker(FaustWorker[CycleEvent]):
    def __init__(self, scorer: Scorer, settings: Settings, outbox: Outbox, health: Health) -> None:
        super().__init__(
            "scorer", CycleEvent, scorer.handle, EVENTS_PER_BATCH, settings, outbox, health
        )
        self._scorer = scorer

    def on_revoked(self) -> None:
        self.in_turn(self._scorer.let_go)

    def on_assigned(self, owns: Callable[[str], bool]) -> None:
        self.in_turn(partial(self._scorer.take_over, owns))
        self.in_turn(self._catch_up)

    def _catch_up(self) -> None:
        # One cycle a turn, so that live frames never wait behind the whole archive.
        if self._scorer.catch_up() and not self._health.stopping.is_set():
            self.in_turn(self._catch_up)
