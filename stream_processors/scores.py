"""The status and score of each frame of a timeline, computed when first wanted."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.bundle import Bundle
from embryostream.inference.culture_time import Hours
from embryostream.inference.manifest import encode_features
from embryostream.inference.morphology.growth import Growth
from embryostream.inference.morphology.growths import Growths
from embryostream.inference.timeline import Timeline
from embryostream.inference.tokens import Question, frame_vectors
from embryostream.inference.tracks import Indices
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.messages import Status
from embryostream.schemas.morphology import Development
from embryostream.schemas.quality import REFUSALS, Quality
from embryostream.schemas.records import Record

_RECENT_FRAMES = 4


class _Inputs(NamedTuple):
    """All that a track's scores depend on."""

    frames: Indices
    rows: Indices
    hours: Hours
    record: NDArray[np.float32]
    growth: Growth
    grown: Indices
    """Each frame's position in the embryo's growth, which also counts frames that get no score."""


class Scores:
    """Takes over from `earlier` every score whose inputs are unchanged."""

    def __init__(
        self, timeline: Timeline, bundle: Bundle, metrics: Metrics, earlier: "Scores | None" = None
    ) -> None:
        self.timeline = timeline
        self.bundle = bundle
        self._metrics = metrics
        known = earlier._familiar if earlier else np.zeros(0, bool)
        added = bundle.familiar(timeline.table["vector"][len(known) :])
        self._familiar: NDArray[np.bool_] = np.concatenate([known, added])

        self.growths: Growths = Growths(timeline, earlier.growths if earlier else None)

        manifest = bundle.manifest
        self.occupied = (timeline.quality == Quality.GOOD) & self._familiar[timeline.row]
        in_hours = (timeline.hours >= manifest.first_hour) & (timeline.hours <= manifest.last_hour)
        self.ok = self.occupied & in_hours & (timeline.doubt is None)
        self.track_of = np.zeros(len(self.ok), np.int64)
        self.inputs: list[_Inputs] = []
        self.biopsied_at = np.array(
            [timeline.marks.biopsied_at(t.embryo_id) for t in timeline.tracks]
        )
        for index, track in enumerate(timeline.tracks):
            self.track_of[track.frames] = index
            # A biopsied embryo collapses, which says nothing of its chances.
            self.ok[track.frames] &= ~(timeline.hours[track.frames] > self.biopsied_at[index])
            frames = track.frames[self.ok[track.frames]]
            record = manifest.record_fields.encode(timeline.record_of(track))
            growth, grown = self.growths.tracks[index], self.growths.position[frames]
            self.inputs.append(
                _Inputs(frames, timeline.row[frames], timeline.hours[frames], record, growth, grown)
            )

        self._values = np.full((len(self.ok), 3), np.nan)
        self._without_record = np.full(len(self.ok), np.nan)
        if earlier:
            self._inherit(earlier)

    def status(self, frame: int) -> tuple[Status, str | None]:
        timeline, manifest = self.timeline, self.bundle.manifest
        if self.ok[frame]:
            return "ok", timeline.tracks[self.track_of[frame]].unidentified
        if timeline.quality[frame] != Quality.GOOD:
            return REFUSALS[timeline.quality[frame]]
        if not self.occupied[frame]:
            return "unfamiliar", "unlike any frame that the model was trained on"
        if timeline.doubt:
            return "unscored", timeline.doubt
        if timeline.hours[frame] > self.biopsied_at[self.track_of[frame]]:
            return "unscored", "its score is held from before the biopsy"
        if np.isnan(timeline.hours[frame]):
            return "unscored", timeline.why_untimed[timeline.dish[frame]]
        return (
            "unscored",
            f"outside the model's {manifest.first_hour:g} to {manifest.last_hour:g} h",
        )

    def values(self, frames: Indices) -> NDArray[np.float64]:
        """Give viability, low and high for each frame; NaN unless it is `ok`."""
        missing = np.unique(frames[self.ok[frames] & np.isnan(self._values[frames, 0])])
        for asked, answer in self._predict(missing):
            self._values[asked] = answer
        return self._values[frames]

    def without_record(self, frames: Indices) -> NDArray[np.float64]:
        """Give what these `ok` frames would score if the cycle had no record."""
        missing = frames[np.isnan(self._without_record[frames])]
        blank = self.bundle.manifest.record_fields.encode(Record())
        for asked, answer in self._predict(missing, blank):
            self._without_record[asked] = answer[:, 0]
        return self._without_record[frames]

    def development(self, track: int, hour: float) -> Development | None:
        """Give none while the time is in doubt, or the embryo's last frames look unfamiliar."""
        frames = self.timeline.good_frames(self.timeline.tracks[track])
        recent = frames[~(self.timeline.hours[frames] > hour)][-_RECENT_FRAMES:]
        grounded = self.occupied[recent].any() and not self.timeline.doubt
        return self.growths.development(track, hour) if grounded else None

    def latest(self, track: int, hours: Hours) -> Indices:
        """Give the track's last `ok` frame at or before each hour, or -1."""
        inputs = self.inputs[track]
        return np.append(-1, inputs.frames)[np.searchsorted(inputs.hours, hours, side="right")]

    def _predict(
        self, frames: Indices, record: NDArray[np.float32] | None = None
    ) -> Iterator[tuple[Indices, NDArray[np.float64]]]:
        if not len(frames):
            return
        tracks = np.unique(self.track_of[frames]).tolist()
        questions = [self._question(track, frames, record) for track in tracks]
        with self._metrics.inference.labels("transformer", "cpu", "compute").time():
            answers = self.bundle.predict(questions)
        for track, question, answer in zip(tracks, questions, answers, strict=True):
            yield self.inputs[track].frames[question.asked], answer

    def _question(
        self, track: int, frames: Indices, record: NDArray[np.float32] | None
    ) -> Question:
        inputs, manifest = self.inputs[track], self.bundle.manifest
        asked = np.flatnonzero(np.isin(inputs.frames, frames))
        features = np.zeros((len(asked), 0), np.float32)
        if manifest.features:
            table = inputs.growth.features(inputs.grown[asked])
            features = encode_features(manifest.features, table)
        vectors = frame_vectors(self.timeline.table, inputs.rows, manifest.embedding.masks)
        record = inputs.record if record is None else record
        return Question(vectors, inputs.hours, record, asked, features)

    def _inherit(self, earlier: "Scores") -> None:
        before = _by_first_row(earlier.inputs)
        for first_row, now in _by_first_row(self.inputs).items():
            then = before.get(first_row)
            if then and np.array_equal(then.record, now.record):
                count = min(len(then.rows), len(now.rows))
                same = then.rows[:count] == now.rows[:count]
                same &= then.hours[:count] == now.hours[:count]
                same &= now.grown[:count] < now.growth.shared_with(then.growth)
                prefix = int(np.argmin(np.append(same, False)))
                new, old = now.frames[:prefix], then.frames[:prefix]
                self._values[new] = earlier._values[old]
                self._without_record[new] = earlier._without_record[old]


def _by_first_row(tracks: Iterable[_Inputs]) -> dict[int, _Inputs]:
    return {int(inputs.rows[0]): inputs for inputs in tracks if len(inputs.rows)}
