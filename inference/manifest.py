"""What a model bundle says about itself."""

import hashlib
from itertools import compress
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError, model_validator

from embryostream.inference.embedding import CNN, DEIT, Embedding, FrameEncoder
from embryostream.inference.morphology.growth import FEATURES
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.views import BY_PREPROCESSING
from embryostream.schemas.errors import InputError
from embryostream.schemas.inputs import INPUTS_OF, Inputs, Method, reads
from embryostream.schemas.messages import Basis
from embryostream.schemas.records import MAX_HOURS, Frozen, Record

STARTER = Path(__file__).with_name("starter")
MANIFEST = "manifest.json"

_MEAN_EXCESS = 0.4
"""Of a standard normal variable over its mean."""


class Architecture(Frozen):
    frame_width: int = Field(ge=1, le=16384)
    record_width: int = Field(ge=1, le=4096)
    feature_width: int = Field(default=0, ge=0, le=4096)
    width: int = Field(default=192, ge=1, le=2048)
    layers: int = Field(default=4, ge=1, le=24)
    heads: int = Field(default=3, ge=1, le=64)
    time_knots: int = Field(default=15, ge=2, le=1024)


class TabularShape(Frozen):
    settings: dict[str, int | float]
    """What the search chose. Each method has its own."""


class BlastocystShape(Frozen):
    channels: int = Field(ge=1, le=64)
    """Of the first convolution, which the others follow. The paper has 64."""


class NumericField(Frozen):
    mean: float
    spread: float = Field(gt=0)
    lowest: float
    highest: float


def encode_numbers(
    fields: dict[str, NumericField], table: NDArray[np.floating]
) -> NDArray[np.float32]:
    """Give whether each value is there, and its standard score. NaN gives two zeros."""
    scales = np.array([(f.mean, f.spread, f.lowest, f.highest) for f in fields.values()])
    mean, spread, lowest, highest = scales.reshape(-1, 4).T
    # A network extrapolates wildly, so hold a value to the range that it has seen.
    scores = (table.clip(lowest, highest) - mean) / spread
    present = np.isfinite(scores)
    pairs = np.stack([present, np.where(present, scores, 0)], -1, dtype=np.float32)
    return pairs.reshape(len(table), 2 * len(fields))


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
        numbers = encode_numbers(self.numeric, np.array([self._numbers(record)]))
        given = [(record.value(name), values) for name, values in self.categories.items()]
        chosen = [value == each for value, values in given for each in values]
        return np.concatenate([[1], numbers[0], chosen], dtype=np.float32, casting="unsafe")

    def age_terms(self, encoded: NDArray[np.float32]) -> NDArray[np.float32]:
        """Give a record's age and its excess over the mean. No age gives the average, 0."""
        if "age" not in self.numeric:
            return np.zeros(2, np.float32)
        present, age = encoded[1 + 2 * list(self.numeric).index("age") :][:2]
        return np.array([age, max(age, 0) - _MEAN_EXCESS * present], np.float32)

    def used(self, record: Record) -> tuple[str, ...]:
        numeric = compress(self.numeric, np.isfinite(self._numbers(record)))
        known = [name for name, seen in self.categories.items() if record.value(name) in seen]
        return (*numeric, *known)

    def _numbers(self, record: Record) -> list[float]:
        """Text where the bundle learned a number, as after a change of mapping, is missing."""
        values = map(record.value, self.numeric)
        return [np.nan if value is None or isinstance(value, str) else value for value in values]


class Calibration(Frozen):
    """Platt scaling of one member, with a knot at the start of each culture day."""

    slope: tuple[float, ...] = Field(min_length=2)
    intercept: tuple[float, ...] = Field(min_length=2)
    age: tuple[float, float] = (0, 0)
    """The weights of `RecordFields.age_terms`."""


class Fields(Frozen):
    """The two tables that a bundle reads. Each is empty unless its inputs name it."""

    record_fields: RecordFields
    features: dict[str, NumericField] = Field(default_factory=dict)


class Manifest(Fields):
    version: Literal[2] = 2
    basis: Basis
    method: Method = "transformer"
    encoder: FrameEncoder = DEIT
    preprocessing: str
    """Names the view that its encoder sees."""
    morphology_sha256: str
    inputs: Inputs
    architecture: Architecture | TabularShape | BlastocystShape
    first_hour: float = Field(ge=0)
    last_hour: float = Field(le=MAX_HOURS)
    calibration: tuple[Calibration, ...] = Field(min_length=3, max_length=32)
    familiar_distance: float = Field(gt=0)
    weights_sha256: str = ""
    trained_on: dict[str, int | float | str]
    measured: dict[str, int | float | None]

    @model_validator(mode="after")
    def _suits_its_method(self) -> Self:
        shape = {"transformer": Architecture, "cnn": BlastocystShape}.get(self.method, TabularShape)
        if not isinstance(self.architecture, shape) or self.inputs not in INPUTS_OF[self.method]:
            raise ValueError(f"its architecture or inputs are not those of {self.method}")
        if (self.method == "cnn") != (self.encoder.name == CNN):
            raise ValueError(f"its encoder is not that of {self.method}")
        return self

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    @property
    def embedding(self) -> Embedding:
        video, masks = reads(self.inputs, "v"), reads(self.inputs, "v'")
        view = BY_PREPROCESSING[self.preprocessing]
        return Embedding(self.morphology_sha256, video, masks, self.encoder, view)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            manifest = cls.model_validate_json((folder / MANIFEST).read_bytes())
        except OSError as error:
            raise InputError(
                f"{error.filename}: {error.strerror}. "
                "Give --model a folder that `embryostream train` wrote, or `starter`."
            ) from None
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"])) or "its JSON"
            raise InputError(
                f"{folder / MANIFEST}: this release cannot read {where}. "
                "Copy the bundle again, or upgrade embryostream if a newer release wrote it."
            ) from None
        if manifest.preprocessing not in BY_PREPROCESSING:
            raise InputError(
                f"{folder}: was trained with {manifest.preprocessing}, and this release runs "
                f"{' and '.join(BY_PREPROCESSING)}. Train it again."
            )
        return manifest

    def morphology_in(self, folder: Path) -> MorphologyWeights:
        """Open the network that the bundle was trained with. The starter's is the shipped one."""
        weights = MorphologyWeights.open(folder if MorphologyWeights.are_in(folder) else None)
        if weights.sha256 != self.morphology_sha256:
            raise InputError(f"{folder}: lacks its morphology network. Copy it again, whole.")
        return weights


def bundle_folder(name: str) -> Path:
    return STARTER if name == "starter" else Path(name)


def encode_features(
    fields: dict[str, NumericField], table: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Turn rows of FEATURES into two numbers for each that a bundle reads."""
    if not fields:
        return table[:, :0]
    return encode_numbers(fields, table[:, [FEATURES.index(name) for name in fields]])
