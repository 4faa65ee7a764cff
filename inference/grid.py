"""Discs and rings on the coarse grid where the well and the embryo are searched for.

Lengths are shares of the frame's shorter side. Searches are convolutions, done by Fourier
transform at half the grid's resolution, with the kernels' spectra cached.
"""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Map = NDArray[Any]  # mostly float32; OpenCV's type stubs lose the element type
Shape = tuple[int, ...]

CELLS = 64  # along the shorter side
SEARCH_CELLS = CELLS // 2
RING_WIDTH = 0.045


def offsets(shape: Shape, x: float, y: float) -> tuple[Map, Map]:
    """Give each column's and each row's offset from a point, shaped to broadcast."""
    return _centres(shape[1])[None, :] - x, _centres(shape[0])[:, None] - y


def disc(shape: Shape, x: float, y: float, radius: float) -> Map:
    """Draw a disc with a soft edge, so that what it weighs changes smoothly as it moves."""
    across, down = offsets(shape, x, y)
    return _soft_disc(np.sqrt(across * across + down * down), radius)


def halve(values: Map) -> Map:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def weighted_mean(values: Map, weights: Map) -> float:
    return float((values * weights).sum()) / max(float(weights.sum()), 1e-6)


def disc_means(values: Map, radius: float) -> Map:
    """Average the values over a disc around every search cell."""
    values = halve(values)
    return _convolve(values, _disc_spectrum(values.shape, radius))


def ring_scores(cosine: Map, sine: Map, radii: tuple[float, ...]) -> Map:
    """Score a circle of each radius around every search cell.

    Edges are given at twice their angle. They score 1 if they follow the circle all the way
    round, and about 0 if they run at random.
    """
    cosine, sine = halve(cosine), halve(sine)
    cosines, sines = _spectrum(cosine), _spectrum(sine)
    scores = []
    for radius in radii:
        ring_cosines, ring_sines = _ring_spectra(cosine.shape, radius)
        agreement = cv2.add(
            cv2.mulSpectrums(cosines, ring_cosines, 0), cv2.mulSpectrums(sines, ring_sines, 0)
        )
        scores.append(_inverse(agreement, cosine.shape))
    return np.stack(scores)


@lru_cache(maxsize=8)
def rings_in_frame(shape: Shape, radii: tuple[float, ...]) -> Map:
    """Give the share of each circle of `ring_scores` that lies inside the frame."""
    frame = halve(np.ones(shape, np.float32))
    distance = np.abs(_kernel_offsets(frame.shape))
    kernels = (_mean_spectrum(ring(distance, radius)) for radius in radii)
    return np.stack([_convolve(frame, kernel) for kernel in kernels])


def peak(scores: Map, depth: float) -> tuple[float, float]:
    """Give x and y of a search's highest peak: its centre of mass, which is finer than a cell."""
    _, top, _, (column, row) = cv2.minMaxLoc(scores)
    reach = SEARCH_CELLS // 8
    first_row, first_column = max(row - reach, 0), max(column - reach, 0)
    around = scores[first_row : row + reach + 1, first_column : column + reach + 1]
    mass = cv2.moments(np.maximum((around - top) / depth + 1, 0) ** 2)
    return (
        (first_column + mass["m10"] / mass["m00"] + 0.5) / SEARCH_CELLS,
        (first_row + mass["m01"] / mass["m00"] + 0.5) / SEARCH_CELLS,
    )


def ring(distance: Map, radius: float | Map) -> Map:
    weights: Map = np.maximum(1 - np.abs(distance - radius) / RING_WIDTH, 0)
    return weights


@lru_cache(maxsize=16)
def _centres(cells: int) -> Map:
    return (np.arange(cells, dtype=np.float32) + 0.5) / CELLS


def _soft_disc(distance: Map, radius: float) -> Map:
    weights: Map = np.clip((radius - distance) / RING_WIDTH + 0.5, 0, 1)
    return weights


def _padded(shape: Shape) -> Shape:
    return tuple(cv2.getOptimalDFTSize(cells + SEARCH_CELLS // 2) for cells in shape)


def _spectrum(values: Map) -> Map:
    padded = np.zeros(_padded(values.shape), np.float32)
    padded[: values.shape[0], : values.shape[1]] = values
    return cv2.dft(padded)


def _inverse(spectrum: Map, shape: Shape) -> Map:
    return cv2.idft(spectrum, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)[: shape[0], : shape[1]]


def _convolve(values: Map, kernel_spectrum: Map) -> Map:
    return _inverse(cv2.mulSpectrums(_spectrum(values), kernel_spectrum, 0), values.shape)


def _kernel_offsets(shape: Shape) -> Map:
    rows, columns = (np.fft.fftfreq(cells) * cells / SEARCH_CELLS for cells in _padded(shape))
    offset: Map = columns[None, :] + 1j * rows[:, None]
    return offset


def _mean_spectrum(weights: Map) -> Map:
    return cv2.dft(np.asarray(weights / weights.sum(), np.float32))


@lru_cache(maxsize=8)
def _disc_spectrum(shape: Shape, radius: float) -> Map:
    return _mean_spectrum(_soft_disc(np.abs(_kernel_offsets(shape)), radius))


@lru_cache(maxsize=96)
def _ring_spectra(shape: Shape, radius: float) -> tuple[Map, Map]:
    offset = _kernel_offsets(shape)
    weights = ring(np.abs(offset), radius)
    kernel = weights / weights.sum() * np.exp(2j * np.angle(offset))
    return cv2.dft(kernel.real.astype(np.float32)), cv2.dft(kernel.imag.astype(np.float32))
