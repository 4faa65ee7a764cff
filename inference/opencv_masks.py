"""The three masks of a bundle whose morphology network has format 1.

Such a bundle learned from OpenCV's edges. The frame graph's differ by a few grey levels, which
moves its scores by up to 0.04, so its masks are drawn here and embedded in a second call.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.inference.backends.base import MAX_BATCH, Floats, Observe, Runner
from embryostream.inference.graph_rows import Job, Picture, named
from embryostream.inference.morphology.outlines import MASK_KINDS, polygons, radii, square_in
from embryostream.inference.views import PAPER
from embryostream.storage.frame_table import OUTLINE_KINDS

_FRACTION_BITS = 6
_ZONA_GREYS = {"well": 85, "zona": 170, "inside": 255}


def mask_vectors(
    runner: Runner, jobs: list[Job], answers: NDArray[np.void], observe: Observe
) -> Floats:
    """Take the frame graph's answers, and give each frame's three vectors side by side."""
    drawn = [
        Job(mask, job.turn)
        for job, answer in zip(jobs, answers, strict=True)
        for mask in _drawn(answer, *square_in(*job.pixels.shape))
    ]
    parts = [runner(drawn[at : at + MAX_BATCH], observe) for at in range(0, len(drawn), MAX_BATCH)]
    vectors: Floats = named(np.concatenate(parts))["vector"].reshape(len(jobs), -1)
    return vectors


def _drawn(answer: np.void, left: int, top: int, side: int) -> list[Picture]:
    outlines, box = answer["outlines"].astype(np.float16), answer["box"].astype(float)
    zona, cells, pronuclei = np.zeros((MASK_KINDS, PAPER.side, PAPER.side), np.uint8)
    in_box = (polygons(outlines) * side + (left, top) - box[:2]) * (PAPER.side / box[2]) - 0.5
    curves = np.rint(in_box * 2**_FRACTION_BITS).astype(np.int32)
    for kind, curve, radius in zip(OUTLINE_KINDS, curves, radii(outlines), strict=True):
        if radius and kind in _ZONA_GREYS:
            cv2.fillPoly(zona, [curve], _ZONA_GREYS[kind], cv2.LINE_AA, _FRACTION_BITS)
        elif radius:
            mask, one = cells if kind == "cell" else pronuclei, np.zeros_like(zona)
            cv2.fillPoly(one, [curve], 60, cv2.LINE_AA, _FRACTION_BITS)
            cv2.polylines(one, [curve], True, 160, 2, cv2.LINE_AA, _FRACTION_BITS)
            cv2.add(mask, one, dst=mask)
    return [zona, cells, pronuclei]
