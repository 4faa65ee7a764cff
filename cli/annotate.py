"""A row for each embryo: its events and measurements, under the names that labs use."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from embryostream.cli.models import encoder_reading
from embryostream.cli.terminal import progress_bar
from embryostream.inference.morphology.growth import WIDEST_REPORTED_GAP
from embryostream.inference.morphology.growths import Growths
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.timeline import Timeline
from embryostream.ingest.export import Export
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.morphology import EVENTS, MEASUREMENTS, in_units
from embryostream.schemas.quality import REFUSALS, Quality
from embryostream.schemas.settings import Settings
from embryostream.storage.spreadsheet import csv_line
from embryostream.stream_processors.offline import timelines

log = logging.getLogger(__name__)

Row = dict[str, object]
_NOTICE = (
    "Hours after insemination; ? is provisional, - was not seen. "
    "Found by a network, so check them against the frames. For research use only."
)


def annotate(args: Namespace, settings: Settings) -> None:
    export = Export(args.paths, settings, hours=args.hours)
    weights = MorphologyWeights.open(settings.morphology)
    encoder = encoder_reading("e'", weights, settings, Metrics())
    with progress_bar("Frames") as progress:
        cycles = timelines(export, encoder, progress, masks=export.supplied_masks)
        rows = [row for cycle in cycles for row in _rows(cycle, weights, settings.pixel_size)]
    if args.hours is None and not any(row[event] is not None for row in rows for event in EVENTS):
        log.warning(
            "No event was timed: that takes frames at most %g h apart.", WIDEST_REPORTED_GAP
        )
    if args.format == "table":
        _print_table(rows)
    elif args.format == "jsonl":
        sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        sys.stdout.writelines(map(csv_line, [*rows[:1], *(row.values() for row in rows)]))


def _rows(
    timeline: Timeline, weights: MorphologyWeights, pixel_size: float | None
) -> Iterator[Row]:
    growths = Growths(timeline)
    for index, track in enumerate(timeline.tracks):
        seen, last = growths.development(index), track.frames[-1]
        shown = [stage for frame in track.frames if (stage := growths.stage(index, frame))]
        untimed = timeline.why_untimed[timeline.dish[last]] if shown else _unseen(timeline, last)
        # Hours that are in doubt would put every event in doubt.
        events = seen.events if seen and not timeline.doubt else {}
        row: Row = {
            "embryo_id": track.embryo_id,
            "cycle_id": timeline.cycle_id,
            "dish_id": timeline.dishes[timeline.dish[last]].dish_id,
            "well": int(timeline.well[last]),
            "stage": shown[-1] if shown else None,
            **{event: events[event].hours if event in events else None for event in EVENTS},
        }
        for name in MEASUREMENTS:
            column, factor = in_units(name, pixel_size)
            value = seen.measurements.get(name) if seen else None
            row[column] = None if value is None else round(value * factor, 2)
        count = seen.measurements.get("pronuclei") if seen else None
        hours = growths.tracks[index].hours
        yield row | {
            "pronuclei": None if count is None else round(count),
            "provisional": tuple(e for e, time in events.items() if time.state == "provisional"),
            "first_hour": round(float(hours[0]), 2) if seen else None,
            "last_hour": round(float(hours[-1]), 2) if seen else None,
            "hours_assumed": bool(timeline.assumed[track.frames].any()),
            "note": timeline.doubt or track.unidentified or (None if seen else untimed),
            "morphology": weights.sha256[:12],
        }


def _unseen(timeline: Timeline, frame: int) -> str:
    quality = timeline.quality[frame]
    return "no embryo was seen" + f": {REFUSALS[quality][1]}" * int(quality != Quality.EMPTY)


def _print_table(rows: list[Row]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    events = [event for event in EVENTS if any(row[event] is not None for row in rows)]
    table.add_column("Embryo", overflow="fold")
    for name in ("Stage", "PN", *events):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("Note")
    for row in rows:
        doubted = row["provisional"] if isinstance(row["provisional"], tuple) else ()
        times = ["-" if row[e] is None else f"{row[e]:.1f}{'?' * (e in doubted)}" for e in events]
        note = row["note"] or ("hours assumed" if row["hours_assumed"] else "")
        pronuclei = "-" if row["pronuclei"] is None else row["pronuclei"]
        cells = row["embryo_id"], row["stage"] or "-", pronuclei, *times, note
        table.add_row(*(Text(str(cell)) for cell in cells))
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    console.print(table)
    console.print(Text(_NOTICE, style="bold"), soft_wrap=True)
