"""What a source has to say about a dish, beside its frames."""

from embryostream.schemas.changes import IntervalAssumed, RecordSet
from embryostream.schemas.records import Record

NO_INTERVAL = IntervalAssumed(minutes=None)
"""What holds for a dish until a source says otherwise."""


def statements(record: Record | None, interval: float | None) -> list[RecordSet | IntervalAssumed]:
    """The record comes first, so that the dish is in its cycle before anything is scored."""
    return [*([RecordSet(record=record)] if record else []), IntervalAssumed(minutes=interval)]
