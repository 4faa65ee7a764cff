"""Numbers, intervals and times as people type them.

Errors say what is wrong and never quote the cell, which may hold a name or a birth date.
"""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from dateutil import parser, tz

from embryostream.schemas.settings import parse_minutes

_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CLOCK_SPAN = re.compile(r"(\d\d?):(\d\d):(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d{2,4}\b")
_SPREADSHEET_DAY = re.compile(r"\d{5}[.,]\d+")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - wall-clock time


def number(text: str) -> float:
    # No field reaches a thousand, so a comma can only be a decimal mark.
    if not _NUMBER.fullmatch(text):
        raise ValueError("is not a number")
    return float(text.replace(",", "."))


def minutes(text: str) -> float:
    span = _CLOCK_SPAN.fullmatch(text)
    return int(span[1]) * 60 + int(span[2]) + int(span[3]) / 60 if span else parse_minutes(text)


class TimeReader:
    """Reads one file's times. Its unambiguous dates show whether the others put the day first."""

    def __init__(self, cells: Iterable[str], zone: tzinfo | None) -> None:
        self._zone = zone or tz.tzlocal()
        self._day_first: set[bool] = set()
        for found in filter(None, map(_YEAR_LAST.match, cells)):
            if int(found[3]) > 12:
                self._day_first.add(False)
            elif int(found[1]) > 12 or found[2] == ".":
                self._day_first.add(True)

    def read(self, text: str, near: date | None) -> datetime:
        moment = self._parse(text, near)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone)
            if tz.datetime_ambiguous(moment) or not tz.datetime_exists(moment):
                raise ValueError("falls in a change of daylight saving: add its offset, as +01:00")
        if not 1970 < moment.year < 2200:
            raise ValueError("is not in a plausible year")
        return moment.astimezone(UTC)

    def _parse(self, text: str, near: date | None) -> datetime:
        if _SPREADSHEET_DAY.fullmatch(text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number(text) * 86400))
        orders = (self._day_first or {True, False}) if _YEAR_LAST.match(text) else {False}
        readings = {_whole_time(text, day_first) for day_first in orders}
        if len(readings) > 1 and near:
            readings = {moment for moment in readings if abs((moment.date() - near).days) <= 7}
        if len(readings) != 1:
            raise ValueError("could have the day or the month first: write it as 2024-01-31 14:30")
        return readings.pop()


def _whole_time(text: str, day_first: bool) -> datetime:
    # The parser fills gaps from its default, so two defaults show whether anything was left out.
    defaults = datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1)  # noqa: DTZ001
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_offset_only)
            for default in defaults
        )
    except (ValueError, OverflowError):
        raise ValueError("is not a date and time: write it as 2024-01-31 14:30") from None
    if one != other:
        raise ValueError("needs both a date and a time of day, as in 2024-01-31 14:30")
    return one


def _offset_only(name: str | None, offset: int | None) -> tzinfo | None:
    # Abbreviations such as CST name several zones, and the parser reads GMT+1 with its sign turned.
    if name and (offset is None or offset != 0):
        raise ValueError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))
