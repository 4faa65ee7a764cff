"""Bend and relight lessons, so that the network cannot lean on how the simulator draws."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from embryostream.inference.frame_graph.exposure import tightly_exposed
from embryostream.inference.morphology.heads import BLURRED, CLEAR, OBSCURED, STRIDE
from embryostream.inference.views import TIGHT
from embryostream.schemas.morphology import EMPTY, UNKNOWN, ZONA
from embryostream.training.morphology.lessons import NOT_LABELLED, ROOM, Lesson

SIDE = TIGHT.side
GRID = SIDE // STRIDE
TARGET_SIDE = 2 * GRID
SPOILED_SHARE = 0.03


def augment(batch: Lesson[Tensor]) -> tuple[Lesson[Tensor], Tensor]:
    """Give the lessons as tight views, and the clarity of each."""
    chance = _Chance(len(batch.picture), batch.picture.device)
    places = _warp(chance)
    picture = _sampled(batch.picture[:, None], places, "bilinear")
    coarse = functional.avg_pool2d(places, SIDE // TARGET_SIDE)
    masks = torch.stack([batch.zona, batch.cells, batch.pronuclei], 1)
    zona, cells, pronuclei = _sampled(masks, coarse, "nearest").byte().unbind(1)

    embryo = functional.interpolate((zona[:, None] >= ZONA).float(), SIDE, mode="bilinear")
    picture = _relit(chance, picture, embryo)
    picture, clarity = _spoiled(chance, picture, embryo, batch.stage)
    exposure = picture[..., GRID:-GRID, GRID:-GRID].mean((2, 3), keepdim=True) + 1
    picture = picture * chance.spread(35, 175) / exposure
    picture = picture + chance.spread(0.15, 1.8) * torch.randn_like(picture)
    picture = tightly_exposed(picture[:, 0].round().clamp(0, 255))
    return batch._replace(picture=picture, zona=zona, cells=cells, pronuclei=pronuclei), clarity


class _Chance:
    """Random numbers, one for each picture of a batch."""

    def __init__(self, count: int, device: torch.device) -> None:
        self.count, self.device = count, device

    def between(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.count, 1, 1, 1, device=self.device)

    def spread(self, low: float, high: float) -> Tensor:
        return self.between(math.log(low), math.log(high)).exp()

    def sometimes(self, share: float) -> Tensor:
        return self.between(0, 1) < share

    def field(self, knots: int, channels: int = 1) -> Tensor:
        noise = torch.randn(self.count, channels, knots, knots, device=self.device)
        smooth = functional.interpolate(noise, max(knots, GRID), mode="bicubic")
        return functional.interpolate(smooth, SIDE, mode="bilinear")


def _warp(chance: _Chance) -> Tensor:
    """Give where each pixel is taken from, as [n, 2, SIDE, SIDE] from -1 to 1."""
    # Most instruments light from above or from the left, so most pictures keep their light.
    angle = chance.between(-1, 1) * torch.where(chance.sometimes(0.3), math.pi, 0.3)
    rare = chance.sometimes(0.12)
    reach = torch.where(rare, chance.spread(0.82, 1.22), chance.spread(0.92, 1.08))
    reach, astray = reach / ROOM, torch.where(rare, 0.1, 0.04)
    axis = (torch.arange(SIDE, device=chance.device) + 0.5) / (SIDE / 2) - 1
    x = axis * reach * chance.spread(0.95, 1.05) * torch.where(chance.sometimes(0.5), -1, 1)
    y = axis[:, None] * reach
    across = x * angle.cos() - y * angle.sin() + chance.between(-1, 1) * astray
    down = x * angle.sin() + y * angle.cos() + chance.between(-1, 1) * astray
    bends = chance.between(0, 0.028) * chance.field(6, 2)
    bends += chance.between(0, 0.009) * chance.field(14, 2)
    return torch.cat([across, down], 1) + bends


def _sampled(planes: Tensor, places: Tensor, mode: str) -> Tensor:
    return functional.grid_sample(planes.float(), places.movedim(1, -1), mode, "border", False)


def _blurred(picture: Tensor, passes: int) -> Tensor:
    for _ in range(passes):
        wide = functional.pad(picture, (1, 1, 1, 1), "replicate")
        across = wide[..., :-2] + wide[..., 1:-1] + wide[..., 2:]
        picture = (across[..., :-2, :] + across[..., 1:-1, :] + across[..., 2:, :]) / 9
    return picture


def _softened(picture: Tensor, shrink: int) -> Tensor:
    small = _blurred(functional.avg_pool2d(picture, shrink), 2)
    return functional.interpolate(small, SIDE, mode="bilinear")


def _relit(chance: _Chance, picture: Tensor, embryo: Tensor) -> Tensor:
    """Weigh fine, middling and broad detail anew, differently from place to place."""
    density = (picture + 8).log()
    middling, broad, level = _blurred(density, 1), _softened(density, 2), _softened(density, 8)
    veil = (chance.between(0, 0.7) * chance.field(6)).clamp(-1.5, 0.6).exp()
    density = (
        level
        + (broad - level) * (1 + embryo * chance.between(-0.45, 0.6))
        + (middling - broad) * chance.spread(0.65, 1.5) * veil.sqrt()
        + (density - middling) * chance.spread(0.5, 2.3) * veil
    )
    # Real cytoplasm is mottled at every scale, and lit from one side.
    patches = (chance.field(6) + chance.between(-1, 1)).clamp(0, 1.5) * embryo
    for knots in (23, 46, 92):
        lumps = chance.field(knots)
        relief = lumps - lumps.roll(SIDE // knots, 2)
        density = density + relief * patches * chance.between(-0.03, 0.05).clamp(min=0)
    density = density - _softened(embryo, 8) * chance.between(-0.5, 0.5).clamp(min=0)
    density = density + chance.between(0, 0.07) * chance.field(3)
    density = density + chance.between(0, 0.06) * chance.field(10) * embryo
    return (density * chance.spread(0.7, 1.4)).exp()


def _spoiled(
    chance: _Chance, picture: Tensor, embryo: Tensor, stage: Tensor
) -> tuple[Tensor, Tensor]:
    """Blur a few pictures beyond use, and throw much of the embryo into the dark in a few."""
    picture = picture * (100 / picture.mean((2, 3), keepdim=True))
    of_embryos = ((stage != UNKNOWN) & (stage != EMPTY))[:, None, None, None]
    blurred = chance.sometimes(SPOILED_SHARE) & of_embryos
    strong = _softened(picture, 2).lerp(_softened(picture, 4), chance.between(0, 1.3).clamp(max=1))
    strong = torch.where(chance.sometimes(0.35), _blurred(picture, 7), strong)
    picture = torch.where(chance.sometimes(0.2), _softened(picture, 8), strong).where(
        blurred, picture
    )

    shadow = (8 * chance.field(2)).sigmoid()
    hidden = (shadow * embryo).sum((2, 3), keepdim=True) / embryo.sum((2, 3), keepdim=True)
    occupied = (stage != NOT_LABELLED)[:, None, None, None] & of_embryos
    obscured = chance.sometimes(SPOILED_SHARE) & (hidden > 0.35) & occupied
    picture = picture * (1 - obscured * shadow * chance.between(0.92, 1))
    clarity = torch.where(obscured, OBSCURED, torch.where(blurred, BLURRED, CLEAR))
    return picture, clarity.flatten()
