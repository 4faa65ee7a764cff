"""Judge the morphology network on real frames and, apart, on simulated ones that it never saw.

Usage: morphology.py [FOLDER], where FOLDER holds other weights than the shipped ones.
"""

import os
import sys
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from embryostream.inference.encoder import Encoder, open_encoder
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.schemas.morphology import EVENTS
from embryostream.schemas.quality import Quality
from support import judging, reframing
from support.judging import GROUPS, Recording


def print_stages(title: str, recordings: list[Recording], guesses: list[np.ndarray]) -> None:
    right, near = judging.stage_accuracy(recordings, guesses)
    truth = np.concatenate([recording.groups for recording in recordings])
    correct = np.concatenate(guesses) == truth
    groups = (
        f"{n}: {correct[truth == g].sum()}/{(truth == g).sum()}" for g, n in enumerate(GROUPS)
    )
    print(f"  {title:<15} right {right:.1%}, within one {near:.1%};", ", ".join(groups))


def probed(recordings: list[Recording]) -> list[np.ndarray]:
    """Fit a linear probe on DeiT-Ti's embeddings of all embryos but one, each weighted alike."""
    guesses = []
    for left_out in recordings:
        others = [(r, r.groups >= 0) for r in recordings if r is not left_out]
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(
            np.concatenate([r.table["vector"][known] for r, known in others], dtype=float),
            np.concatenate([r.groups[known] for r, known in others]),
            logisticregression__sample_weight=np.concatenate(
                [np.full(known.sum(), 10 / known.sum()) for _, known in others]
            ),
        )
        guesses.append(probe.predict(left_out.table["vector"].astype(float)))
    return guesses


def report(recordings: list[Recording]) -> None:
    print_stages("smoothed", recordings, [recording.smoothed() for recording in recordings])
    print_stages("single frames", recordings, [recording.alone() for recording in recordings])
    errors: dict[str, list[float]] = {event: [] for event in EVENTS}
    for recording in recordings:
        for event, error in recording.event_errors().items():
            errors[event].append(error)
    for event, each in errors.items():
        if seen := [error for error in each if np.isfinite(error)]:
            size = f"{seen[0]:+.2f}" if len(seen) == 1 else f"{np.median(np.abs(seen)):.2f}"
            print(f"  {event:<5} seen in {len(seen)} of {len(each)}, median error {size} h")


def report_reframed(real_data: Path, encoder: Encoder) -> None:
    jpegs = [path.read_bytes() for path in reframing.occupied_frames(real_data)]
    before = encoder.embed(jpegs)
    good = np.flatnonzero(before["quality"] == Quality.GOOD)
    print(f"Real: {len(good)} of {len(jpegs)} occupied frames are good. Those, reframed:")
    for change in reframing.CHANGES:
        after = reframing.outcome(encoder, [jpegs[row] for row in good], before[good], change)
        empty = np.count_nonzero(after.qualities == Quality.EMPTY)
        kept = f"same stage group {after.same_group:.1%}"
        print(f"  {change.__name__:<21} found {after.found:.1%}, empty {empty}, {kept}")


def main() -> None:
    weights = MorphologyWeights.open(Path(sys.argv[1]) if sys.argv[1:] else None)
    encoder = open_encoder("auto", cache_dir=user_cache_path("embryostream"), morphology=weights)
    if real_data := os.environ.get("EMBRYOSTREAM_REAL_DATA"):
        recordings = judging.nantes(Path(real_data), encoder)
        print(f"Real: {len(recordings)} Nantes embryos")
        report(recordings)
        print_stages("linear probe", recordings, probed(recordings))
        overlaps = judging.polygon_overlaps(Path(real_data), encoder)
        print(f"  cells: mean IoU {np.mean(overlaps):.3f} over {len(overlaps)} outlined cells")

    encoder = open_encoder(
        "auto", cache_dir=user_cache_path("embryostream"), morphology=weights, video=False
    )
    if real_data:
        report_reframed(Path(real_data), encoder)
    for title, other_optics in ("like an EmbryoScope", 0), ("of other makers", 1):
        recordings, overlaps, counts = judging.simulated(encoder, 24, other_optics)
        print(f"Simulated: {len(recordings)} embryos, imaged hourly by instruments {title}")
        good = np.concatenate([each.table["quality"] == Quality.GOOD for each in recordings])
        print(f"  good: {good.sum()} of {len(good)} frames")
        report(recordings)
        for kind, each in overlaps.items():
            print(f"  {kind}: mean IoU {np.mean(each):.3f} over {len(each)}")
        print(f"  count of pronuclei right in {sum(counts)} of {len(counts)}")


if __name__ == "__main__":
    main()
