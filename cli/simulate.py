from argparse import Namespace
from datetime import timedelta

from embryostream.cli.terminal import progress_bar
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings
from embryostream.simulator.cohort import INTERVAL, WARMED_SHARE
from embryostream.simulator.export import write_export


def interval_of(settings: Settings) -> timedelta:
    return timedelta(seconds=round(60 * settings.interval)) if settings.interval else INTERVAL


def simulate(args: Namespace, settings: Settings) -> None:
    with progress_bar("Frames") as progress:
        try:
            write_export(
                args.out,
                cycles=args.cycles,
                seed=args.seed,
                interval=interval_of(settings),
                until_hours=args.hours,
                size=args.size,
                warmed_share=WARMED_SHARE if args.warmed is None else args.warmed,
                masks=args.masks,
                other_optics=args.other_optics,
                progress=progress,
            )
        except OSError as error:
            raise InputError(f"{args.out}: {error.strerror}. Name another folder.") from None
