"""What the lab does with a cycle's embryos, and what it later learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

import numpy as np

from embryostream.simulator.development import Development

_LOST_TO_FOLLOW_UP = 0.03


@dataclass(frozen=True)
class Outcome:
    fate: Literal["transfer", "freeze", "discard"]
    transfer_id: str | None = None
    births: int | None = None  # of the whole transfer; None is unknown
    transferred_on: date | None = None
    discard_reason: str | None = None


def culture_hours(embryos: Sequence[Development]) -> float:
    """End culture on day 5, or on day 6 or 7 while a usable embryo is still on its way."""
    slowest = max((embryo.t_b for embryo in embryos if embryo.usable), default=0.0)
    return 120.0 if slowest <= 120 else 144.0 if slowest <= 131 else 168.0


def decide_fates(
    rng: np.random.Generator,
    embryos: Sequence[Development],
    births: Sequence[bool],
    *,
    cycle_id: str,
    age: float,
    ended_on: date,
    warmed_share: float,
) -> list[Outcome]:
    """Transfer the best by an embryologist's imperfect eye, and freeze or discard the rest."""
    outcomes = [_freeze_or_discard(embryo) for embryo in embryos]
    merit = [e.icm + e.te - 0.02 * e.t_b + rng.normal(0, 0.3) for e in embryos]
    kept = [index for index, outcome in enumerate(outcomes) if outcome.fate == "freeze"]
    kept.sort(key=lambda index: -merit[index])
    fresh = 2 if rng.random() < (0.1 if age < 38 else 0.3) else 1
    transfers = [kept[:fresh]] if kept else []
    transfers += [[index] for index in kept[fresh:] if rng.random() < warmed_share]
    day = ended_on
    for number, together in enumerate(transfers, start=1):
        known = rng.random() >= _LOST_TO_FOLLOW_UP
        born = sum(births[index] for index in together) if known else None
        for index in together:
            outcomes[index] = Outcome("transfer", f"{cycle_id}-T{number}", born, day)
        day += timedelta(days=int(rng.integers(35, 120)))
    return outcomes


def _freeze_or_discard(embryo: Development) -> Outcome:
    if embryo.pronuclei != 2:
        return Outcome("discard", discard_reason="abnormal")
    if embryo.arrested:
        return Outcome("discard", discard_reason="arrested")
    if embryo.icm + embryo.te < 0.4:
        return Outcome("discard", discard_reason="poor quality")
    return Outcome("freeze")
