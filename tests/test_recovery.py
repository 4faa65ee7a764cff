"""What notices a stuck worker or lost frames, and what keeps a scorer's memory from growing."""

import asyncio
import time
from contextlib import closing
from types import SimpleNamespace

import pynvml
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from embryostream.ingest.gateway import Gateway
from embryostream.monitoring.gpu import GpuCollector
from embryostream.monitoring.health import PREPARING_SECONDS, STUCK_SECONDS, Health, preparing
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.changes import DishFinished
from embryostream.schemas.messages import Frame
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive
from embryostream.storage.kafka import topic_name
from embryostream.storage.kafka_progress import Position
from embryostream.storage.kafka_publisher import KafkaPublisher
from embryostream.storage.outbox import Outbox
from embryostream.storage.s3 import S3Store
from embryostream.stream_processors.partition_watch import PartitionWatch, TopicReplacedError
from embryostream.stream_processors.scorer import IDLE_SECONDS
from support.cluster import STAND_IN, cluster_values, wait_until
from support.installation import installed
from support.lab import Lab, change, interval, rounds
from support.one_process import OneProcess
from support.scripted_lab import newest_in


@pytest.mark.parametrize(
    ("then", "now", "excused", "stuck"),
    [
        ({0: (3, 9)}, {0: (3, 12)}, False, True),
        ({0: (3, 9)}, {0: (3, 12)}, True, False),
        ({0: (3, 9)}, {0: (4, 12)}, False, False),
        ({0: (9, 9)}, {0: (9, 9)}, False, False),
        ({0: (9, 9)}, {0: (9, 10)}, False, False),
        ({1: (3, 9)}, {1: (3, 12)}, False, False),
    ],
)
def test_a_worker_is_dead_only_if_its_own_messages_wait_with_no_outage(then, now, excused, stuck):
    times = [time.monotonic() - STUCK_SECONDS - 1]
    watch, health = PartitionWatch(lambda: times[-1]), Health()
    watch.mine, health.progressed_at = {0}, watch.progressed_at
    for positions in (then, now):
        watch.see({n: Position(*at) for n, at in positions.items()}, 0, excused)
        times.append(time.monotonic())
    assert bool(health.why_dead()) == stuck


def test_a_slow_build_of_an_engine_is_not_death_unless_it_never_ends(monkeypatch):
    now, health = [0.0], Health()
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    health.progressed_at = lambda: now[0]

    def dead_after(seconds):
        now[0] += seconds
        return bool(health.why_dead())

    def start():
        with preparing():
            during = dead_after(4 * STUCK_SECONDS), dead_after(PREPARING_SECONDS)
        return *during, dead_after(STUCK_SECONDS - 1), dead_after(2)

    assert health.patiently(start) == (False, True, False, True)


@pytest.mark.parametrize(("end", "topics"), [(2, 0), (20, 1)])
def test_a_topic_that_has_shrunk_or_was_made_anew_stops_the_worker(end, topics):
    watch = PartitionWatch(time.monotonic)
    watch.begin(topics=0)
    watch.see({0: Position(9, 9)}, 0, excused=False)
    with pytest.raises(TopicReplacedError):
        watch.see({0: Position(0, end)}, topics, excused=False)


def test_frames_that_the_broker_lost_go_again_but_not_those_still_on_their_way(tmp_path):
    lab, sent, embedders_done = OneProcess(tmp_path), [], []

    class Broker:
        def publish(self, messages):
            frames = [message for message in messages if isinstance(message, Frame)]
            lab.pipeline.publish(
                [m for m in messages if m not in frames or m in sent or m.well == 1]
            )
            sent.extend(frames)

    outbox = Outbox(lab.archive, Broker(), Metrics(), lab.clock)
    lab.gateway = Gateway(lab.settings, lab.data, outbox, lambda: lambda: embedders_done)
    lab.script.image(1)
    lab.work()
    assert [frame.well for frame in sent] == [1, 2, 3]
    embedders_done.append(True)
    lab.work(8)
    assert sent[3:] == sent[1:3]
    assert len(newest_in(lab.archive).rows()) == 3
    assert len(list(lab.archive.dead_letters())) == 1


def test_a_scorer_lets_go_of_cycles_that_finish_or_fall_silent():
    class TimedLab(Lab):
        now = 1.7e9

        def clock(self):
            return self.now

    lab, held = TimedLab(), []
    for dish in "AB":
        lab.send(interval(dish), *rounds(dish, [1, 2], [1, 2]))
    for step in (
        lambda: None,
        lambda: lab.send(change("A", DishFinished())),
        lambda: setattr(lab, "now", lab.now + IDLE_SECONDS + 1),
    ):
        step()
        lab.scorer.catch_up()
        held.append(lab.metrics.registry.get_sample_value("embryostream_cached_frames"))
    assert held[0] == 2 * held[1] > held[2] == 0


def test_the_gpu_gauges_follow_the_driver(monkeypatch):
    """No test machine need have a card, so this checks only how the driver's answers are read."""

    def utilisation(card):
        if card:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(gpu=40)

    answers = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": int,
        "nvmlDeviceGetMemoryInfo": lambda card: SimpleNamespace(used=card + 1, total=8),
        "nvmlDeviceGetUtilizationRates": utilisation,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    samples = [[sample.value for sample in family.samples] for family in GpuCollector().collect()]
    assert samples == [[0.4], [1, 2], [8, 8]]


@pytest.mark.servers
def test_an_offset_left_from_a_lost_topic_does_not_hide_the_new_ones_frames(servers, tmp_path):
    values = cluster_values(servers) | {"partitions": 1, "session_timeout_seconds": 2}
    settings = Settings(**values)

    async def commit_beyond_the_end():
        place, group = (
            TopicPartition(topic_name(settings, "frames"), 0),
            topic_name(settings, "embedder"),
        )
        async with AIOKafkaConsumer(bootstrap_servers=settings.kafka, group_id=group) as consumer:
            consumer.assign([place])
            await consumer.commit({place: 1000})

    with closing(KafkaPublisher(settings)) as kafka:
        kafka.publish(rounds("A", [1, 2], [1]))
    asyncio.run(commit_beyond_the_end())
    with installed(tmp_path, values | {"data_dir": tmp_path}, ["embedder"], STAND_IN) as running:
        wait_until(lambda: Archive(S3Store(settings)).encoders("A"), "the frames", 60)
        assert running.exits == [("embedder", 1)]
