from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

from embryostream.cli.cards import card_in
from embryostream.cli.models import bundle_for, encoder_for
from embryostream.cli.output import Output
from embryostream.cli.terminal import progress_bar
from embryostream.inference.manifest import bundle_folder
from embryostream.ingest.export import Export
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.settings import Settings
from embryostream.stream_processors.offline import growing_timelines, timelines


def score(args: Namespace, settings: Settings) -> None:
    export = Export(args.paths, settings, hours=args.hours)
    metrics, model = Metrics(), settings.model or "starter"
    output = Output(args.format, lambda _: card_in(bundle_folder(model)))
    # After the export is read, so that bad input is refused without waiting for torch.
    with ThreadPoolExecutor(1) as meanwhile:
        opening = meanwhile.submit(encoder_for, settings, metrics)
        from embryostream.stream_processors.cycle_report import CycleReport

        bundle = bundle_for(model)
        output.admit(bundle.manifest.basis)
    encoder, masks = opening.result(), export.supplied_masks
    with progress_bar("Frames") as progress:
        if output.wants_rows:
            for timeline, final in growing_timelines(export, encoder, progress, masks):
                output.rows(CycleReport(timeline, bundle, metrics).rows(final))
        else:
            for timeline in timelines(export, encoder, progress, masks=masks):
                output.ranking(CycleReport(timeline, bundle, metrics).ranking())
    output.close_table()
