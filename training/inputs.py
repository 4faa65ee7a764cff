"""What the training embryos' records and frames look like."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from sklearn.covariance import ledoit_wolf

from embryostream.inference.bundle import Ensemble
from embryostream.inference.manifest import Fields, NumericField, RecordFields
from embryostream.inference.morphology.growth import FEATURES
from embryostream.schemas.inputs import Inputs, reads
from embryostream.schemas.morphology import PIXEL_POWERS
from embryostream.schemas.records import CATEGORY_FIELDS, NUMERIC_FIELDS, Record
from embryostream.training.examples import Example

FEWEST_CYCLES_WITH_VALUE = 5
SCALED_VARIANCE = 64
"""Summed over a frame's numbers; the noise added in training is set against it."""
MOST_NUMBERS = 20_000_000
"""Of the frames from which the scaling is learned: 100,000 of DeiT-Ti's."""
FAMILIAR_MARGIN = 1.35
"""A frame is unfamiliar this many times beyond the distance that 99% of held-out frames keep."""


def fields_for(examples: Sequence[Example], inputs: Inputs) -> Fields:
    records = _record_fields(examples if reads(inputs, "e") else [])
    table = np.concatenate([example.features for example in examples])
    columns = (column[np.isfinite(column)] for column in table.T)
    features = {
        name: _numeric(values)
        for name, values in zip(FEATURES, columns, strict=False)
        # A size in pixels or frame sides would tie the bundle to one instrument.
        if len(np.unique(values)) >= 2 and name not in PIXEL_POWERS
    }
    return Fields(record_fields=records, features=features)


def columns_of(records: Sequence[Record]) -> dict[str, list[float | str | None]]:
    """Give every model field that any record has, the lab's own included."""
    columns = {
        name: [record.value(name) for record in records]
        for name in (*NUMERIC_FIELDS, *CATEGORY_FIELDS)
    }
    extras = [dict(record.extra) for record in records]
    for name in sorted({name for extra in extras for name in extra}):
        columns[name] = [extra.get(name) for extra in extras]
    return {name: column for name, column in columns.items() if column.count(None) < len(column)}


def _numeric(values: ArrayLike) -> NumericField:
    numbers = np.asarray(values, float)
    lowest, highest = np.quantile(numbers, [0.005, 0.995])
    return NumericField(mean=numbers.mean(), spread=numbers.std(), lowest=lowest, highest=highest)


def _record_fields(examples: Sequence[Example]) -> RecordFields:
    """Keep the fields that enough cycles fill in, and fill in differently."""
    records = list({example.cycle_id: example.record for example in examples}.values())
    # A field that almost nobody fills in may leak the outcome with too few rows to show it.
    fewest = max(FEWEST_CYCLES_WITH_VALUE, len(records) // 1000)
    numeric, categories = {}, {}
    for name, column in columns_of(records).items():
        values = [value for value in column if value is not None]
        if len(values) < fewest or len(set(values)) < 2:
            continue
        if any(isinstance(value, str) for value in values):
            categories[name] = tuple(sorted({v for v in values if isinstance(v, str)}))
        else:
            numeric[name] = _numeric(values)
    return RecordFields(numeric=numeric, categories=categories)


def learn_frames(ensemble: Ensemble, examples: Sequence[Example]) -> None:
    """Set the ensemble's centre, its input scaling and its measure of distance."""
    films = [film for example in examples for film in (example.vectors, *example.turned)]
    stride = 1 + sum(film.size for film in films) // MOST_NUMBERS
    sampled = [film[index % stride :: stride] for index, film in enumerate(films)]
    vectors = np.concatenate(sampled, dtype=np.float64)
    covariance = ledoit_wolf(vectors)[0]
    typical = covariance.diagonal().mean()
    # Embryos' first frames differ by little but optics. Directions that vary no more than those
    # do would let a member learn embryos by heart, so they are turned down.
    optics = ledoit_wolf(np.array([film[0] for film in films], np.float64))[0]
    ratios, directions = eigh(covariance, optics + 0.02 * typical * np.eye(len(optics)))
    # With a frame or two for each embryo no direction stands out, and then all count alike.
    weights = (1 - 1 / ratios).clip(min=0) if ratios.max() > 1.05 else 1
    scaling = directions / ratios**0.25 * weights
    scaling /= np.sqrt(np.trace(scaling.T @ covariance @ scaling) / SCALED_VARIANCE)
    first = len(ensemble.whitening)
    variances, axes = np.linalg.eigh(covariance[:first, :first])
    padded = variances + 0.05 * variances.mean()
    whitening = axes / np.sqrt(padded * np.mean(variances / padded))
    for name, value in {
        "mean": vectors.mean(0),
        "scaling": scaling,
        "whitening": whitening,
    }.items():
        # Bundles store half precision; rounding now trains on exactly what will be served.
        ensemble.get_buffer(name).copy_(torch.from_numpy(value).half())


def familiar_distance(ensemble: Ensemble, held_out: Sequence[Example]) -> float:
    distances = np.concatenate([ensemble.distance(example.vectors) for example in held_out])
    return round(FAMILIAR_MARGIN * float(np.quantile(distances, 0.99)), 3)
