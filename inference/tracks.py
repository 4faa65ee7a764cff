"""Which embryo each frame shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.culture_time import Hours
from embryostream.schemas.changes import DishFacts
from embryostream.schemas.identifiers import embryo_name
from embryostream.schemas.quality import Quality

Indices = NDArray[np.int64]

STANDING_EMPTY_HOURS = 1.0
LATE_DISH_HOURS = 24.0

REFILLED = "the well filled after standing empty: say which embryo it holds"
LATE_DISH = "the dish started a day or more into the cycle: say which embryos it holds"
MOVED_ON = "this well's embryo was moved to another"


class Track(NamedTuple):
    """The frames that are scored together, in order of culture time."""

    embryo_id: str
    frames: Indices
    unidentified: str | None
    """Why nobody can say which embryo this is. Such a track is scored alone and never ranked."""


class _Stay(NamedTuple):
    embryo_id: str
    frames: Indices
    unidentified: str | None
    moved_in: bool = False


def find_tracks(
    dishes: Sequence[DishFacts],
    dish: Indices,
    well: Indices,
    run: Indices,
    quality: Indices,
    hours: Hours,
) -> list[Track]:
    """Split frames, sorted by dish, well and run, into one track per embryo."""
    starts = [np.fmin.reduce(hours[dish == index], initial=np.inf) for index in range(len(dishes))]
    stays: list[_Stay] = []
    edges = np.flatnonzero(np.diff(dish) | np.diff(well)) + 1
    for frames in np.split(np.arange(len(dish)), edges) if len(dish) else []:
        index = dish[frames[0]]
        late = min(starts) + LATE_DISH_HOURS <= starts[index] < np.inf
        stays += _stays(dishes[index], int(well[frames[0]]), late, frames, run, quality, hours)

    tracks = [Track(*stay[:3]) for stay in stays if stay.unidentified]
    by_embryo: dict[str, list[_Stay]] = {}
    for stay in stays:
        if not stay.unidentified:
            by_embryo.setdefault(stay.embryo_id, []).append(stay)
    for embryo_id, visits in by_embryo.items():
        tracks += _join(embryo_id, visits, hours)
    return sorted(
        (
            track._replace(frames=track.frames[np.argsort(hours[track.frames], kind="stable")])
            for track in tracks
            if len(track.frames)
        ),
        key=lambda track: track.embryo_id,
    )


def _stays(
    facts: DishFacts,
    well: int,
    late: bool,
    frames: Indices,
    run: Indices,
    quality: Indices,
    hours: Hours,
) -> list[_Stay]:
    """Cut one well's frames wherever its occupant may have changed."""
    name = embryo_name(facts.dish_id, well)
    moves = {
        int(np.searchsorted(run[frames], from_run)): embryo_id
        for (moved_to, from_run), embryo_id in sorted(facts.moves.items())
        if moved_to == well
    }
    cuts = {0: _Stay(name, frames, LATE_DISH if late else None)}
    for vacated, refilled in _refills(quality[frames], hours[frames]):
        if not any(vacated <= position <= refilled for position in moves):
            cuts[refilled] = _Stay(name, frames, REFILLED)
    cuts |= {position: _Stay(embryo, frames, None, True) for position, embryo in moves.items()}
    edges = sorted(cuts)
    parts = zip(edges, np.split(frames, edges[1:]), strict=True)
    return [cuts[edge]._replace(frames=part) for edge, part in parts if len(part)]


def _refills(quality: Indices, hours: Hours) -> list[tuple[int, int]]:
    """Give where the well emptied and where it filled again, each time that it stood empty."""
    # With no rim in view a vacated well is never called empty, but it may still be refilled.
    empty = np.flatnonzero(np.isin(quality, (Quality.EMPTY, Quality.NOT_FOUND)))
    if len(empty) < 2:
        return []
    occupied = np.flatnonzero(quality == Quality.GOOD)
    next_occupied = np.searchsorted(occupied, empty)
    refills = []
    for position in np.unique(next_occupied[next_occupied < len(occupied)]):
        spell = empty[next_occupied == position]
        if hours[spell[-1]] - hours[spell[0]] >= STANDING_EMPTY_HOURS:
            vacated = occupied[position - 1] + 1 if position else 0
            refills.append((int(vacated), int(occupied[position])))
    return refills


def _join(embryo_id: str, visits: list[_Stay], hours: Hours) -> list[Track]:
    """An embryo is in one well at a time: whatever its old well shows later is something else."""
    visits.sort(key=lambda stay: (stay.moved_in, np.nan_to_num(hours[stay.frames[0]], nan=np.inf)))
    kept, left_behind = [visits[-1].frames], []
    left_at = np.inf
    for stay, following in zip(visits[-2::-1], visits[::-1], strict=False):
        left_at = np.fmin(left_at, hours[following.frames[0]])
        after = hours[stay.frames] >= left_at
        kept.append(stay.frames[~after])
        left_behind.append(Track(embryo_id, stay.frames[after], MOVED_ON))
    return [Track(embryo_id, np.concatenate(kept), None), *left_behind]
