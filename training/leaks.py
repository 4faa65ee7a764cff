"""Find record fields that were filled in after the outcome was known."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

from embryostream.schemas.errors import InputError
from embryostream.training.examples import Example
from embryostream.training.inputs import columns_of

LEAKING_AUC = 0.78
HONEST_AUC = 0.65
"""About what age reaches among transfers, and no other single field comes near it."""
HONEST_RATE = 0.7
"""No group of transfers that can be told during culture gives births more often than this."""
LOWEST_HONEST_RATE = 0.05
"""Only age, which is spared the test, can foretell a rate below this."""
CHANCE_OF_FALSE_ALARM = 1e-5
_BINS = _PARTS = 8


def refuse_leaks(examples: Sequence[Example], place: object) -> None:
    if found := leaks(examples):
        causes = "; ".join(f"{name} {cause}" for name, cause in found.items())
        raise InputError(
            f"{place}: these fields give the outcome away, so they cannot have been known during "
            f"culture: {causes}. Take them out of the --mapping, or list their columns in `ignore`."
        )


def leaks(examples: Sequence[Example]) -> dict[str, str]:
    """Judge each field alone, on one embryo of each transfer. A blank is a value like another."""
    transfers = {
        (e.cycle_id, e.outcome.transfer_id or e.outcome.transferred_on or e.embryo_id): e
        for e in examples
        if e.transferred
    }.values()
    born = np.array([bool(example.outcome.births_per_embryo) for example in transfers])
    if born.all() or not born.any():
        return {}
    columns = columns_of([example.record for example in transfers])
    causes = {name: _cause(name, _groups(values), born) for name, values in columns.items()}
    return {name: cause for name, cause in causes.items() if cause}


def _groups(values: Sequence[float | str | None]) -> NDArray[np.int64]:
    """Number the values from 1, with many numbers cut into bins. Blanks are 0."""
    given = np.array([value for value in values if value is not None])
    distinct, codes = np.unique(given, return_inverse=True)
    if given.dtype.kind == "f" and len(distinct) > _BINS:
        codes = np.searchsorted(np.quantile(given, np.arange(1, _BINS) / _BINS), given)
    groups = np.zeros(len(values), np.int64)
    groups[[value is not None for value in values]] = codes + 1
    return groups


def _cause(name: str, groups: NDArray[np.int64], born: NDArray[np.bool_]) -> str | None:
    # 1. It tells births from failures, as a pregnancy test does. Each transfer is foretold by the
    #    others of its group, so that many small groups cannot learn the outcomes by heart.
    sizes, births = np.bincount(groups), np.bincount(groups, born)
    parts, foretold = np.argsort(np.argsort(born, stable=True)) % _PARTS, np.zeros(len(born))
    for part in range(_PARTS):
        own = parts == part
        other_births = births - np.bincount(groups[own], born[own], len(sizes))
        others = sizes - np.bincount(groups[own], minlength=len(sizes))
        foretold[own] = ((other_births + born.mean()) / (others + 1))[groups[own]]
    auc = roc_auc_score(born, foretold)
    error = np.sqrt((1 / born.sum() + 1 / (~born).sum()) / 12)
    if auc > max(LEAKING_AUC, HONEST_AUC + 2.5 * error):
        return f"alone has an AUC of {auc:.2f}"

    # 2. Some value, or having one at all, all but assures a birth, as a second twin's weight does.
    sizes, births = np.append(sizes, sizes[1:].sum()), np.append(births, births[1:].sum())
    honest = np.full(len(sizes), max(HONEST_RATE, (1 + born.mean()) / 2))
    if births[-1] == sizes[-1]:
        honest[-1] = born.mean()  # Whether a cell is filled in should say nothing at all.
    chances = binom.sf(births - 1, sizes, honest)
    if chances[worst := chances.argmin()] < CHANCE_OF_FALSE_ALARM:
        return f"singles out {sizes[worst]:,} transfers, of which {births[worst]:,.0f} gave a birth"

    # 3. Some value, or having one at all, rules a birth out, as a miscarriage does.
    honest = np.append(np.full(len(sizes) - 1, min(LOWEST_HONEST_RATE, born.mean())), born.mean())
    chances = np.where(births == 0, (1 - honest) ** sizes, 1)
    if chances[worst := chances.argmin()] < CHANCE_OF_FALSE_ALARM and name != "age":
        return f"singles out {sizes[worst]:,} transfers, of which none gave a birth"
    return None
