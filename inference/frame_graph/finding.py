"""Find the embryo: a look at the whole frame, then a nearer look at the likeliest place."""

from typing import NamedTuple

import torch
from torch import Tensor

from embryostream.inference.frame_graph.readout import moved, proposals, well_outline
from embryostream.inference.frame_graph.sampling import Frames, around
from embryostream.inference.morphology.heads import NEAR_MARGIN, NEAR_SIDE, WHOLE_SIDE
from embryostream.inference.morphology.network import FinderNetwork
from embryostream.schemas.morphology import OUTSIDE_WELL

_LEAST_WALL = 0.05
"""The share of the picture that must lie outside a well for it to have an outline."""
_LEAST_APART = 2.5
"""In cells of the map. Nearer than this, two centres cannot be told apart."""


class Finding(NamedTuple):
    """Strengths and chances run from 0 to 1, one for each frame."""

    extent: Tensor
    """x, y and radius of the embryo, with what has hatched from it, in the frame's pixels."""
    strength: Tensor
    """In the nearer look. A strong first look makes up for one that was poorly framed."""
    first_strength: Tensor
    rival: Tensor
    """The strength of a second embryo."""
    empty_well: Tensor
    blurred: Tensor
    well: Tensor
    """Its outline as [n, 1, ...], in shares of the frame's central square."""
    thumbnail: Tensor


def find(finder: FinderNetwork, frames: Frames) -> Finding:
    whole = frames.whole()
    thumbnail = frames.sampled(whole, WHOLE_SIDE)
    far = finder(thumbnail)
    guess, first_strength, far_rival = _likeliest(far["embryos"], whole)
    # The second look is the same at any size of embryo, so the view that follows from it is too.
    near = around(guess, NEAR_MARGIN)
    extent, strength, near_rival = _likeliest(
        finder(frames.sampled(near, NEAR_SIDE))["embryos"], near
    )

    walled = far["zona"].softmax(1)[:, OUTSIDE_WELL].mean((1, 2)) > _LEAST_WALL
    well = well_outline(far["zona"]) * walled[:, None, None]
    return Finding(
        extent=extent,
        strength=torch.maximum(strength, (first_strength + strength) / 2),
        first_strength=first_strength,
        rival=torch.maximum(far_rival, near_rival),
        empty_well=far["empty_well"][:, 0].sigmoid(),
        blurred=far["blurred"][:, 0].sigmoid(),
        well=moved(well, whole, frames.central_square()),
        thumbnail=thumbnail,
    )


def _likeliest(maps: Tensor, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give the strongest embryo's circle, its strength, and that of the strongest other one."""
    each = proposals(maps)
    circles = torch.cat([each.centres, each.rays], 1)
    strength, cell = each.strength.max(1, keepdim=True)
    best = circles.gather(2, cell[:, None].expand(-1, 3, -1))
    apart = (each.centres - best[:, :2]).square().sum(1).sqrt()
    reach = best[:, 2].clamp(min=_LEAST_APART / maps.shape[-1])
    # A mean of the cells that agree, so that a near tie between two of them moves nothing.
    weights = (each.strength / strength.clamp(min=1e-9) - 0.3).clamp(min=0) * (apart < reach / 2)
    weights = weights.square() + 1e-12
    circle = (circles * weights[:, None]).sum(2) / weights.sum(1, keepdim=True)
    others = (apart > 1.2 * reach) & (each.rays[:, 0] > best[:, 2] / 2)
    circle = circle * window[:, 2:]
    in_pixels = torch.cat([circle[:, :2] + window[:, :2], circle[:, 2:].clamp(min=2)], 1)
    return in_pixels, strength[:, 0], (each.strength * others).amax(1)
