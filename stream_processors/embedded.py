"""The whole system in one process: direct calls and a folder."""

from collections.abc import Callable, Sequence

from embryostream.inference.bundle import Bundle
from embryostream.inference.encoder import Encoder
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.messages import CycleEvent, Frame, Message
from embryostream.storage.archive import Archive
from embryostream.storage.outbox import Outbox
from embryostream.stream_processors.cycle import Clock
from embryostream.stream_processors.embedder import Embedder
from embryostream.stream_processors.scorer import Scorer


class Pipeline:
    """A publisher that does the work. A frame is confirmed once its score has been shown."""

    def __init__(
        self,
        archive: Archive,
        encoder: Encoder,
        bundle: Bundle,
        metrics: Metrics,
        clock: Clock,
        cached_frames: int,
        show: Callable[[Sequence[Message]], None],
    ) -> None:
        self.outbox = Outbox(archive, self, metrics)
        self.scorer = Scorer(bundle, Outbox(archive, _Screen(show), metrics), clock, cached_frames)
        self._embedder = Embedder(encoder, self.outbox)
        self._screen = _Screen(show)

    def publish(self, messages: Sequence[Message]) -> None:
        if frames := [message for message in messages if isinstance(message, Frame)]:
            self._embedder.handle(frames)
        if events := [message for message in messages if isinstance(message, CycleEvent)]:
            self.scorer.handle(events)
        self._screen.publish(messages)


class _Screen:
    def __init__(self, show: Callable[[Sequence[Message]], None]) -> None:
        self._show = show

    def publish(self, messages: Sequence[Message]) -> None:
        if results := [m for m in messages if not isinstance(m, Frame | CycleEvent)]:
            self._show(results)
