"""Even out an embryo's brightness and contrast, and fade what lies around it."""

import torch
from torch import Tensor

from embryostream.inference.views import MID_GREY, SPREAD, TIGHT, View

_METERED = 0.8
"""In half sides of the tight view. Further out, a well's bright rim or dark wall may show."""


def distances(side: int, device: torch.device) -> Tensor:
    """Give each pixel's distance from the centre, in half sides."""
    axis = (torch.arange(side, device=device) + 0.5) / (side / 2) - 1
    return (axis.square() + axis[:, None].square()).sqrt()


def levels(pictures: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Give the weighted mean and standard deviation of each picture, as [n, 1, 1]."""
    weights = weights / weights.sum((-2, -1), keepdim=True).clamp(min=1e-6)
    mean = (weights * pictures).sum((1, 2), keepdim=True)
    return mean, (weights * (pictures - mean).square()).sum((1, 2), keepdim=True).sqrt()


def exposed(pictures: Tensor, mean: Tensor, spread: Tensor, view: View) -> Tensor:
    gain = SPREAD / torch.maximum(spread, view.least_contrast * mean).clamp(min=0.1)
    start, end = view.fade
    kept = ((end - distances(view.side, pictures.device)) / (end - start)).clamp(0, 1)
    return ((pictures - mean) * gain).clamp(-MID_GREY, 255 - MID_GREY) * kept + MID_GREY


def tightly_exposed(pictures: Tensor) -> Tensor:
    metered = (distances(TIGHT.side, pictures.device) < _METERED).float()
    return exposed(pictures, *levels(pictures, metered), TIGHT)
