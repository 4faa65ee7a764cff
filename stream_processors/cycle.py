"""One cycle in a scorer's memory: its inputs, and which of their results are published."""

from collections.abc import Iterable

import numpy as np

from embryostream.inference.bundle import Bundle
from embryostream.inference.timeline import Timeline
from embryostream.inference.tracks import Indices
from embryostream.schemas.errors import DamagedObjectError
from embryostream.schemas.messages import CycleEvent, Ranking, Results, Revision
from embryostream.storage.checkpoints import BatchId, Confirmed, CycleFrames
from embryostream.storage.outbox import Outbox
from embryostream.stream_processors.alerts import CycleAlerts
from embryostream.stream_processors.drift_watch import DriftWatch
from embryostream.stream_processors.overtaking import OvertakingRule
from embryostream.stream_processors.ranking import rank_cycle
from embryostream.stream_processors.ranks import settled_hours
from embryostream.stream_processors.rows import (
    ChangeCounts,
    in_time_order,
    ranking_revision,
    row_revisions,
    score_rows,
)
from embryostream.stream_processors.scores import Scores

ROWS_PER_REPORT = 4096


class Cycle:
    def __init__(self, cycle_id: str, bundle: Bundle, rule: OvertakingRule, outbox: Outbox) -> None:
        """Rebuild the cycle from the archive: its checkpoint, then whatever lies beyond it."""
        self.cycle_id = cycle_id
        self.bundle, self._outbox = bundle, outbox
        self._alerts = CycleAlerts(outbox, rule)
        archive, embedding = outbox.archive, bundle.manifest.embedding
        self._ever_in = archive.dishes_ever_in(cycle_id)
        self._dishes = [dish for dish in self._ever_in if dish.cycle_id == cycle_id]
        self._models = archive.models(cycle_id)
        self._scores: Scores | None = None

        self.frames = CycleFrames([dish.dish_id for dish in self._dishes], embedding.table())
        try:
            self.confirmed = self.frames.restore(archive, cycle_id, embedding.name)
        except DamagedObjectError as error:
            # A checkpoint only saves time: the batches hold everything that it held.
            outbox.refuse_damaged("scorer", error, cycle_id)
            self.frames, self.confirmed = CycleFrames(self.frames.dishes, embedding.table()), None
        self._counted = len(self.frames.table)
        self._published = np.zeros((0, 1), np.int64)
        if self.confirmed and self.confirmed.rescoring_changes == self._changes().rescoring:
            timeline = self._timeline()
            revisions = row_revisions(timeline, self._changes(), self.confirmed.mark_hours)
            self._note_published(timeline, revisions)
        self.add(
            (d, name) for d in self.frames.dishes for name in archive.batches(d, embedding.name)
        )
        if self.confirmed is None and self._switching:
            # Frames that were embedded again are neither new nor days late.
            self._counted = len(self.frames.table)

    @property
    def _switching(self) -> bool:
        """Hold until the new model's results are confirmed, so also after a crash halfway."""
        own = self.bundle.fingerprint
        confirmed = self.confirmed and self.confirmed.model == own
        return not confirmed and any(model != own for model in self._models)

    @property
    def needs_publishing(self) -> bool:
        if self.confirmed is None:
            # Every dish starts as a cycle of its own, but most never get a frame there.
            return bool(self._models or self.frames.batches or any(d.changes for d in self._dishes))
        # A finished cycle keeps the scores that its decisions were made on.
        switched = self.confirmed.model != self.bundle.fingerprint and not self.confirmed.finished
        return (
            switched or bool(self.frames.unsaved) or self.confirmed.changes != self._changes().all
        )

    def add(self, batches: Iterable[BatchId]) -> None:
        tables = {}
        for batch in batches:
            if batch not in self.frames.batches:
                try:
                    tables[batch] = self._outbox.archive.batch(*batch)
                except DamagedObjectError as error:
                    self._outbox.refuse_damaged("scorer", error, self.cycle_id)
        if tables:
            self.frames.add(tables)

    def publish(self, drift: DriftWatch) -> None:
        """Publish every result whose inputs have changed since the checkpoint."""
        self._observe_queue()
        # 1. A switch of model is an input like any other, so it is stored before it is used.
        self._register_model()
        changes, timeline = self._changes(), self._timeline()
        scores = self._scores = Scores(timeline, self.bundle, self._outbox.metrics, self._scores)
        revision = ranking_revision(timeline, changes)
        revisions = row_revisions(timeline, changes)
        due = in_time_order(timeline)
        due = due[self._is_due(timeline, revisions)[due]]

        # 2. The ranking and the current scores go first, and the alerts that they give rise to.
        current = timeline.round_hours[due] >= settled_hours(scores)[timeline.dish[due]]
        ranking = rank_cycle(scores, revision)
        self._report(scores, revision, ranking, due[current], revisions)
        before = self.confirmed
        corrections = changes.rescoring, timeline.corrections
        # A correction raises no ranking alert: whatever order it brings counts as known.
        unrevised = before and (before.rescoring_changes, before.corrections) == corrections
        order = self._alerts.review(
            scores, ranking, before.known_order if before and unrevised else (), self._switching
        )

        # 3. Then the earlier rows that a late frame or a correction has altered.
        earlier = due[~current]
        for start in range(0, len(earlier), ROWS_PER_REPORT):
            self._report(
                scores, revision, None, earlier[start : start + ROWS_PER_REPORT], revisions
            )

        # 4. The broker has confirmed them all, and only that may move the checkpoint.
        self.confirmed = Confirmed(
            encoder=self.bundle.manifest.embedding.name,
            model=self.bundle.fingerprint,
            changes=changes.all,
            rescoring_changes=changes.rescoring,
            corrections=timeline.corrections,
            mark_hours=timeline.marks.hours_affected(),
            finished=ranking.finished,
            known_order=order,
        )
        self.frames.save(self._outbox.archive, self.cycle_id, revision, self.confirmed)
        self._note_published(timeline, revisions)
        drift.see(scores, due[timeline.row[due] >= self._counted])
        self._counted = len(self.frames.table)

    def _observe_queue(self) -> None:
        if len(new := self.frames.table["order"][self._counted :]):
            waited = max(self._outbox.clock() - new.min() / 1e9, 0)
            self._outbox.metrics.inference.labels("transformer", "cpu", "queue").observe(waited)

    def _register_model(self) -> None:
        if self._models[-1:] != [self.bundle.fingerprint]:
            archive = self._outbox.archive
            archive.put_model(self.cycle_id, len(self._models), self.bundle.fingerprint)
            self._models.append(self.bundle.fingerprint)
            if len(self._models) > 1:
                # If this scorer has in fact lost the cycle, its owner must hear and switch back.
                self._outbox.publish([CycleEvent(cycle_id=self.cycle_id)])

    def _changes(self) -> ChangeCounts:
        return ChangeCounts(self._ever_in, len(self._models))

    def _timeline(self) -> Timeline:
        return Timeline(self.cycle_id, self._dishes, self.frames.table, self.frames.dish)

    def _is_due(self, timeline: Timeline, revisions: Indices) -> Indices:
        published = np.full((len(timeline.table), revisions.shape[1]), -1)
        published[: len(self._published)] = self._published
        due: Indices = (published[timeline.row] != revisions).any(axis=1)
        return due

    def _note_published(self, timeline: Timeline, revisions: Indices) -> None:
        self._published = np.full((len(timeline.table), revisions.shape[1]), -1)
        self._published[timeline.row] = revisions

    def _report(
        self,
        scores: Scores,
        revision: Revision,
        ranking: Ranking | None,
        frames: Indices,
        revisions: Indices,
    ) -> None:
        rows = score_rows(scores, frames, revisions)
        results = Results(scored_at=self._outbox.now(), ranking=ranking, rows=tuple(rows))
        self._outbox.report(self.cycle_id, revision, results)
        metrics, published_at = self._outbox.metrics, self._outbox.clock()
        for row, index in zip(rows, scores.timeline.row[frames], strict=True):
            if index >= self._counted:
                metrics.frames.labels(row.status).inc()
                metrics.latency.observe(published_at - self.frames.table["order"][index] / 1e9)
