"""Measure a frame on thumbnails, and judge from the measurements whether it can be scored."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.inference import grid
from embryostream.inference.grid import Map
from embryostream.inference.locate import (
    Edges,
    Embryo,
    Well,
    find_edges,
    find_embryo,
    find_well,
    quietest,
)
from embryostream.schemas.quality import Quality

# The embryo's region, as shares of the shorter side: its outline and this much more, or this.
ZONA = 0.04
MIN_REGION = 0.27
CLIPPED_LEVEL = 250
BLACK_SHARE = 0.3  # of the frame's brightness

# docs/preprocessing.md gives the values measured on each side of these.
MIN_BRIGHTNESS = 20
MAX_BRIGHTNESS = 240
MAX_CLIPPED = 0.3
MIN_RIM = 0.45
MAX_UNLIT = 0.14
MIN_RELIEF = 0.42
MIN_SHARPNESS = 0.30
MIN_TEXTURE = 0.44
MIN_OUTLINE = 0.15
DENSE_TEXTURE = 0.90
FULL_WELL = 0.75
CERTAIN_RIM = 0.65
SHADED_RELIEF = 0.70
MAX_BLACK = 0.06


@dataclass(frozen=True)
class Survey:
    brightness: float  # grey level of the middle of the frame
    well: Well
    embryo: Embryo
    unlit: float  # the share of the well's floor that is black
    # The rest describe the embryo's region.
    mean: float
    spread: float
    black: float  # the share of it that is black
    clipped: float  # the share of it that is white
    sharpness: float  # fine detail over coarse, less the camera's noise

    def quality(self) -> Quality:
        if self.brightness < MIN_BRIGHTNESS:
            return Quality.DARK
        if self.brightness > MAX_BRIGHTNESS:
            return Quality.OVEREXPOSED
        if self.well.rim < MIN_RIM:
            return Quality.NO_WELL
        if self.unlit > MAX_UNLIT:
            return Quality.DARK
        if self.clipped > MAX_CLIPPED:
            return Quality.OVEREXPOSED
        if self.embryo.relief < MIN_RELIEF:
            return Quality.EMPTY
        # Blur wipes out texture, so it is ruled out before a lack of texture counts as empty.
        if self.sharpness < MIN_SHARPNESS:
            return Quality.BLURRED
        return Quality.GOOD if self._holds_embryo() else Quality.EMPTY

    def _holds_embryo(self) -> bool:
        found = self.embryo
        is_round = found.outline >= MIN_OUTLINE
        if found.texture >= MIN_TEXTURE:
            # Debris is textured too, but it has no round outline and leaves bare floor between.
            is_solid = found.texture >= DENSE_TEXTURE or found.filling >= FULL_WELL
            # Any round, busy thing in a photograph looks like a full well with a poor rim.
            return is_round or (is_solid and self.well.rim >= CERTAIN_RIM)
        # A smooth zygote is shaded all over. A bubble is flat inside, or has a black ring.
        return is_round and found.relief >= SHADED_RELIEF and self.black <= MAX_BLACK


def survey(image: NDArray[np.uint8]) -> Survey:
    detail = _shrink(image).astype(np.float32)
    thumbnail = grid.halve(detail)
    brightness = _middle_brightness(thumbnail)
    scale = 1 / max(brightness, 1)
    edges = find_edges(thumbnail * scale)
    well = find_well(edges)
    embryo = find_embryo(edges, well)

    floor = well.floor(edges.energy.shape)
    region = (
        grid.disc(floor.shape, embryo.x, embryo.y, max(embryo.radius + ZONA, MIN_REGION)) * floor
    )
    cells = grid.halve(thumbnail)
    is_black = cells < BLACK_SHARE * brightness
    unlit, black = grid.weighted_mean(is_black, floor), grid.weighted_mean(is_black, region)
    mean = grid.weighted_mean(cells, region)
    variance = grid.weighted_mean(grid.halve((thumbnail - mean) ** 2), region)
    clipped = grid.weighted_mean(
        grid.halve((thumbnail >= CLIPPED_LEVEL).astype(np.float32)), region
    )
    sharpness = _sharpness(detail, edges, floor, region, scale)
    return Survey(brightness, well, embryo, unlit, mean, variance**0.5, black, clipped, sharpness)


def _shrink(image: Map) -> Map:
    """Bring a frame to four pixels a grid cell. Halving first is quicker than one area resize."""
    rows, columns = (4 * round(grid.CELLS * side / min(image.shape)) for side in image.shape)
    while min(image.shape) >= 8 * grid.CELLS:
        image = grid.halve(image)
    return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_LINEAR)


def _middle_brightness(thumbnail: Map) -> float:
    row, column = (side // 2 for side in thumbnail.shape)
    reach = grid.CELLS // 2
    middle = thumbnail[row - reach : row + reach : 2, column - reach : column + reach : 2]
    return float(np.sort(middle, axis=None)[middle.size // 2])


def _sharpness(detail: Map, edges: Edges, floor: Map, region: Map, scale: float) -> float:
    curvature = cv2.Laplacian(cv2.GaussianBlur(detail, (3, 3), 0), cv2.CV_32F, scale=scale)
    fine = grid.halve(grid.halve(curvature * curvature))
    noise = 1.5 * quietest(cv2.blur(fine, (3, 3)), floor)
    signal = max(grid.weighted_mean(fine, region) - noise, 0)
    return float(np.sqrt(signal / (grid.weighted_mean(edges.energy, region) + 1e-9)))
