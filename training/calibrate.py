"""Turn a member's raw output into a rate of birth, by day of culture, on patients it never saw."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from embryostream.inference.bundle import Ensemble, calibrated
from embryostream.inference.manifest import Calibration, RecordFields
from embryostream.inference.tokens import history_frames
from embryostream.schemas.records import MAX_HOURS
from embryostream.training.examples import Example

KNOTS = int(MAX_HOURS / 24) + 1
HOURS_PER_POINT = 6.0
SMOOTHNESS = 8.0
"""Ties each day to its neighbours, so that a day with few embryos borrows from them."""


def calibrate(
    ensemble: Ensemble, member: int, fields: RecordFields, held_out: Sequence[Example]
) -> Calibration:
    """Fit twice: on the labels, then with a stand-in for each embryo that has none.

    Every arrest has a label, but only some of the embryos that went on do. So on day 3 the labelled
    ones alone look far worse than the dish does. An unlabelled embryo stands in with its own last
    score, made when arrest was plain to see.
    """
    asked = [
        np.union1d(history_frames(e.hours, HOURS_PER_POINT), len(e.hours) - 1) for e in held_out
    ]
    questions = [e.question(fields, frames) for e, frames in zip(held_out, asked, strict=True)]
    logits = torch.from_numpy(np.concatenate(ensemble.logits(questions, member))[:, 0])
    hours = torch.from_numpy(np.concatenate([q.hours[q.asked] for q in questions])).float()
    counts = torch.tensor([len(frames) for frames in asked])
    labels = torch.tensor([np.nan if e.label is None else e.label for e in held_out])

    known = labels.isfinite().repeat_interleave(counts)
    slope, intercept = _fit(logits[known], hours[known], labels.repeat_interleave(counts)[known])
    last = counts.cumsum(0) - 1
    final_scores = calibrated(logits[last], hours[last], slope, intercept).sigmoid()
    filled = torch.where(labels.isfinite(), labels, final_scores)
    slope, intercept = _fit(logits, hours, filled.repeat_interleave(counts))
    return Calibration(slope=slope.tolist(), intercept=intercept.tolist())


def _fit(logits: Tensor, hours: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    # The slope is kept positive, so calibration can never turn a ranking over.
    knots = torch.zeros(2, KNOTS, requires_grad=True)
    optimiser = torch.optim.LBFGS([knots], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        predicted = calibrated(logits, hours, knots[0].exp(), knots[1])
        misfit = functional.binary_cross_entropy_with_logits(predicted, labels, reduction="sum")
        roughness = SMOOTHNESS * knots.diff().square().sum() + 0.05 * knots.square().sum()
        total = misfit * HOURS_PER_POINT / 24 + roughness
        total.backward()
        return total

    optimiser.step(loss)
    return knots[0].detach().exp(), knots[1].detach()
