"""What a model bundle says about itself."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from embryostream.schemas.messages import Basis
from embryostream.schemas.records import MAX_HOURS, Frozen, Record

_MEAN_EXCESS = 0.4
"""Of a standard normal variable over its mean."""


class Architecture(Frozen):
    frame_width: int = Field(ge=1, le=4096)
    record_width: int = Field(ge=1, le=4096)
    width: int = Field(default=192, ge=1, le=2048)
    layers: int = Field(default=4, ge=1, le=24)
    heads: int = Field(default=3, ge=1, le=64)
    time_knots: int = Field(default=15, ge=2, le=1024)


class NumericField(Frozen):
    mean: float
    spread: float = Field(gt=0)
    lowest: float
    highest: float


class RecordFields(Frozen):
    """How a record becomes numbers. A missing field is all zeros, never an average value."""

    numeric: dict[str, NumericField]
    categories: dict[str, tuple[str, ...]]

    @property
    def owners(self) -> list[str]:
        """Name the field behind each number; the first number is a constant."""
        numeric = [name for name in self.numeric for _ in ("present", "value")]
        return ["", *numeric, *(name for name, values in self.categories.items() for _ in values)]

    def encode(self, record: Record) -> NDArray[np.float32]:
        numbers = [1.0]
        for name, field in self.numeric.items():
            value = getattr(record, name)
            if value is None:
                numbers += [0, 0]
            else:
                # A network extrapolates wildly, so hold a value to the range that it has seen.
                held = min(max(value, field.lowest), field.highest)
                numbers += [1, (held - field.mean) / field.spread]
        for name, values in self.categories.items():
            numbers += [getattr(record, name) == value for value in values]
        return np.array(numbers, np.float32)

    def age_terms(self, encoded: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give a record's age and its excess over the mean. No age gives the average, 0."""
        present, age = encoded[np.array(self.owners) == "age"] if "age" in self.numeric else (0, 0)
        return np.array([age, max(age, 0) - _MEAN_EXCESS * present], np.float32)

    def used(self, record: Record) -> tuple[str, ...]:
        numeric = [name for name in self.numeric if getattr(record, name) is not None]
        known = [name for name, seen in self.categories.items() if getattr(record, name) in seen]
        return (*numeric, *known)


class Calibration(Frozen):
    """Platt scaling of one member, with a knot at the start of each culture day."""

    slope: tuple[float, ...] = Field(min_length=2)
    intercept: tuple[float, ...] = Field(min_length=2)
    age: tuple[float, float] = (0, 0)
    """The weights of `RecordFields.age_terms`."""


class Manifest(Frozen):
    version: Literal[1] = 1
    basis: Basis
    encoder: str
    preprocessing: str
    inputs: Literal["v+e"] = "v+e"
    architecture: Architecture
    record_fields: RecordFields
    first_hour: float = Field(ge=0)
    last_hour: float = Field(le=MAX_HOURS)
    calibration: tuple[Calibration, ...] = Field(min_length=3, max_length=32)
    familiar_distance: float = Field(gt=0)
    weights_sha256: str = ""
    trained_on: dict[str, int | float | str]
    measured: dict[str, int | float | None]
