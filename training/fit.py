"""Fit one member of the ensemble."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from embryostream.inference.bundle import Ensemble
from embryostream.inference.manifest import Fields
from embryostream.inference.tokens import Question, history_frames, padded, tokenise
from embryostream.inference.transformer import birth_logit
from embryostream.inference.views import TIGHT, View
from embryostream.schemas.inputs import Inputs
from embryostream.training.descent import BATCH, Lesson, Plan, descend
from embryostream.training.examples import Example, R
from embryostream.training.prefixes import HOURS_PER_QUESTION, PrefixSampler

HUBER_DELTA = 0.2
ARREST_WEIGHT = {"huber": 0.1, "log": 1.5}
FRAME_NOISE = 0.6

Batch = list[tuple[R, Question]]


@dataclass(frozen=True)
class Recipe:
    loss: Literal["huber", "log"] = "huber"
    transferred_only: bool = False
    members: int = 3
    epochs: int = 30
    seed: int = 0
    inputs: Inputs = "v+e"
    width: int = 192
    pretraining_epochs: int = 0
    view: View = TIGHT


def fit_member(
    ensemble: Ensemble,
    member: int,
    fields: Fields,
    train: Sequence[Example],
    held_out: Sequence[Example],
    recipe: Recipe,
    plan: Plan,
) -> int:
    """Leave the member at its best epoch on the held-out patients, and give that epoch."""
    device = ensemble.mean.device
    checks = steady_batches(held_out, fields)

    def labels(batch: Batch[Example]) -> Tensor:
        return _each([e.label for e, _ in batch], batch).to(device)

    def losses(model: nn.Module, rng: np.random.Generator) -> Iterator[Tensor]:
        for batch in drawn_batches(train, fields, rng):
            logits = outputs(ensemble, model, batch, FRAME_NOISE)
            misfit = _loss(birth_logit(logits), labels(batch), recipe)
            if not recipe.transferred_only:
                # A birth is mostly luck and an arrest is not, so arrests teach it what to look at.
                went_on = _each([e.transferred for e, _ in batch], batch).to(device)
                misfit += ARREST_WEIGHT[recipe.loss] * _log_loss(logits[:, 0], went_on)
            yield misfit

    @torch.no_grad()
    def judge(model: nn.Module) -> float:
        logits = torch.cat([outputs(ensemble, model, batch) for batch in checks])
        expected = torch.cat([labels(batch) for batch in checks])
        return float(_loss(birth_logit(logits), expected, recipe)) / len(expected)

    return descend(ensemble.members[member], Lesson(len(train), losses, judge), plan)


def outputs(ensemble: Ensemble, model: nn.Module, batch: Batch[R], noise: float = 0) -> Tensor:
    """Give a row for each asked frame of each embryo."""
    tokens = ensemble.scaled(tokenise([question for _, question in batch]))
    if noise:
        history, newest = (t + noise * torch.randn_like(t) for t in (tokens.history, tokens.newest))
        tokens = tokens._replace(history=history, newest=newest)
    rows: Tensor = model(tokens)[padded([np.ones(len(q.asked)) for _, q in batch]) > 0]
    return rows


def drawn_batches(
    embryos: Sequence[R], fields: Fields, rng: np.random.Generator
) -> Iterator[Batch[R]]:
    """Give an epoch, drawing a few batches at a time so that it is never all in memory."""
    sampler, order = PrefixSampler(embryos, fields, rng), rng.permutation(len(embryos))
    for start in range(0, len(order), 8 * BATCH):
        some = [sampler.turned(embryos[index]) for index in order[start : start + 8 * BATCH]]
        batches = _in_batches([(e, q) for e in some if (q := sampler.sample(e)) is not None])
        yield from (batches[index] for index in rng.permutation(len(batches)))


def steady_batches(embryos: Sequence[R], fields: Fields) -> list[Batch[R]]:
    """Ask each embryo, undamaged, at fixed hours, so that epochs can be compared."""
    return _in_batches(
        [(e, e.question(fields, history_frames(e.hours, HOURS_PER_QUESTION))) for e in embryos]
    )


def _in_batches(pairs: Batch[R]) -> list[Batch[R]]:
    """Put embryos of like length together, so that little work goes on padding."""
    pairs = sorted(pairs, key=lambda pair: len(pair[1].hours))
    return [pairs[first : first + BATCH] for first in range(0, len(pairs), BATCH)]


def _each(values: Sequence[float | None], batch: Batch[Example]) -> Tensor:
    counts = torch.tensor([len(question.asked) for _, question in batch])
    return torch.tensor(values, dtype=torch.float32).repeat_interleave(counts)


def _log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")


def _loss(logits: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    if recipe.loss == "log":
        return _log_loss(logits, labels)
    return functional.huber_loss(logits.sigmoid(), labels, reduction="sum", delta=HUBER_DELTA)
