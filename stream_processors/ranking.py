"""Ranks within a cycle. They depend on inputs alone, never on a timer."""

from typing import Literal

import numpy as np

from embryostream.inference.culture_time import MAX_HOURS, Hours
from embryostream.inference.tracks import MOVED_ON, Indices
from embryostream.schemas.changes import fates_of
from embryostream.schemas.messages import DishProgress, Ranking, Revision, Standing
from embryostream.schemas.records import Fate
from embryostream.stream_processors.scores import Scores

HOLD_HOURS = 2.0
"""How long an embryo keeps its last good score, and how far a dish may lag its cycle."""


def ranks_at(scores: Scores, hours: Hours, left_out: frozenset[int] = frozenset()) -> Indices:
    """Rank every track at each hour, as [tracks, hours]; 0 where it has no rank."""
    tracks = scores.timeline.tracks
    latest = np.array([scores.latest(index, hours) for index in range(len(tracks))], np.int64)
    latest = latest.reshape(len(tracks), len(hours))
    held = (latest >= 0) & (hours - scores.timeline.hours[latest] <= HOLD_HOURS)
    held[[i for i, track in enumerate(tracks) if track.unidentified or i in left_out]] = False
    viability = np.full(held.shape, -np.inf)
    viability[held] = scores.values(latest[held])[:, 0]
    order = np.argsort(-viability, axis=0, kind="stable")
    return np.where(held, np.argsort(order, axis=0) + 1, 0)


def settled_hours(scores: Scores) -> Hours:
    """Give each dish's hour at its newest run that is complete or followed by another."""
    timeline = scores.timeline
    reached = np.full(len(timeline.dishes), np.nan)
    np.fmax.at(reached, timeline.dish[timeline.settled], timeline.round_hours[timeline.settled])
    return reached


def rank_cycle(scores: Scores, revision: Revision) -> Ranking:
    timeline, manifest = scores.timeline, scores.bundle.manifest
    reached = settled_hours(scores)
    usable = np.minimum(reached, manifest.last_hour)
    behind = usable < np.fmax.reduce(usable, initial=-np.inf) - HOLD_HOURS
    hour = float(np.fmin.reduce(usable[~behind], initial=np.nan))

    fates = fates_of(timeline.dishes)
    shown = _shown_frames(scores, hour)
    left_out = frozenset(
        track
        for track, frame in shown.items()
        if behind[timeline.dish[frame]] or timeline.tracks[track].embryo_id in fates
    )
    ranks = ranks_at(scores, np.array([hour]), left_out)[:, 0]
    last_good = np.array([scores.latest(track, np.array([hour]))[0] for track in shown], np.int64)
    scores.values(last_good[last_good >= 0])

    standings = []
    for (track, frame), good in zip(shown.items(), last_good, strict=True):
        embryo_id = timeline.tracks[track].embryo_id
        status, reason = scores.status(frame)
        values = scores.values(np.array([good]))[0].tolist() if good >= 0 else [None] * 3
        standings.append(
            Standing(
                embryo_id=embryo_id,
                dish_id=timeline.dishes[timeline.dish[frame]].dish_id,
                well=timeline.well[frame],
                rank=ranks[track] or None,
                status=status,
                reason=reason,
                stale=(good >= 0 and hour - timeline.hours[good] > HOLD_HOURS)
                or behind[timeline.dish[frame]],
                fate=fates.get(embryo_id),
                viability=values[0],
                low=values[1],
                high=values[2],
                hours=timeline.hours[good] if good >= 0 else None,
            )
        )
    standings.sort(key=lambda entry: (entry.rank or np.inf, entry.dish_id, entry.well))
    return Ranking(
        cycle_id=timeline.cycle_id,
        hours=known(hour),
        hours_assumed=timeline.assumed.any(),
        embryos=tuple(standings),
        dishes=tuple(
            DishProgress(
                dish_id=facts.dish_id,
                hours=known(reached[index]),
                state=_dish_state(scores, index, reached[index], behind[index], fates),
            )
            for index, facts in enumerate(timeline.dishes)
            if index in timeline.dish or facts.changes
        ),
        model=scores.bundle.fingerprint,
        basis=manifest.basis,
        revision=revision,
    )


def known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _shown_frames(scores: Scores, hour: float) -> dict[int, int]:
    """Give the track that stands for each embryo at this hour, and its newest frame by then."""
    timeline = scores.timeline
    newest: dict[str, tuple[float, int, int]] = {}
    for index, track in enumerate(timeline.tracks):
        frames = track.frames[timeline.settled[track.frames]]
        frames = frames[~(timeline.hours[frames] > hour)]
        if len(frames) and track.unidentified != MOVED_ON:
            # A newcomer to a well takes over its name only if the embryo was not seen since.
            since = timeline.hours[frames[0] if track.unidentified else frames[-1]]
            entry = (np.nan_to_num(since), index, int(frames[-1]))
            newest[track.embryo_id] = max(entry, newest.get(track.embryo_id, entry))
    return {track: frame for _, track, frame in newest.values()}


def _dish_state(
    scores: Scores, dish: int, reached: float, behind: bool, fates: dict[str, Fate]
) -> Literal["live", "stale", "finished"]:
    timeline = scores.timeline
    seen = scores.occupied & (timeline.dish == dish)
    embryos = [timeline.tracks[index] for index in np.unique(scores.track_of[seen])]
    all_gone = all(
        track.embryo_id in fates
        or track.unidentified == MOVED_ON
        or timeline.dish[track.frames[-1]] != dish
        for track in embryos
    )
    if timeline.dishes[dish].finished or reached >= MAX_HOURS or (embryos and all_gone):
        return "finished"
    return "stale" if behind else "live"
