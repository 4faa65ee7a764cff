"""Find the well in a frame, and the embryo in the well.

The rim and the rings beyond it are edges that run one way, around one centre. An embryo is
texture that runs every way, inside a round outline. Lengths are shares of the frame's shorter side.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from embryostream.inference import grid
from embryostream.inference.grid import Map

WELL_RADII = (0.37, 0.41, 0.45, 0.49, 0.53)
WELL_CENTRE_MARGIN = 0.28  # instruments aim at the well, so its centre is never near an edge
OUTLINE_RADII = (0.17, 0.21, 0.25, 0.29, 0.33)
MIN_RING_SEEN = 0.7  # a shorter arc proves little, so it is scored as a part of this much
BODY_RADIUS = 0.20
RIM_CLEARANCE = 0.06

# Slopes that count half, as shares of the frame's brightness per thumbnail pixel.
RIM_SLOPE = 0.045
OUTLINE_SLOPE = 0.02
TEXTURE_SLOPE = 0.012
# An embryo that fills its well leaves no bare floor, and must not be taken for noise.
MAX_NOISE_SLOPE = 0.006


@dataclass(frozen=True)
class Edges:
    """The structure tensor of each grid cell."""

    energy: Map
    cosine: Map  # with `sine`: the part that runs one way, at twice its angle
    sine: Map


@dataclass(frozen=True)
class Well:
    """The likeliest circle for a well, and the evidence that one is there."""

    x: float
    y: float
    radius: float
    rim: float  # 1 for a strong edge all the way round, about 0 for edges at random

    def floor(self, shape: grid.Shape) -> Map:
        return grid.disc(shape, self.x, self.y, self.radius - RIM_CLEARANCE)


@dataclass(frozen=True)
class Embryo:
    """The likeliest place for an embryo, and the evidence that one is there."""

    x: float
    y: float
    radius: float
    texture: float  # the share of the body with texture that runs every way
    relief: float  # the share of the body that is not flat, which outlasts blur
    outline: float  # on the scale of Well.rim
    filling: float  # the share of the well's whole floor that is not flat


def find_edges(thumbnail: Map) -> Edges:
    """Take a thumbnail with two pixels to a grid cell and a brightness of 1."""
    dx = cv2.Sobel(thumbnail, cv2.CV_32F, 1, 0, scale=1 / 8)
    dy = cv2.Sobel(thumbnail, cv2.CV_32F, 0, 1, scale=1 / 8)
    xx, yy, xy = (_pool(product) for product in (dx * dx, dy * dy, dx * dy))
    return Edges(xx + yy, xx - yy, 2 * xy)


def find_well(edges: Edges) -> Well:
    weight = 1 / (edges.energy + RIM_SLOPE**2)
    scores = grid.ring_scores(edges.cosine * weight, edges.sine * weight, WELL_RADII)
    # A well may lie partly outside the frame.
    scores /= np.maximum(grid.rings_in_frame(weight.shape, WELL_RADII), MIN_RING_SEEN)
    margin = round(WELL_CENTRE_MARGIN * grid.SEARCH_CELLS)
    scores = scores[:, margin:-margin, margin:-margin]
    x, y = grid.peak(scores.max(axis=0), depth=0.15)
    per_radius = scores.max(axis=(1, 2))
    x, y = x + margin / grid.SEARCH_CELLS, y + margin / grid.SEARCH_CELLS
    return Well(x, y, _best_radius(WELL_RADII, per_radius), float(per_radius.max()))


def find_embryo(edges: Edges, well: Well) -> Embryo:
    shape = edges.energy.shape
    floor = well.floor(shape)
    every_way = np.maximum(edges.energy - np.sqrt(edges.cosine**2 + edges.sine**2), 0) / 2
    noise = 6 * min(quietest(every_way, floor), MAX_NOISE_SLOPE**2)
    textured = every_way / (every_way + TEXTURE_SLOPE**2 + noise)
    uneven = edges.energy / (edges.energy + TEXTURE_SLOPE**2 + 3 * noise)
    # Only edges with texture beside them count: a wide rim's shoulder is round too, but smooth.
    edge_weight = textured / (edges.energy + OUTLINE_SLOPE**2 + noise)
    cosine, sine = edges.cosine * edge_weight, edges.sine * edge_weight

    # An embryo that lies against the wall reaches into the rim.
    reach = grid.disc(shape, well.x, well.y, well.radius - RIM_CLEARANCE / 3)
    outlines = grid.ring_scores(cosine * reach, sine * reach, OUTLINE_RADII).max(axis=0)
    x, y = grid.peak(grid.disc_means(textured * reach, BODY_RADIUS) + outlines, depth=0.15)

    # A blastocyst that swells to fill the well has the rim for its outline, and the same centre.
    circles = _circle_scores(cosine, sine, floor, x, y)
    outline, radius = float(circles.max()), _best_radius(OUTLINE_RADII, circles)
    filling = grid.weighted_mean(uneven, floor)
    pull = float(np.interp(filling, (0.7, 0.8), (0, 1)) * np.interp(outline, (0.2, 0.35), (1, 0)))
    x, y = x + pull * (well.x - x), y + pull * (well.y - y)
    radius += pull * (well.radius - radius)

    body = grid.disc(shape, x, y, max(radius, BODY_RADIUS)) * floor
    return Embryo(
        x,
        y,
        radius,
        texture=grid.weighted_mean(textured, body),
        relief=grid.weighted_mean(uneven, body),
        outline=outline,
        filling=filling,
    )


def quietest(energy: Map, floor: Map) -> float:
    """Estimate the camera's noise from the flattest seventh of the well's floor."""
    values = energy[floor > 0.5]
    rank = len(values) // 7
    return float(np.partition(values, rank)[rank])


def _circle_scores(cosine: Map, sine: Map, floor: Map, x: float, y: float) -> Map:
    """Score each outline around a point on the floor alone, where no rim can stand in for it."""
    across, down = grid.offsets(floor.shape, x, y)
    squared = across * across + down * down + 1e-9
    along = (cosine * (across * across - down * down) + sine * (2 * across * down)) / squared
    rings = grid.ring(np.sqrt(squared), np.array(OUTLINE_RADII, np.float32)[:, None, None])
    on_floor = rings * floor
    length = np.maximum(on_floor.sum(axis=(1, 2)), MIN_RING_SEEN * rings.sum(axis=(1, 2)))
    scores: Map = (on_floor * along).sum(axis=(1, 2)) / length
    return scores


def _best_radius(radii: tuple[float, ...], scores: Map) -> float:
    """Blend the radii that score near the best, so that a near-tie does not flip."""
    return float(np.average(radii, weights=np.maximum(scores - (scores.max() - 0.15), 0)))


def _pool(values: Map) -> Map:
    return cv2.GaussianBlur(grid.halve(values), (3, 3), 0.5)
