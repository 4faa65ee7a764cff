"""How far the network's answers are from a batch of lessons. What is not labelled costs nothing."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from embryostream.inference.morphology.heads import CLEAR, TYPICAL_RADIUS
from embryostream.inference.morphology.network import Heads
from embryostream.schemas.morphology import MOST_CELLS, MOST_PRONUCLEI
from embryostream.storage.frame_table import RAYS
from embryostream.training.morphology.finder_lessons import FinderLesson
from embryostream.training.morphology.lessons import NOT_LABELLED, Lesson

CENTRE_SPREAD = 1.2
"""In grid cells."""
_LONGEST_RAY, _RAY_STEPS = 0.56, 48


def morphology_losses(heads: Heads, batch: Lesson[Tensor], clarity: Tensor) -> dict[str, Tensor]:
    clear = clarity == CLEAR
    zona = functional.interpolate(heads["zona"], batch.zona.shape[1:], mode="bilinear")
    counts = heads["pronucleus_count"].log_softmax(1).where(batch.pronucleus_counts, -1e4)
    measured = torch.cat([heads["fragmentation"] / 3, heads["grades"]], 1)
    expected = torch.cat([batch.measures[:, :1] / 3, batch.measures[:, 1:]], 1)
    error = (measured - expected.nan_to_num()).square() * (expected.isfinite() & clear[:, None])
    cells, pronuclei = (
        _instances(heads[kind], *_outlines(bits, most)) * (wanted & clear)
        for kind, bits, most, wanted in (
            ("cells", batch.cells, MOST_CELLS, batch.outlined[:, 0]),
            ("pronuclei", batch.pronuclei, MOST_PRONUCLEI, batch.outlined[:, 1]),
        )
    )
    return {
        "stage": 2 * _misfit(heads["stage"], batch.stage, clear, smoothing=0.01),
        "clarity": _misfit(heads["clarity"], clarity, torch.ones_like(clear)),
        "expansion": _misfit(heads["expansion"], batch.expansion, clear),
        "count": -1.5 * (counts.logsumexp(1) * clear).mean(),
        "measures": 6 * error.sum(1).mean(),
        "zona": 2 * _misfit(zona, batch.zona, clear[:, None, None]),
        "cells": 0.5 * cells.mean(),
        "pronuclei": 2 * pronuclei.mean(),
    }


def finder_losses(heads: Heads, batch: FinderLesson[Tensor]) -> dict[str, Tensor]:
    centres, radii = batch.embryos[..., :2], batch.embryos[..., 2:]
    # The centre of a large embryo is not known to within a cell, nor need it be.
    spread = (0.22 * radii[:, 0, 0] * heads["embryos"].shape[-1]).clamp(min=0.9)
    embryos = _instances(heads["embryos"], radii[..., 0] > 0, centres, radii, spread)
    said = torch.cat([heads["empty_well"], heads["blurred"]], 1)
    truth = torch.stack([batch.empty_well, batch.blurred], 1).float()
    return {
        "embryos": 2 * embryos.mean(),
        "zona": 2 * _misfit(heads["zona"], batch.zona, batch.zona != NOT_LABELLED),
        "whole": functional.binary_cross_entropy_with_logits(said, truth),
    }


def _misfit(logits: Tensor, labels: Tensor, wanted: Tensor, smoothing: float = 0) -> Tensor:
    labels = labels.long().where(wanted, NOT_LABELLED)
    each = functional.cross_entropy(
        logits, labels, ignore_index=NOT_LABELLED, reduction="none", label_smoothing=smoothing
    )
    return each.mean()


def _instances(
    maps: Tensor, present: Tensor, centres: Tensor, rays: Tensor, spread: Tensor | None = None
) -> Tensor:
    """Give each picture's loss, from true centres and rays in shares of its side."""
    grid = maps.shape[-1]
    spread = maps.new_full((len(maps),), CENTRE_SPREAD) if spread is None else spread
    places = torch.arange(grid, device=maps.device) + 0.5
    across, down = (
        ((centres[..., axis, None] * grid - places) / spread[:, None, None]).square()
        for axis in (0, 1)
    )
    # Held above the numbers too small for a CPU to multiply quickly.
    nearness = (-0.5 * (across[..., None, :] + down[..., None]).clamp(max=60)).exp()
    heat, owner = (nearness * present[..., None, None]).max(1)

    misplaced = functional.binary_cross_entropy_with_logits(maps[:, 0], heat, reduction="none")
    misplaced = misplaced * (maps[:, 0].sigmoid() - heat).abs()
    if maps.shape[1] < 3 + RAYS:
        rays = rays.mean(-1, keepdim=True)
    shapes = torch.cat([centres * grid, (rays * grid / TYPICAL_RADIUS).clamp(min=0.1).log()], -1)
    chosen = owner.flatten(1)[:, None].expand(-1, shapes.shape[-1], -1)
    expected = shapes.mT.gather(2, chosen).unflatten(2, (grid, grid))
    offsets = expected[:, :2] - torch.stack(torch.meshgrid(places, places, indexing="xy"))
    misshapen = 0.1 * (maps[:, 1:3] - offsets).abs().mean(1)
    misshapen += 1.2 * (maps[:, 3:] - expected[:, 2:]).abs().mean(1)
    each: Tensor = (0.15 * misplaced + 0.3 * heat * misshapen).sum((1, 2))
    return each * (CENTRE_SPREAD / spread.clamp(min=CENTRE_SPREAD)).square()


@torch.no_grad()
def _outlines(bits: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give which instances there are, their centres and their rays, in shares of the side."""
    device, side = bits.device, bits.shape[-1]
    numbers = torch.arange(most, device=device, dtype=torch.uint8)[:, None, None]
    masks = ((bits[:, None] >> numbers) & 1).float()
    places = (torch.arange(side, device=device) + 0.5) / side
    columns, rows = masks.sum(2), masks.sum(3)
    areas = rows.sum(2)
    centres = torch.stack([columns @ places, rows @ places], -1) / areas.clamp(min=1)[..., None]

    angles = torch.arange(RAYS, device=device) * (math.tau / RAYS)
    steps = (torch.arange(_RAY_STEPS, device=device) + 0.5) * (_LONGEST_RAY / _RAY_STEPS)
    fan = torch.stack([angles.cos(), angles.sin()], -1)[:, None] * steps[:, None]
    points = 2 * (centres.flatten(0, 1)[:, None, None] + fan) - 1
    along = functional.grid_sample(masks.flatten(0, 1)[:, None], points, align_corners=False)
    rays = along.sum(-1).view(-1, most, RAYS) * (_LONGEST_RAY / _RAY_STEPS)
    return areas > 4, centres, rays
