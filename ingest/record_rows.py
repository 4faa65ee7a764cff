"""One row's cells as a record, whichever format they came from."""

from functools import lru_cache

from embryostream.ingest import cells
from embryostream.ingest.fields import AGES, WORDS
from embryostream.ingest.mapping import LabMapping
from embryostream.ingest.problems import Problem
from embryostream.ingest.sources.names import person_key
from embryostream.ingest.table import Row
from embryostream.ingest.typed_times import TimeReader
from embryostream.schemas.records import CATEGORY_FIELDS, NUMERIC_FIELDS, Record

OLDEST_DONOR = 39
"""An `age` above this in a donor cycle is far more likely to be the recipient's."""
TIMES = ("inseminated_at", "first_frame_at")
PEOPLE = {"patient_id": "patient_key", "egg_provider_id": "egg_provider_key"}

_BUILT_IN = frozenset((*NUMERIC_FIELDS, *CATEGORY_FIELDS))
_EMPTY = Record()


class BadRowError(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class RecordReader:
    def __init__(
        self, lab: LabMapping, times: TimeReader, id_key: bytes, problems: list[Problem]
    ) -> None:
        self._lab, self._times, self._id_key, self._problems = lab, times, id_key, problems
        self._words = {name: WORDS[name] for name in CATEGORY_FIELDS} | {
            name: dict.fromkeys(extra.categories, ())
            for name, extra in lab.extra.items()
            if extra.categories
        }
        self._model_fields = frozenset((*self._words, *lab.measures)) - set(AGES)
        # A register repeats a few values many times. Each is read once, and its rows share it.
        self._value = lru_cache(maxsize=2**14, typed=True)(self._read_value)

    def read(self, row: Row, dish_id: str, cycle_id: str) -> Record:
        values: dict[str, object] = {"cycle_id": cycle_id}
        self._add_people(row, values)
        self._add_times(row, dish_id, values)
        extra = []
        for name, text in row.cells.items():
            if name in self._model_fields:
                named = self._value(name, text)
                if isinstance(named, str):
                    self._problems.append(row.problem(name, named))
                elif name in _BUILT_IN:
                    values[name] = named[1]
                else:
                    extra.append(named)
        values["age"] = self._age(row, values.get("egg_source"))
        values["extra"] = tuple(sorted(extra))
        return _EMPTY.model_copy(update=values)  # Each value has been checked already.

    def _read_value(self, name: str, text: str) -> tuple[str, float | str] | str:
        """Give the name and the value, or else why there is none."""
        try:
            if name in self._words:
                return name, cells.word(text, self._words[name])
            return name, cells.measured(text, self._lab.measures[name], self._lab.decimal_mark)
        except ValueError as error:
            return f"{error}; left out"

    def _add_people(self, row: Row, values: dict[str, object]) -> None:
        for column, name in PEOPLE.items():
            if column in row.cells:
                try:
                    values[name] = person_key(cells.identifier(row.cells[column]), self._id_key)
                except ValueError as error:
                    self._problems.append(row.problem(column, f"{error}; left out"))

    def _add_times(self, row: Row, dish_id: str, values: dict[str, object]) -> None:
        # Every hour of the dish hangs on these, so a bad one takes the row with it.
        for column in (*TIMES, "interval"):
            try:
                if column == "interval" and column in row.cells:
                    values["interval_minutes"] = _interval(row.cells[column])
                elif column in row.cells:
                    values[column] = self._times.read(
                        row.cells[column], dish_id, midnight=column != "inseminated_at"
                    )
            except ValueError as error:
                raise BadRowError(row.problem(column, str(error), drops_row=True)) from None

    def _age(self, row: Row, egg_source: object) -> float | None:
        given = [name for name in AGES if name in row.cells]
        if egg_source == "own":  # Any donor is then the sperm's.
            given = [name for name in given if "donor" not in row.headers.get(name, "").casefold()]
        column = next(iter(given), None)
        if column is None:
            return None
        named = self._value(column, row.cells[column])
        # An egg source that could not be read may well be another word for a donor.
        maybe_donor = egg_source != "own" and "egg_source" in row.cells
        if isinstance(named, str):
            cause = named
        elif column == "patient_age" and egg_source != "own":
            cause = "is the egg provider's age only where egg_source is own; left out"
        elif column == "age" and maybe_donor and float(named[1]) > OLDEST_DONOR:
            cause = "looks like the recipient's: give the donor's as egg_provider_age; left out"
        else:
            return float(named[1])
        self._problems.append(row.problem(column, cause))
        return None


@lru_cache(maxsize=256)
def _interval(text: str) -> float:
    minutes = round(cells.minutes(text), 6)
    try:
        Record(interval_minutes=minutes)
    except ValueError:
        raise ValueError("is not between a minute and a day") from None
    return minutes
