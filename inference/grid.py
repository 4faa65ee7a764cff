"""Discs and rings on the coarse grid where the well and the embryo are searched for.

Lengths are shares of the frame's shorter side. Searches are convolutions, done by Fourier
transform with the kernels' spectra cached.
"""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Map = NDArray[Any]  # float32; OpenCV's type stubs lose the element type
Shape = tuple[int, ...]

CELLS = 64  # along the shorter side
RING_WIDTH = 0.045


def offsets(shape: Shape, x: float, y: float) -> tuple[Map, Map]:
    """Give each column's and each row's offset from a point, shaped to broadcast."""
    columns = (np.arange(shape[1], dtype=np.float32) + 0.5) / CELLS - x
    rows = (np.arange(shape[0], dtype=np.float32) + 0.5) / CELLS - y
    return columns[None, :], rows[:, None]


def disc(shape: Shape, x: float, y: float, radius: float) -> Map:
    """Draw a disc with a soft edge, so that what it weighs changes smoothly as it moves."""
    across, down = offsets(shape, x, y)
    return _soft_disc(np.sqrt(across * across + down * down), radius)


def weighted_mean(values: Map, weights: Map) -> float:
    return float((values * weights).sum()) / max(float(weights.sum()), 1e-6)


def disc_means(values: Map, radius: float) -> Map:
    """Average the values over a disc around every cell."""
    kernel = _disc_spectrum(values.shape, radius)
    return _inverse(cv2.mulSpectrums(_spectrum(values), kernel, 0), values.shape)


def ring_scores(cosine: Map, sine: Map, radii: tuple[float, ...]) -> Map:
    """Score a circle of each radius around every cell: 1 if edges follow it all the way round.

    Edges are given at twice their angle. Edges at random score about 0.
    """
    cosines, sines = _spectrum(cosine), _spectrum(sine)
    scores = []
    for radius in radii:
        ring_cosines, ring_sines = _ring_spectra(cosine.shape, radius)
        agreement = cv2.mulSpectrums(cosines, ring_cosines, 0)
        agreement += cv2.mulSpectrums(sines, ring_sines, 0)
        scores.append(_inverse(agreement, cosine.shape))
    return np.stack(scores)


@lru_cache(maxsize=8)
def rings_in_frame(shape: Shape, radii: tuple[float, ...]) -> Map:
    """Give the share of each circle of `ring_scores` that lies inside the frame."""
    frame = _spectrum(np.ones(shape, np.float32))
    distance = np.abs(_kernel_offsets(shape))
    kernels = (_mean_spectrum(ring(distance, radius)) for radius in radii)
    return np.stack([_inverse(cv2.mulSpectrums(frame, kernel, 0), shape) for kernel in kernels])


def ring(distance: Map, radius: float | Map) -> Map:
    weights: Map = np.maximum(1 - np.abs(distance - radius) / RING_WIDTH, 0)
    return weights


def _soft_disc(distance: Map, radius: float) -> Map:
    weights: Map = np.clip((radius - distance) / RING_WIDTH + 0.5, 0, 1)
    return weights


def _padded(shape: Shape) -> Shape:
    return tuple(cv2.getOptimalDFTSize(cells + CELLS // 2) for cells in shape)


def _spectrum(values: Map) -> Map:
    padded = np.zeros(_padded(values.shape), np.float32)
    padded[: values.shape[0], : values.shape[1]] = values
    return cv2.dft(padded)


def _inverse(spectrum: Map, shape: Shape) -> Map:
    return cv2.idft(spectrum, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)[: shape[0], : shape[1]]


def _kernel_offsets(shape: Shape) -> Map:
    rows, columns = (np.fft.fftfreq(cells) * cells / CELLS for cells in _padded(shape))
    return columns[None, :] + 1j * rows[:, None]


def _mean_spectrum(weights: Map) -> Map:
    return cv2.dft((weights / weights.sum()).astype(np.float32))


@lru_cache(maxsize=8)
def _disc_spectrum(shape: Shape, radius: float) -> Map:
    return _mean_spectrum(_soft_disc(np.abs(_kernel_offsets(shape)), radius))


@lru_cache(maxsize=96)
def _ring_spectra(shape: Shape, radius: float) -> tuple[Map, Map]:
    offset = _kernel_offsets(shape)
    weights = ring(np.abs(offset), radius)
    kernel = weights / weights.sum() * np.exp(2j * np.angle(offset))
    return cv2.dft(kernel.real.astype(np.float32)), cv2.dft(kernel.imag.astype(np.float32))
