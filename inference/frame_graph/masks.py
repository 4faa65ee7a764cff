"""Draw the paper's three masks from outlines: the zona's segmentation, cells and pronuclei."""

import math

import torch
from torch import Tensor, nn

from embryostream.inference.frame_graph.readout import radii
from embryostream.inference.morphology.outlines import POINTS, smoothing
from embryostream.storage.frame_table import CELLS, INSIDE, PRONUCLEI

_WALL_GREYS = 85, 170, 255
_FILL_GREY, _LINE_GREY = 60, 160
_LINE_REACH = 1.5
"""In pixels, to either side of an outline."""


class Masks(nn.Module):
    smoothing: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        closed = smoothing()[:, [*range(POINTS), 0]]
        self.register_buffer("smoothing", torch.tensor(closed, dtype=torch.float32))

    def forward(self, outlines: Tensor) -> Tensor:
        """Take outlines in shares of the picture, and give [n, 3, side, side]."""
        beyond = self._beyond(outlines)
        present = (radii(outlines) > 0)[..., None, None]
        filled = (0.5 - beyond).clamp(0, 1) * present
        line = (0.5 + _LINE_REACH - beyond.abs()).clamp(0, 1) * present
        zona = torch.zeros_like(filled[:, 0])
        for wall, grey in zip(filled[:, : INSIDE + 1].unbind(1), _WALL_GREYS, strict=True):
            zona = zona + (grey - zona) * wall
        each = _FILL_GREY * filled * (1 - line) + _LINE_GREY * line
        # Overlapping instances add up.
        masks = torch.stack([zona, each[:, CELLS].sum(1), each[:, PRONUCLEI].sum(1)], 1)
        return masks.clamp(max=255)

    def _beyond(self, outlines: Tensor) -> Tensor:
        """Give each pixel's distance outside each outline, as [n, outlines, side, side]."""
        outlines = outlines * self.side
        middles = torch.arange(self.side, device=outlines.device) + 0.5
        x = (middles - outlines[..., :1])[..., None, :]
        y = (middles - outlines[..., 1:2])[..., :, None]
        out = (x * x + y * y + 1e-6).sqrt()
        # Half the angle has a tangent that needs no case for each quadrant.
        turn = (y / (out + x).clamp(min=1e-9)).atan() / math.pi
        point = ((turn + (turn < 0)) * POINTS).clamp(max=POINTS - 1e-3).flatten(2)
        rays, before = (outlines[..., 2:] @ self.smoothing).clamp(min=0), point.floor()
        first, second = (rays.gather(2, before.long() + step) for step in (0, 1))
        edge = first + (second - first) * (point - before)
        return out - edge.view_as(out)
