"""Every metric, declared once. No label names a cycle, dish or patient."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)
_GPU_SECONDS = (0.000025, 0.00005, 0.0001, 0.00025, 0.0005, *_SECONDS)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, namespace="embryostream", registry=self.registry)
        gauge = partial(Gauge, namespace="embryostream", registry=self.registry)
        histogram = partial(
            Histogram, namespace="embryostream", registry=self.registry, buckets=_SECONDS
        )
        ProcessCollector(namespace="embryostream", registry=self.registry)

        self.inference = histogram(
            "inference_duration_seconds",
            "Time in a model, per call.",
            ["model", "backend", "phase"],
            buckets=_GPU_SECONDS,
        )
        self.frames = counter("frames_total", "Frames scored for the first time.", ["status"])
        self.frames_sent = counter("frames_sent_total", "Frames that the gateway has handed on.")
        self.frames_embedded = counter("frames_embedded_total", "Images given to the encoder.")
        self.batch_size = histogram(
            "batch_size_frames",
            "Frames per call of the encoder.",
            buckets=[2**n for n in range(11)],
        )
        self.latency = histogram(
            "frame_to_score_seconds", "From the gateway's accepting a frame to its published score."
        )
        self.dead_letters = counter("dead_letters_total", "Inputs refused.", ["refused_by"])
        self.deliveries = counter(
            "alert_deliveries_total", "Attempts to send an alert.", ["channel", "result"]
        )
        self.embedding_drift = gauge(
            "embedding_drift", "Recent frames' mean distance from the training frames; 1 is usual."
        )
        self.score_drift = gauge(
            "score_drift", "Recent scores less training scores of the same day, in SD; 0 is usual."
        )
        for unknown in (self.embedding_drift, self.score_drift):
            unknown.set(float("nan"))
        self.storage = histogram(
            "storage_duration_seconds", "Time in a call to the archive.", ["operation"]
        )
        self.lag = gauge(
            "consumer_lag_messages", "Messages that no worker has finished.", ["topic"]
        )
        self.server_up = gauge("server_up", "Whether the last probe was answered.", ["server"])
        self.ready = gauge("ready", "Whether /readyz passes.", ["role"])
        self.last_frame_age = gauge(
            "last_frame_age_seconds", "Of each instrument with a dish in culture.", ["instrument"]
        )
        self.undelivered = gauge("alerts_undelivered", "Alerts due and not yet sent.", ["channel"])
        self.cached_frames = gauge("cached_frames", "Frames that the scorer holds in memory.")

    def observe_encoder(self, model: str, backend: str, phase: str, seconds: float) -> None:
        self.inference.labels(model, backend, phase).observe(seconds)
