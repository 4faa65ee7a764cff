"""Morphology set against labels: shared by the tests and the benchmark."""

import json
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from embryostream.inference.morphology.growth import Growth
from embryostream.inference.morphology.outlines import in_pixels
from embryostream.ingest.annotations import read_phases
from embryostream.schemas.morphology import EVENTS, STAGE_OF_PHASE, STAGES, ZONA
from embryostream.schemas.quality import Quality
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render_jpeg, render_masks

GROUPS = "1", "2", "3-4", "5-8", "9+ or morula", "blastocyst"
GROUP_OF_STAGE = np.array([-1, 0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 5, -1])
UNLABELLED, MISSED = -1, -9
NANTES_HOURS_PER_RUN = 0.25
LABELLED = "AA83-7", "CAV074-6", "CF946-6", "DE842-3", "MJ402-10", "PC758-2"
# Model-labelled.
UNOCCUPIED = {
    ("MJ402-10", 472): Quality.EMPTY,
    ("MJ402-10", 493): Quality.EMPTY,
    ("MJ402-10", 498): Quality.EMPTY,
    ("CF946-6", 331): Quality.EMPTY,
    ("CF946-6", 300): Quality.NOT_FOUND,
}


@dataclass
class Recording:
    table: np.ndarray
    hours: np.ndarray
    groups: np.ndarray
    events: dict[str, float]

    @cached_property
    def growth(self):
        rows = np.flatnonzero(self.table["quality"] == Quality.GOOD)
        return Growth(self.table, rows, self.hours[rows])

    def smoothed(self):
        guesses = np.full(len(self.table), MISSED)
        stages = [STAGES.index(self.growth.stage(at)) for at in range(len(self.growth.rows))]
        guesses[self.growth.rows] = GROUP_OF_STAGE[stages]
        return guesses

    def alone(self):
        guesses = GROUP_OF_STAGE[1 + self.table["sight"]["stage"][:, 1:-1].argmax(1)]
        return np.where(self.table["quality"] == Quality.GOOD, guesses, MISSED)

    def development(self):
        return self.growth.development(len(self.growth.rows) - 1)

    def event_errors(self):
        seen = self.development().events if self.events else {}
        return {e: seen[e].hours - at if e in seen else np.nan for e, at in self.events.items()}


def grey(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def encoded(image, quality=95):
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def qualities(encoder, images):
    return set(map(Quality, encoder.embed(list(map(encoded, images)))["quality"]))


def run_of(path):
    return int(path.stem.rpartition("RUN")[2])


def frames_of(real_data, embryo):
    return sorted(real_data.glob(f"nantes/*/{embryo}/*.jpeg"), key=run_of)


def nantes(real_data, encoder):
    recordings = []
    for embryo in LABELLED:
        paths = [p for p in frames_of(real_data, embryo) if (embryo, run_of(p)) not in UNOCCUPIED]
        runs = np.array([run_of(path) for path in paths])
        groups, events = np.full(len(runs), UNLABELLED), {}
        (labels,) = real_data.glob(f"nantes/phases/{embryo}[._]*")
        for event, first, last in read_phases(labels):
            phase = EVENTS.index(event) + 1 if event in EVENTS else {"tPB2": 0}[event]
            groups[(runs >= first) & (runs <= last)] = GROUP_OF_STAGE[STAGE_OF_PHASE[phase]]
            if phase and {first - 1, first} <= set(runs):
                events[event] = (first - 1) * NANTES_HOURS_PER_RUN
        table = encoder.embed([path.read_bytes() for path in paths])
        recordings.append(Recording(table, (runs - 1) * NANTES_HOURS_PER_RUN, groups, events))
    return recordings


def stage_accuracy(recordings, guesses):
    """Give the shares right and within one group, with each embryo weighted equally."""
    errors = [
        abs(guess - recording.groups)[recording.groups != UNLABELLED]
        for recording, guess in zip(recordings, guesses, strict=True)
    ]
    return tuple(np.mean([np.mean(each <= slack) for each in errors]) for slack in (0, 1))


def filled(shape, points):
    return cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(points).astype(np.int32)], 1) > 0


def overlaps(row, kind, true_masks):
    """Give each true instance's IoU with the outline matched to it, or 0 if there is none."""
    curves = in_pixels(row["sight"]) if row["quality"] == Quality.GOOD else []
    found = [filled(true_masks[0].shape, points) for each, points in curves if each == kind]
    table = np.zeros((len(true_masks), max(len(found), len(true_masks))))
    for column, mask in enumerate(found):
        table[:, column] = [(mask & true).sum() / (mask | true).sum() for true in true_masks]
    return table[linear_sum_assignment(table, maximize=True)].tolist()


def polygon_overlaps(real_data, encoder):
    paths = sorted(real_data.glob("cleavage-polygons/*.JPG"))
    found = []
    for path, row in zip(paths, encoder.embed([p.read_bytes() for p in paths]), strict=True):
        labels = json.loads(path.with_suffix(".json").read_bytes())
        shape = labels["imageHeight"], labels["imageWidth"]
        cells = [filled(shape, s["points"]) for s in labels["shapes"] if s["label"] == "cell"]
        found += overlaps(row, "cell", cells)
    return found


def simulated(encoder, embryos, other_optics=0, seed=77, hours_apart=1.0):
    """Give recordings, IoUs by kind, and whether each count of pronuclei was right."""
    recordings, counts, found = [], [], {"zona": [], "cell": [], "pronucleus": []}
    for cycle in draw_cohort(embryos, seed, faults=0, other_optics=other_optics):
        embryo, hours = cycle.embryos[0], np.arange(0.5, 120, hours_apart)
        table = encoder.embed([render_jpeg(embryo, hour) for hour in hours])
        groups = GROUP_OF_STAGE[[STAGES.index(embryo.stage(hour)) for hour in hours]]
        times = zip(EVENTS, embryo.development.event_times(), strict=True)
        recordings.append(Recording(table, hours, groups, {e: t for e, t in times if t < 118}))
        counted = recordings[-1].development().measurements.get("pronuclei", 0)
        counts.append(counted == embryo.development.pronuclei)
        for row, hour in zip(table[::8], hours[::8], strict=True):
            masks = render_masks(embryo, hour)
            found["zona"] += overlaps(row, "zona", [masks.zona >= ZONA])
            for kind, bits in (("cell", masks.cells), ("pronucleus", masks.pronuclei)):
                if instances := [bits >> n & 1 > 0 for n in range(int(bits.max()).bit_length())]:
                    found[kind] += overlaps(row, kind, instances)
    return recordings, found, counts
