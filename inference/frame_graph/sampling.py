"""Cut square pictures from frames of any size.

A window is [n, 3]: left, top and side, in a frame's pixels. It may reach beyond the frame, whose
edge then goes on.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from embryostream.inference.views import TEXT_HEIGHT, TEXT_WIDTH

GRAIN_BLUR = 86, 60, 21, 4
"""A Gaussian of 1.2 px, by distance. Finer grain says more of the camera than of the embryo."""
BLUR_REACH = len(GRAIN_BLUR) - 1


class Frames(NamedTuple):
    pixels: Tensor
    """Grey levels as [n, rows, columns]. A smaller frame lies in the top left corner."""
    sizes: Tensor
    """Each frame's own width and height."""

    @classmethod
    def without_text(cls, pixels: Tensor, sizes: Tensor) -> Self:
        """Black out the well number and the hours that may be burned into the bottom corners."""
        x, y = (torch.arange(pixels.shape[axis], device=pixels.device) + 0.5 for axis in (2, 1))
        frames = cls(pixels, sizes)
        return cls(pixels.float() * (1 - frames.in_text(x[None], y[None])), sizes)

    def in_text(self, x: Tensor, y: Tensor) -> Tensor:
        """Give 1 where text may be and 0 elsewhere, as [n, y, x]."""
        width, height = self.sizes[:, :1], self.sizes[:, 1:]
        beside = torch.minimum(x, width - x) < (TEXT_WIDTH * width).round()
        below = height - y < (TEXT_HEIGHT * height).round()
        return below.float()[:, :, None] * beside.float()[:, None]

    def unseen(self, window: Tensor, side: int) -> Tensor:
        """Give 1 where a window's picture shows nothing of the frame, as [n, side, side]."""
        x, y = _places(window, side).unbind(1)
        across, down = (
            ((along > 0) & (along < self.sizes[:, axis, None])).float()
            for axis, along in enumerate((x, y))
        )
        return 1 - down[:, :, None] * across[:, None] * (1 - self.in_text(x, y))

    def whole(self) -> Tensor:
        side = self.sizes.amax(1, keepdim=True)
        return torch.cat([(self.sizes - side) / 2, side], 1)

    def central_square(self) -> Tensor:
        side = self.sizes.amin(1, keepdim=True)
        return torch.cat([((self.sizes - side) / 2).floor(), side], 1)

    def sampled(self, window: Tensor, side: int) -> Tensor:
        """Average four samples for each pixel, in a time that a frame's size does not change."""
        places = torch.minimum(_places(window, 2 * side), self.sizes[..., None] - 0.5)
        x = places[:, 0] * (2 / self.pixels.shape[2]) - 1
        y = places[:, 1] * (2 / self.pixels.shape[1]) - 1
        # Pairs of x and y, made by one sum: stacking two grids takes longer than sampling them.
        across = torch.stack([x, torch.zeros_like(x)], -1).flatten(1)
        second = (torch.arange(4 * side, device=x.device) % 2).float()
        grid = (across[:, None] + y[..., None] * second).unflatten(2, (-1, 2))
        fine = functional.grid_sample(self.pixels[:, None], grid, "bilinear", "border", False)
        return functional.avg_pool2d(fine, 2)[:, 0]

    def shrunk(self, parts: int, first: Tensor, side: int) -> Tensor:
        """Shrink by area until the central square has `parts` pixels a side, and round to 8 bits.

        Gives `side` pixels from the `first` column and row, counted from that square's corner.
        The weights are whole numbers, so that every back end rounds alike.
        """
        square = self.central_square()
        step, pixels = square[:, 2:, None], torch.arange(side, device=first.device)
        starts = square[:, :2, None] * parts + (first[..., None] + pixels) * step
        starts = torch.minimum(starts.clamp(min=0), self.sizes[..., None] * parts - step)
        weights = []
        for axis, length in enumerate((self.pixels.shape[2], self.pixels.shape[1])):
            edges = torch.arange(length, device=first.device) * parts - starts[:, axis, :, None]
            weights.append((torch.minimum(edges + parts, step) - edges.clamp(min=0)).clamp(min=0))
        return rounded(weights[1] @ self.pixels @ weights[0].mT / step.square())


def around(circles: Tensor, margin: float) -> Tensor:
    """Give the window around each circle of x, y and radius."""
    reach = circles[:, 2:] * margin
    return torch.cat([circles[:, :2] - reach, 2 * reach], 1)


def softened(pictures: Tensor) -> Tensor:
    pixels = torch.arange(pictures.shape[-1], device=pictures.device)
    apart = (pixels - pixels[:, None]).abs()
    weights = torch.stack([(apart == at) * float(w) for at, w in enumerate(GRAIN_BLUR)]).sum(0)
    weights = weights / weights.sum(1, keepdim=True)
    return weights @ pictures @ weights.T


def rounded(levels: Tensor) -> Tensor:
    """Halves go up on every back end, whatever its last digit."""
    return (levels + 0.5005).floor()


def nearly_rounded(levels: Tensor) -> Tensor:
    """Round with a steep ramp for each step, so that back ends which nearly agree still do."""
    below = levels.floor()
    return below + (40 * (levels - below - 0.5) + 0.5).clamp(0, 1)


def turned(pictures: Tensor, turns: Tensor) -> Tensor:
    """Give one of a square's eight flips and rotations, for [n, kinds, side, side]; 0 is none."""
    turns = turns[:, None, None, None]
    quarters = turns - 4 * (turns >= 4)
    odd = (quarters == 1) | (quarters == 3)
    pictures = torch.where((turns >= 4) != odd, pictures.mT, pictures)
    pictures = torch.where((quarters == 1) | (quarters == 2), pictures.flip(2), pictures)
    return torch.where(quarters >= 2, pictures.flip(3), pictures)


def _places(window: Tensor, count: int) -> Tensor:
    """Give the middles of a window's columns and rows, as [n, 2, count]."""
    shares = (torch.arange(count, device=window.device) + 0.5) / count
    return window[:, :2, None] + window[:, 2:, None] * shares
