"""Check each back end on this machine against `reference`, and time it."""

import json
import sys
import tempfile
from argparse import Namespace
from datetime import timedelta
from pathlib import Path

from embryostream.cli.models import bundle_for, encoder_for
from embryostream.inference.backends.base import NoBackEndError
from embryostream.ingest.export import Export
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError, UnavailableError
from embryostream.schemas.settings import Settings
from embryostream.simulator.export import write_export
from embryostream.stream_processors.trial import BACKLOG, DISH, Outcome, Sample, Timing, Trial

BACK_ENDS = "reference", "cpu", "cuda", "tensorrt"


def bench(args: Namespace, settings: Settings) -> None:
    sample = Sample(Export(args.paths, settings, hours=args.hours)) if args.paths else _simulated()
    trial = Trial(sample, bundle_for(settings.model or "starter"))
    # JSON is one document, so its results go to standard error as they come.
    told = sys.stderr if args.format == "json" else sys.stdout
    results: dict[str, dict[str, object]] = {}
    outcomes: list[Outcome] = []
    off = []
    for name in BACK_ENDS:
        if name != "reference" and settings.backend not in ("auto", name):
            continue
        metrics = Metrics()
        try:
            encoder = encoder_for(settings.model_copy(update={"backend": name}), metrics)
        except NoBackEndError as error:
            absent = error.absent and settings.backend == "auto"
            results[name] = {"status": "absent" if absent else "off", "reason": str(error)}
            print(
                f"{name}: {'absent' if absent else 'OFF'}. {error.causes}.", file=told, flush=True
            )
            off += [name] * (not absent)
            continue
        outcomes.append(outcome := trial.run(encoder, metrics))
        results[name] = {"status": "ok" if outcome.agrees else "off"} | outcome.model_dump()
        print(*_lines(outcome), sep="\n", file=told, flush=True)
        off += [name] * (not outcome.agrees)
    if args.format == "json":
        host = outcomes[-1].host_microseconds_per_frame
        print(json.dumps({"host_microseconds_per_frame": host, "backends": results}, indent=2))
    if off:
        raise UnavailableError(f"{' or '.join(off)}, whose results are off or missing: see above")


def _simulated() -> Sample:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            write_export(
                folder, cycles=3, seed=3, interval=timedelta(hours=8), size=500, processes=1
            )
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}. Set TMPDIR, or give a PATH.") from None
        # Not the user's settings: their names, times and records are of other frames.
        own = Settings.model_construct(records=folder / "records.csv")
        return Sample(Export([folder / "frames"], own))


def _lines(outcome: Outcome) -> list[str]:
    def timed(timing: Timing) -> str:
        phases = ", ".join(f"{name} {taken:.1f}" for name, taken in timing.phase_ms.items())
        return f"{timing.ms:.1f} ms ({phases}), {timing.frames_per_second:.0f} frames a second"

    return [
        f"{outcome.description}: {'agrees' if outcome.agrees else 'OFF'}",
        f"  {outcome.rows} rows, {outcome.scored} with a score: viability moved by "
        f"{outcome.viability_difference:.4f} at most; {outcome.statuses_changed} statuses and "
        f"{outcome.stages_changed} stages changed",
        f"  a dish of {DISH}: {timed(outcome.dish)}",
        f"  a backlog of {BACKLOG}: {timed(outcome.backlog)}",
        f"  serial host work: {outcome.host_microseconds_per_frame:.0f} microseconds a frame",
    ]
