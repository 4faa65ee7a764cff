"""Say whether a frame shows one embryo well enough to be read, and if not, why."""

from typing import NamedTuple

import torch
from torch import Tensor

from embryostream.inference.frame_graph.exposure import distances
from embryostream.inference.frame_graph.finding import Finding
from embryostream.inference.frame_graph.readout import radii
from embryostream.inference.frame_graph.sampling import Frames
from embryostream.inference.morphology.heads import BLURRED, OBSCURED
from embryostream.schemas.morphology import EMPTY, INSIDE_ZONA, UNKNOWN, ZONA
from embryostream.schemas.quality import Quality

MIN_BRIGHTNESS, MAX_BRIGHTNESS = 20, 240
CLIPPED_LEVEL, MAX_CLIPPED = 250, 0.3
SURELY_OBSCURED = 0.9
"""A dense embryo is dark too, and can be read."""
MOST_DOUBT = 0.1
"""That it is an embryo at all."""

FOUND, SIGN_OF_AN_EMBRYO, SECOND_EMBRYO = 0.25, 0.2, 0.4
"""Strengths in the finder's map."""
EMPTY_WELL = 0.35
"""The finder's chance. A real empty well has had as little as 0.43, and a bare floor 0.01."""
LARGEST_SPECK = 0.2
"""As a share of the well's width. An embryo takes over half of an EmbryoScope's."""
FEWEST_PIXELS = 48
"""Across the embryo."""
MOST_UNSEEN = 0.2
"""Of the embryo, beyond the frame's edge or under its text."""
LEAST_IN_VIEW = 0.2
"""The radius inside the zona, as a share of the tight view. Most have 0.3 to 0.45."""

Rules = list[tuple[Tensor, Quality]]
"""The first that holds is the verdict."""


class Reading(NamedTuple):
    """What the morphology network made of its picture. All but the last are chances."""

    stage: Tensor
    clarity: Tensor
    parts: Tensor
    embryo: Tensor
    """At each pixel of the picture."""
    inside: Tensor
    """The outline of the zona's inner face."""


def after_finding(
    frames: Frames, found: Finding, view: Tensor, picture: Tensor, reading: Reading
) -> Tensor:
    """Judge the tight view's `picture`, as it was before its exposure was evened out."""
    no_embryo = reading.stage[:, EMPTY] + reading.stage[:, UNKNOWN] > 0.5
    lost, seen = found.strength < FOUND, found.thumbnail
    # It takes the sight of an empty well, and a likeliest place that holds no embryo either.
    well = radii(found.well[:, 0]) * frames.sizes.amin(1)
    speck = found.extent[:, 2] < LARGEST_SPECK * well
    empty = (found.empty_well > EMPTY_WELL) & (found.first_strength < SIGN_OF_AN_EMBRYO)
    empty = empty & (well > 0) & (no_embryo | speck)
    lost = lost | empty
    disc = (distances(16, view.device) < 0.9).float()
    return _first(
        (lost & (_share(seen < MIN_BRIGHTNESS) > 0.9), Quality.DARK),
        (lost & (_share(seen > MAX_BRIGHTNESS) > 0.5), Quality.OVEREXPOSED),
        (lost & (found.blurred > 0.5), Quality.BLURRED),
        (empty, Quality.EMPTY),
        (lost & no_embryo, Quality.NOT_FOUND),
        (lost & (reading.clarity[:, BLURRED] > 0.5), Quality.BLURRED),
        (lost, Quality.IN_DOUBT),
        (2 * found.extent[:, 2] < FEWEST_PIXELS, Quality.TOO_SMALL),
        ((frames.unseen(view, 16) * disc).sum((1, 2)) > MOST_UNSEEN * disc.sum(), Quality.CUT_OFF),
        *_unreadable(picture, reading),
        (_clipped(picture, reading), Quality.OVEREXPOSED),
        (no_embryo | (reading.stage[:, UNKNOWN] > MOST_DOUBT), Quality.IN_DOUBT),
        (found.rival > SECOND_EMBRYO, Quality.SEVERAL),
        (radii(reading.inside) < LEAST_IN_VIEW, Quality.IN_DOUBT),
    )


def without_finder(frames: Frames, picture: Tensor, reading: Reading) -> Tensor:
    """Judge a frame's central square, which a network of format 1 takes for a whole well."""
    stage, shares = reading.stage, reading.parts.mean((2, 3))
    doubted = (stage[:, EMPTY] + stage[:, UNKNOWN] > 0.5) | (stage[:, UNKNOWN] > MOST_DOUBT)
    # An odd well may look unknown, but its segmentation still shows a bare floor.
    bare = (shares[:, :ZONA].amin(1) > 0.25) & (shares[:, ZONA:].sum(1) < 0.01)
    out_of_scale = (radii(reading.inside) < 0.09) | (shares[:, INSIDE_ZONA] > 0.48)
    return _first(
        (frames.sizes.amax(1) > 2 * frames.sizes.amin(1), Quality.WRONG_SIZE),
        *_unreadable(picture, reading),
        (doubted & (bare | (stage[:, EMPTY] > 0.5)), Quality.EMPTY),
        (doubted | out_of_scale, Quality.NO_WELL),
        (_clipped(picture, reading), Quality.OVEREXPOSED),
    )


def _unreadable(picture: Tensor, reading: Reading) -> Rules:
    quarter = picture.shape[-1] // 4
    middle = picture[:, quarter:-quarter:4, quarter:-quarter:4]
    return [
        (_share(middle < MIN_BRIGHTNESS) > 0.5, Quality.DARK),
        (_share(middle > MAX_BRIGHTNESS) > 0.5, Quality.OVEREXPOSED),
        (reading.clarity[:, BLURRED] > 0.5, Quality.BLURRED),
        (reading.clarity[:, OBSCURED] > SURELY_OBSCURED, Quality.DARK),
    ]


def _clipped(picture: Tensor, reading: Reading) -> Tensor:
    white = (reading.embryo * (picture >= CLIPPED_LEVEL)).sum((1, 2))
    return white > MAX_CLIPPED * reading.embryo.sum((1, 2))


def _share(pixels: Tensor) -> Tensor:
    return pixels.float().mean((1, 2))


def _first(*rules: tuple[Tensor, Quality]) -> Tensor:
    verdict = torch.full_like(rules[0][0], float(Quality.GOOD), dtype=torch.float32)
    for holds, quality in reversed(rules):
        verdict = torch.where(holds, float(quality), verdict)
    return verdict
