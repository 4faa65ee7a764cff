"""The same result: rounding may move a viability by 0.002 and swap ranks that close."""

import time

import numpy as np
import pytest

from embryostream.inference.backends.pipeline import Pipeline
from embryostream.inference.backends.selfcheck import relative_error
from embryostream.inference.backends.weights import find_weights
from embryostream.inference.embedding import Embedding
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.schemas.quality import Quality

ROUNDING = 0.002
_NUMBERS = ("viability", "low", "high")


def eventually(check, seconds=120):
    """Repeat assertions until they hold, and fail with how they last did not."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def assert_same_rows(rows, expected, tolerance=ROUNDING):
    rows, expected = _by_frame(rows), _by_frame(expected)
    assert rows.keys() == expected.keys()
    for frame, want in expected.items():
        _assert_same(rows[frame], want, expected.values(), tolerance)


def assert_same_rankings(rankings, expected):
    assert len(rankings) == len(expected)
    for ranking, want in zip(rankings, expected, strict=True):
        loose = {"embryos": True, "revision": True, "dishes": {"__all__": {"last_frame_at"}}}
        assert ranking.model_dump(exclude=loose) == want.model_dump(exclude=loose)
        entries = {entry.embryo_id: entry for entry in ranking.embryos}
        assert len(entries) == len(want.embryos)
        for entry in want.embryos:
            _assert_same(entries[entry.embryo_id], entry, want.embryos, ROUNDING)


def _by_frame(rows):
    return {(row.dish_id, row.well, row.run): row for row in rows}


def _assert_same(got, want, peers, tolerance):
    loose = {*_NUMBERS, "rank", "tier", "record_effect", "revision"}
    assert got.model_dump(exclude=loose) == want.model_dump(exclude=loose)
    for name in _NUMBERS:
        # Between back ends the promise is for the mean; one member's error is not averaged away.
        allowed = tolerance if name == "viability" or tolerance == ROUNDING else 2 * tolerance
        assert getattr(got, name) == pytest.approx(getattr(want, name), abs=allowed), (got, want)
    if got.rank != want.rank:
        assert got.rank and want.rank, (got, want)
        close = {
            peer.embryo_id
            for peer in peers
            if peer.viability is not None
            and abs(peer.hours - want.hours) <= 2
            and abs(peer.viability - want.viability) <= tolerance
        }
        assert abs(got.rank - want.rank) < len(close), (got, want)


def shipped_pipeline():
    weights = MorphologyWeights.open()
    return Pipeline(
        embedding=Embedding(weights.sha256, video=True, masks=False),
        morphology_weights=weights.file,
        encoder_weights=find_weights(),
    )


def assert_nearly_the_same_rows(table, expected, tolerance):
    """Compare what two back ends made of the same frames."""
    assert table["quality"].tolist() == expected["quality"].tolist()
    table, expected = (each[each["quality"] == Quality.GOOD] for each in (table, expected))
    vectors = (each["vector"].astype(np.float32) for each in (table, expected))
    assert relative_error(*vectors).max() < tolerance
    stages = (each["sight"]["stage"].astype(np.float32) for each in (table, expected))
    assert np.abs(np.subtract(*stages)).max() < 4 * tolerance
