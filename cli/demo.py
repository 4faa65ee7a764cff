"""A simulated lab, ranked live in the terminal by the same objects that `serve` runs."""

import tempfile
import time
from argparse import Namespace
from datetime import timedelta
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live

from embryostream.cli.live import SERVE_PORT, embedded_steps
from embryostream.cli.output import footer, ranking_table
from embryostream.cli.process import monitored
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.export import write_run
from embryostream.simulator.tables import write_records
from embryostream.storage.newest import Newest
from embryostream.stream_processors.polling import IDLE_SECONDS

HOURS = 120
SEED = 7
CYCLES = 2
INTERVAL = timedelta(minutes=40)


def demo(args: Namespace, settings: Settings) -> None:
    if not args.seconds >= 0:
        raise InputError("Give --seconds of 0 or more.")
    cohort = draw_cohort(CYCLES, SEED, interval=INTERVAL)
    dishes = [dish for cycle in cohort for dish in cycle.dishes]
    rounds = sorted(
        (dish.hours(run), i, run) for i, dish in enumerate(dishes) for run in dish.runs(HOURS)
    )
    newest = Newest()

    def screen() -> Group:
        return Group(*map(ranking_table, newest.rankings()), footer("simulation"))

    with (
        tempfile.TemporaryDirectory() as folder,
        monitored(settings, SERVE_PORT) as (metrics, health),
    ):
        export = Path(folder, "export")
        write_records(export / "records.csv", cohort)
        lab = {"watch": export, "records": export / "records.csv", "data_dir": Path(folder, "data")}
        settings = settings.model_copy(update=lab | {"model": "starter", "interval": None})
        poll, _ = embedded_steps(settings, metrics, newest.add)
        health.started = True
        started = time.monotonic()
        with Live(screen(), console=Console(), auto_refresh=False) as live:
            for hours, index, run in rounds:
                if health.stopping.wait(started + args.seconds * hours / HOURS - time.monotonic()):
                    return
                waiting = len(write_run(export, dishes[index], run))
                while waiting := waiting - poll():
                    time.sleep(IDLE_SECONDS / 10)
                live.update(screen(), refresh=True)
