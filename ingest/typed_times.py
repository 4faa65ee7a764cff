"""Dates and times as people type them. Errors never quote the cell, which may be a birth date."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache

from dateutil import parser

from embryostream.ingest.cells import MAX_CELL_LENGTH, number
from embryostream.schemas.identifiers import dish_day

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
_YEAR_LAST = re.compile(r"(?:[^\W\d]+,? )?(\d\d?)([./-]) ?(\d\d?)\2 ?\d{2,4}(?!\d)")
_DAY_AND_CLOCK = re.compile(r"(\d\d?([./-])\d\d?\2\d{4}) (\d\d?):(\d\d)(?::(\d\d))?")
_SHORT_YEAR = re.compile(r"\d\d([./-])\d\d?\1\d\d(?!\d)")
_SPAN = re.compile(r" (\d\d?):(\d\d) ?- ?(\d\d?):(\d\d)$")
_SPREADSHEET_DAY = re.compile(r"\d{5}([.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - wall-clock time
_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1)  # noqa: DTZ001
_EITHER_ORDER = (
    "could have the day or the month first: write the year first, as 2024-01-31, "
    'or put dates = "day first" in the mapping'
)


class TimeReader:
    """Reads one file's times. Its unambiguous dates show whether the others put the day first."""

    def __init__(self, cells: Iterable[str], zone: tzinfo | None, order: str | None = None) -> None:
        self._cells, self._zone, self._order = cells, zone, order

    def read(self, text: str, dish_id: str = "", midnight: bool = True) -> datetime:
        """If day and month could be either way round, the date in the dish's name may settle it."""
        readings = self._readings(text, dish_id)
        moments = [moment for moment, has_time in readings if has_time]
        if len(moments) < len(readings):
            raise ValueError("needs both a date and a time of day, as in 2024-01-31 14:30")
        if len(moments) > 1 and (near := dish_day(dish_id)):
            moments = [moment for moment in moments if abs((moment.date() - near).days) <= 7]
        if len(moments) != 1:
            raise ValueError(_EITHER_ORDER)
        moment = moments[0]
        if moment.tzinfo is None:
            # Databases pad a bare date with 00:00:00, and spreadsheets with 0:00 or 12:00 AM.
            if not midnight and moment.time() == time() and not text.endswith(" 00:00"):
                raise ValueError("is probably only a date: give its time, or 00:00 for midnight")
            moment = datetime.combine(moment, moment.time(), self._zone)
            if moment.timestamp() != moment.replace(fold=1).timestamp():
                raise ValueError("falls in a change of daylight saving: add its offset, as +01:00")
        return moment.astimezone(UTC)

    def day(self, text: str, dish_id: str) -> date:
        days = [moment.date() for moment, _ in self._readings(text, dish_id)]
        if len(days) > 1 and (not_before := dish_day(dish_id)):
            days = [day for day in days if day >= not_before]
        if len(days) != 1:
            raise ValueError(_EITHER_ORDER)
        return days[0]

    @cached_property
    def _day_first(self) -> set[bool]:
        """Found only when a date needs it, since that takes another pass over the file."""
        if self._order:
            return {self._order == "day first"}
        orders = set()
        for found in filter(None, map(_YEAR_LAST.match, self._cells)):
            if int(found[3]) > 12:
                orders.add(False)
            elif int(found[1]) > 12 or found[2] == ".":
                orders.add(True)
        return orders or {True, False}

    def _readings(self, text: str, dish_id: str) -> list[tuple[datetime, bool]]:
        """Give each moment that the text could mean, and whether it has a time of day."""
        if span := _SPAN.search(text):  # Its end would be read as a zone's offset.
            hour, minute, end_hour, end_minute = map(int, span.groups())
            if 0 <= 60 * (end_hour - hour) + end_minute - minute <= 120:
                raise ValueError("is a span of time: give one moment, as 2024-01-31 14:30")
        try:
            if iso := _ISO.fullmatch(text):  # A hundred times faster than the general parser.
                readings = [(datetime.fromisoformat(text), bool(iso[1]))]
            elif serial := _SPREADSHEET_DAY.fullmatch(text):
                since = timedelta(seconds=round(number(text) * 86400))
                readings = [(_SPREADSHEET_EPOCH + since, bool(serial[1]))]
            else:
                orders = self._day_first if _YEAR_LAST.match(text) else {False}
                readings = list({_parsed(text, day_first) for day_first in orders})
        except (ValueError, ArithmeticError):
            raise ValueError("is not a date: write it as 2024-01-31 14:30") from None
        for moment, _ in readings:
            if not 1970 < moment.year < 2200:
                raise ValueError("is not in a plausible year")
            # 24-01-15 is read as a day in 2015, which a dish of 2024 shows to be wrong.
            near = dish_day(dish_id) if _SHORT_YEAR.match(text) else None
            if near and moment.year < near.year - 1:
                raise ValueError("could have the year first or last: write it in full")
        return readings


@lru_cache(maxsize=4096)
def _parsed(text: str, day_first: bool) -> tuple[datetime, bool]:
    if len(text) > MAX_CELL_LENGTH:
        raise ValueError("too long")
    if plain := _DAY_AND_CLOCK.fullmatch(text):  # The parser is slow, and many rows share a day.
        hour, minute, second = (int(part or 0) for part in plain.group(3, 4, 5))
        return _parsed(plain[1], day_first)[0].replace(
            hour=hour, minute=minute, second=second
        ), True
    # The parser fills gaps from its default, so two defaults show whether anything was left out.
    one, other = (
        parser.parse(text, default=default, dayfirst=day_first, tzinfos=_offset_only)
        for default in _DEFAULTS
    )
    if one.date() != other.date():
        raise ValueError("no whole date")
    return one, one == other


def _offset_only(name: str | None, offset: int | None) -> tzinfo | None:
    # Abbreviations such as CST name several zones, and the parser reads GMT+1 with its sign turned.
    if name and (offset is None or offset != 0):
        raise ValueError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))
