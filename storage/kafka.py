"""Topics, and a publisher that waits for the broker's word."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code
from aiokafka.partitioner import DefaultPartitioner

from embryostream.schemas.errors import UnavailableError
from embryostream.schemas.messages import MAX_IMAGE_BYTES, TOPICS, Message
from embryostream.schemas.settings import Settings, required

MAX_MESSAGE_BYTES = 2 * MAX_IMAGE_BYTES
CONFIRM_SECONDS = 20
_RETENTION_MS = 30 * 24 * 3600 * 1000


def topic_name(settings: Settings, topic: str) -> str:
    return f"{settings.topic_prefix}.{topic}"


def partition_of(key: str, partitions: int) -> int:
    everyone = list(range(partitions))
    return int(DefaultPartitioner()(key.encode(), everyone, everyone))


class KafkaPublisher:
    """Runs its own event loop, so that the plain classes can call it from any thread."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers = required(settings.kafka, "kafka")
        self._producer: AIOKafkaProducer | None = None
        self._turn = threading.Lock()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def publish(self, messages: Sequence[Message]) -> None:
        """Connects and creates the topics first, if need be; an empty list does only that."""
        records = [
            (topic_name(self._settings, m.topic), m.model_dump_json().encode(), m.key.encode())
            for m in messages
        ]
        self._guarded(self._send(records))

    def resend(self, topic: str, partition: int, offset: int) -> None:
        """Put a message back on its topic, if the broker still holds it."""
        self._guarded(self._resend(TopicPartition(topic, partition), offset))

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            closing = asyncio.run_coroutine_threadsafe(_stop(producer), self._loop)
            closing.result()

    def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        with self._turn:
            try:
                limited = asyncio.wait_for(work, CONFIRM_SECONDS)
                asyncio.run_coroutine_threadsafe(limited, self._loop).result()
            except (KafkaError, TimeoutError, OSError) as error:
                # An idempotent producer that has failed may refuse everything from then on.
                self.close()
                cause = type(error).__name__
                raise UnavailableError(f"Kafka at {self._servers}: {cause}") from error

    async def _send(self, records: Sequence[tuple[str, bytes | None, bytes | None]]) -> None:
        if self._producer is None:
            await self._create_topics()
            self._producer = AIOKafkaProducer(
                bootstrap_servers=self._servers,
                enable_idempotence=True,
                max_request_size=MAX_MESSAGE_BYTES,
                max_batch_size=2**20,
            )
            await self._producer.start()
        # `send` only queues; a refusal shows in the future that it returns.
        await asyncio.gather(*[await self._producer.send(*record) for record in records])

    async def _resend(self, place: TopicPartition, offset: int) -> None:
        async with AIOKafkaConsumer(
            bootstrap_servers=self._servers, max_partition_fetch_bytes=MAX_MESSAGE_BYTES
        ) as consumer:
            consumer.assign([place])
            first, end = (
                await consumer.beginning_offsets([place]),
                await consumer.end_offsets([place]),
            )
            if first[place] <= offset < end[place]:
                consumer.seek(place, offset)
                record = await consumer.getone()
                await self._send([(place.topic, record.value or b"", record.key)])

    async def _create_topics(self) -> None:
        settings = self._settings
        admin = AIOKafkaAdminClient(bootstrap_servers=self._servers)
        try:
            await admin.start()
            brokers = len((await admin.describe_cluster())["brokers"])
            replicas = settings.replicas or min(3, brokers)
            config = {
                "max.message.bytes": str(MAX_MESSAGE_BYTES),
                "min.insync.replicas": str(replicas // 2 + 1),
                "retention.ms": str(_RETENTION_MS),
            }
            missing = {topic_name(settings, t) for t in TOPICS} - set(await admin.list_topics())
            if missing:
                topics = [
                    NewTopic(name, settings.partitions, replicas, None, config) for name in missing
                ]
                for _, code, *_ in (await admin.create_topics(topics)).topic_errors:
                    if code not in (0, TopicAlreadyExistsError.errno):
                        raise for_code(code)()
        finally:
            await admin.close()


async def _stop(producer: AIOKafkaProducer) -> None:
    """Stopping waits for unsent messages, which with the broker down would be for ever."""
    stopping = asyncio.create_task(producer.stop())
    await asyncio.wait([stopping], timeout=2)
    if not stopping.done():
        stopping.cancel()
        await producer.client.close()
