"""Keeps the drift gauges, for the bundle that serves."""

import math

from embryostream.inference.bundle import Bundle
from embryostream.inference.drift import RecentMean, standard_scores
from embryostream.inference.tracks import Indices
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.quality import Quality
from embryostream.stream_processors.scores import Scores


class DriftWatch:
    def __init__(self, bundle: Bundle, metrics: Metrics) -> None:
        self._bundle, self._metrics = bundle, metrics
        self._distance, self._score = RecentMean(), RecentMean()
        # The last bundle's values would stand for ever if this one measures neither.
        metrics.embedding_drift.set(math.nan)
        metrics.score_drift.set(math.nan)

    def see(self, scores: Scores, frames: Indices) -> None:
        """Take in frames that have been scored for the first time."""
        if scores.bundle is not self._bundle:
            return
        timeline, manifest = scores.timeline, self._bundle.manifest
        good, scored = frames[timeline.quality[frames] == Quality.GOOD], frames[scores.ok[frames]]
        if len(good) and manifest.embedding.width:
            distances = self._bundle.ensemble.distance(timeline.table["vector"][timeline.row[good]])
            self._metrics.embedding_drift.set(self._distance.add(distances.tolist()))
        values = scores.values(scored)[:, 0]
        if standard := standard_scores(manifest.measured, timeline.hours[scored], values):
            self._metrics.score_drift.set(self._score.add(standard))
