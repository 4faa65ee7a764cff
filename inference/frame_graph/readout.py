"""From either network's maps to outlines: x and y of a centre, then RAYS distances.

All are in shares of the picture that the network saw. An absent outline is all zeros. `format_1`
keeps two small errors that the bundles of such a network learned with.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from embryostream.inference.morphology.heads import TYPICAL_RADIUS
from embryostream.schemas.morphology import IN_WELL, INSIDE_ZONA, ZONA
from embryostream.storage.frame_table import RAYS

FAINTEST_CENTRE = 0.06
NEAREST_CENTRES = 0.25
"""In radii. Two centres nearer than this are one instance."""
_LONGEST_RAY, _STEPS_PER_CELL = 0.8, 2.5


class Proposals(NamedTuple):
    """The instance that each cell of a map would be the centre of, as [n, ..., cells]."""

    strength: Tensor
    centres: Tensor
    rays: Tensor


def proposals(maps: Tensor) -> Proposals:
    grid = maps.shape[-1]
    middles = torch.arange(grid, device=maps.device) + 0.5
    places = torch.stack(torch.meshgrid(middles, middles, indexing="xy")).flatten(1)
    flat = maps.flatten(2)
    rays = flat[:, 3:].clamp(max=2).exp() * (TYPICAL_RADIUS / grid)
    return Proposals(flat[:, 0].sigmoid(), (flat[:, 1:3] + places) / grid, rays)


def instances(maps: Tensor, count: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Give each picture's `count` clearest instances in `most` slots, and their mean strength."""
    heat, each = maps[:, :1], proposals(maps)
    peaks = (heat >= functional.max_pool2d(heat, 3, 1, 1)).flatten(1)
    strength, cells = (each.strength * peaks).topk(2 * most + 2)
    centres, rays = (
        part.gather(2, cells[:, None].expand(-1, part.shape[1], -1)).mT for part in each[1:]
    )
    order = torch.arange(cells.shape[1], device=maps.device)
    stronger = (order < order[:, None]).float()
    apart = (centres[:, :, None] - centres[:, None]).square().sum(-1).sqrt()
    repeats = ((apart <= NEAREST_CENTRES * rays.mean(-1, keepdim=True)) * stronger).sum(-1)
    kept = ((strength > FAINTEST_CENTRE) & (repeats == 0)).float()
    slot = (kept[:, None] * stronger).sum(-1)
    chosen = (slot[:, None] == order[:most, None]) * (kept * (slot < count[:, None]))[:, None]
    outlines = torch.cat([centres, rays.expand(-1, -1, RAYS)], -1)
    total = (chosen * strength[:, None]).sum((1, 2))
    return (chosen[..., None] * outlines[:, None]).sum(2), total / count.clamp(min=1)


def well_outline(zona: Tensor, *, format_1: bool = False) -> Tensor:
    """Take the logits of the zona's segmentation."""
    return _outlines(zona, zona.softmax(1)[:, IN_WELL:].sum(1), (IN_WELL,), format_1)


def zona_outlines(zona: Tensor, *, format_1: bool = False) -> Tensor:
    """Give the zona's outer face and its inner one."""
    inside, width = zona.softmax(1)[:, INSIDE_ZONA:], zona.shape[-1] // 4 | (not format_1)
    wider = functional.pad(inside, (width // 2, (width - 1) // 2) * 2, "reflect")
    # Weighted by its surroundings, so that a speck far away does not pull at the centre.
    weights = inside * functional.avg_pool2d(wider, width, 1).square()
    return _outlines(zona, weights[:, 0], (ZONA, INSIDE_ZONA), format_1)


def radii(outlines: Tensor) -> Tensor:
    """Give the radius of a circle of the same area."""
    return outlines[..., 2:].square().mean(-1).sqrt()


def moved(outlines: Tensor, window: Tensor, into: Tensor) -> Tensor:
    """Turn shares of one window into shares of another."""
    scale = (window[:, 2:] / into[:, 2:])[:, None]
    shift = functional.pad((window[:, :2] - into[:, :2]) / into[:, 2:], (0, RAYS))[:, None]
    return (outlines * scale + shift) * (radii(outlines) > 0)[..., None]


def _outlines(zona: Tensor, weights: Tensor, parts: tuple[int, ...], format_1: bool) -> Tensor:
    """Measure from the weights' centre to where each ray first leaves each part."""
    grid, device = zona.shape[-1], zona.device
    middles = (torch.arange(grid, device=device) + 0.5) / grid
    sums = torch.stack([weights.sum(1), weights.sum(2)], 1)
    centre = (sums * middles).sum(2) / sums.sum(2).clamp(min=1e-12)

    steps = round(_STEPS_PER_CELL * grid)
    angles = torch.arange(RAYS, device=device) * (math.tau / RAYS)
    lengths = (torch.arange(steps, device=device) + 0.5) * (_LONGEST_RAY / steps)
    fan = torch.stack([angles.cos(), angles.sin()], -1)[:, None] * lengths[:, None]
    points = 2 * (centre[:, None, None] + fan) - 1
    chances = functional.grid_sample(zona, points, align_corners=False).softmax(1)
    inside = torch.stack([chances[:, part:].sum(1) for part in parts], 1)
    if not format_1:  # Rays end at the picture's edge.
        inside = inside * (points.abs().amax(-1) < 1)[:, None]
    # A running minimum, in doubling strides because ONNX has no such operator.
    for stride in (2**power for power in range(math.ceil(math.log2(steps)))):
        inside = torch.minimum(inside, functional.pad(inside[..., :-stride], (stride, 0), value=1))
    rays = inside.sum(-1) * (_LONGEST_RAY / steps)
    return torch.cat([centre[:, None].expand(-1, len(parts), -1), rays], -1)
