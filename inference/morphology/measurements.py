"""The interpretable features: summaries of an embryo's outlines over the frames that show them."""

from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.culture_time import Hours
from embryostream.inference.morphology.outlines import radii
from embryostream.inference.morphology.phases import PRONUCLEAR
from embryostream.schemas.morphology import EVENTS, Event, Measurement
from embryostream.storage.frame_table import CELLS, INSIDE, OUTER

Frames = NDArray[Any]
Phases = NDArray[np.int64]

DAYS: dict[tuple[Measurement, Measurement], tuple[float, float]] = {
    ("fragmentation_day2", "fragmentation_day2_iqr"): (36, 60),
    ("fragmentation_day3", "fragmentation_day3_iqr"): (60, 84),
}
RECENT_HOURS = 4.0
"""A blastocyst keeps changing, so only its last frames describe it."""
SHARE_WITH_TWO, SHARE_WITH_THREE = 0.15, 0.75
"""A count stands if this share of frames shows it. One pronucleus often hides another, and clear
cytoplasm beside two often passes for a third."""
FEWEST_FRAMES_FOR_ABNORMAL = 4

_COLUMNS = "side", "outer", "inner", "cells", "area", "roundness", "symmetry", "fragmentation"
_DTYPE = [(name, "f4") for name in _COLUMNS] + [
    ("shape", "u2", 2),
    ("grades", "f4", 2),
    ("pronucleus_count", "f4", 4),
    ("pronuclear_clarity", "f4"),
]


def per_frame(sights: NDArray[Any]) -> Frames:
    """Reduce each frame to a few numbers, in pixels."""
    frames = np.zeros(len(sights), _DTYPE)
    for name in ("shape", "fragmentation", "grades", "pronucleus_count", "pronuclear_clarity"):
        frames[name] = sights[name]
    frames["side"] = sights["shape"].min(1).clip(min=1)
    sizes = radii(sights["outlines"]) * frames["side"][:, None]
    frames["outer"], frames["inner"] = 2 * sizes[:, OUTER], 2 * sizes[:, INSIDE]
    areas = np.pi * sizes[:, CELLS] ** 2
    frames["cells"] = (areas > 0).sum(1)
    count = frames["cells"].clip(min=1)
    frames["area"] = mean = areas.sum(1) / count
    variance = ((areas - mean[:, None]) ** 2 * (areas > 0)).sum(1) / count
    frames["symmetry"] = np.sqrt(variance) / mean.clip(min=1)
    one_way, other_way = np.split(sights["outlines"][:, CELLS.start, 2:].astype(float), 2, axis=1)
    diameters = one_way + other_way
    frames["roundness"] = diameters.min(1) / diameters.max(1).clip(min=1e-6)
    return frames


def pronuclei_seen(frames: Frames, phases: Phases) -> tuple[int, int] | None:
    """Give the count of pronuclei, and the frame that shows that many best."""
    showing = np.flatnonzero(phases == PRONUCLEAR)
    chances = frames["pronucleus_count"][showing]
    counts = chances.argmax(1)
    if not (visible := np.count_nonzero(counts)):
        return None
    count = 2 if np.count_nonzero(counts >= 2) >= SHARE_WITH_TWO * visible else 1
    count = 3 if np.count_nonzero(counts == 3) >= SHARE_WITH_THREE * visible else count
    return count, int(showing[(chances[:, count] * frames["pronuclear_clarity"][showing]).argmax()])


def measure(
    frames: Frames, hours: Hours, phases: Phases, events: dict[Event, float]
) -> dict[Measurement, float]:
    def after(event: Event) -> int:
        return EVENTS.index(event) + 1

    # An embryo that moved to another kind of instrument has pixels of another size there.
    alike = (frames["shape"] == frames["shape"][-1]).all(1)
    # The zona thins as a blastocyst swells, so it is measured before.
    swelling = phases >= after("tSB")
    early = alike & ~swelling
    zygote = (phases < after("t2")) & (frames["cells"] == 1)
    recent = hours > hours[-1] - RECENT_HOURS
    graded = frames["grades"][recent & (phases >= after("tB"))]
    samples: dict[Measurement, NDArray[Any]] = {
        "zona_width": (frames["outer"] - frames["inner"])[early] / 2,
        "zona_inner_diameter": frames["inner"][early],
        "zona_outer_diameter": frames["outer"][early],
        "zygote_area": frames["area"][zygote & alike],
        "zygote_roundness": frames["roundness"][zygote],
        "symmetry_2": frames["symmetry"][(phases == after("t2")) & (frames["cells"] == 2)],
        "symmetry_4": frames["symmetry"][(phases == after("t4")) & (frames["cells"] == 4)],
        "blastocyst_diameter": frames["inner"][recent & swelling & alike],
        "inner_mass_grade": graded[:, 0],
        "trophectoderm_grade": graded[:, 1],
    }
    found = {name: median(values.tolist()) for name, values in samples.items() if len(values)}
    for (middle, spread), (start, end) in DAYS.items():
        day = (hours >= start) & (hours < end) & (phases < after("tM"))
        if len(values := np.sort(frames["fragmentation"][day])):
            places = np.array([0.25, 0.5, 0.75]) * (len(values) - 1)
            low, found[middle], high = np.interp(places, np.arange(len(values)), values).tolist()
            found[spread] = high - low
    pronuclei, watched = pronuclei_seen(frames, phases), np.count_nonzero(phases == PRONUCLEAR)
    if pronuclei and (pronuclei[0] == 2 or watched >= FEWEST_FRAMES_FOR_ABNORMAL):
        found["pronuclei"] = pronuclei[0]
    if "t2" in events and "t3" in events:
        found["cc2"] = events["t3"] - events["t2"]
    if "t3" in events and "t4" in events:
        found["s2"] = events["t4"] - events["t3"]
    return found
