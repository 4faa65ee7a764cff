"""Keeps the index level with Kafka. Offsets are stored with the messages that they cover."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from pydantic import ValidationError

from embryostream.dashboard.index import Index
from embryostream.schemas.errors import UnavailableError
from embryostream.schemas.messages import RESULT_KINDS, Message
from embryostream.schemas.settings import Settings, required
from embryostream.storage.kafka import topic_name

log = logging.getLogger(__name__)

PROBE_SECONDS = 10


class KafkaFeed:
    def __init__(self, index: Index, settings: Settings, missed_some: Callable[[], None]) -> None:
        self._index, self._missed_some = index, missed_some
        self._servers = required(settings.kafka, "kafka")
        self._kinds = {topic_name(settings, kind.topic): kind for kind in RESULT_KINDS}
        self._loop = asyncio.new_event_loop()
        self._consumer: AIOKafkaConsumer | None = None
        self._probed_at = 0.0

    def poll(self) -> bool:
        """Wait briefly for messages and index them. Always true: it does its own waiting."""
        try:
            self._loop.run_until_complete(asyncio.wait_for(self._poll(), 2 * PROBE_SECONDS))
        except (KafkaError, TimeoutError, UnavailableError) as error:
            self.close()
            raise UnavailableError(f"Kafka at {self._servers}: {type(error).__name__}") from error
        return True

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            self._loop.run_until_complete(consumer.stop())

    async def _poll(self) -> None:
        consumer = self._consumer or await self._connect()
        if self._loop.time() - self._probed_at > PROBE_SECONDS:
            # Fetching fails in silence, and a dead broker must not look like a quiet lab.
            await consumer.end_offsets(list(consumer.assignment())[:1])
            self._probed_at = self._loop.time()
        fetched = await consumer.getmany(timeout_ms=500, max_records=2000)
        if fetched:
            messages = [m for records in fetched.values() for r in records if (m := self._read(r))]
            reached = {_name(place): records[-1].offset + 1 for place, records in fetched.items()}
            self._index.publish(messages, reached)

    async def _connect(self) -> AIOKafkaConsumer:
        consumer = self._consumer = AIOKafkaConsumer(
            *self._kinds, bootstrap_servers=self._servers, auto_offset_reset="none"
        )
        await consumer.start()
        places = list(consumer.assignment())
        first, end = await consumer.beginning_offsets(places), await consumer.end_offsets(places)
        stored = {place: self._index.progress(_name(place)) for place in places}
        if any(at is None or not first[p] <= at <= end[p] for p, at in stored.items()):
            # All that was published before now is in the archive, and the rest will come here.
            self._missed_some()
            self._index.publish([], {_name(place): offset for place, offset in end.items()})
            stored = end
        for place, offset in stored.items():
            consumer.seek(place, offset)
        return consumer

    def _read(self, record: Any) -> Message | None:
        try:
            return self._kinds[record.topic].model_validate_json(record.value or b"")
        except ValidationError:
            log.warning(
                "Passed over %s offset %d: not a valid message.", record.topic, record.offset
            )
            return None


def _name(place: TopicPartition) -> str:
    return f"offset {place.topic} {place.partition}"
