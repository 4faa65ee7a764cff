import logging
from argparse import Namespace
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from embryostream.cli.cohort import live_archive, load_cohort
from embryostream.cli.models import encoder_of
from embryostream.cli.terminal import progress_bar
from embryostream.inference.bundle import Bundle
from embryostream.inference.manifest import STARTER, bundle_folder
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.card import CARD
from embryostream.schemas.changes import CycleMarks
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive
from embryostream.stream_processors.overtaking import OvertakingRule
from embryostream.stream_processors.replay import rankings_by_round, replay
from embryostream.stream_processors.scores import Scores
from embryostream.training.cohort import Cohort
from embryostream.training.evaluation.cases import Case, transferred
from embryostream.training.evaluation.files import check_writable, write
from embryostream.training.evaluation.measures import Sample
from embryostream.training.evaluation.page import render
from embryostream.training.evaluation.published import with_published
from embryostream.training.evaluation.report import Report, Subject, measure
from embryostream.training.evaluation.scoring import scored
from embryostream.training.evaluation.unseen import Unseen, flow_of
from embryostream.training.evaluation.verdict import conclude
from embryostream.training.examples import Example
from embryostream.training.people import IdKey

log = logging.getLogger(__name__)


def evaluate(args: Namespace, settings: Settings) -> None:
    folder, bundle = bundle_folder(args.bundle), Bundle.load(args.bundle)
    manifest, filmed = bundle.manifest, bundle.manifest.inputs != "e"
    unseen = Unseen(folder, manifest, args.outcomes)
    check_writable(args.out)

    def refuse_early(examples: Sequence[Example], key: IdKey) -> None:
        if filmed:
            unseen.among(examples, key)

    encoder = partial(encoder_of, manifest, folder, settings, Metrics()) if filmed else None
    cohort = load_cohort(args, settings, manifest.inputs, encoder, check=refuse_early, thinned=True)
    examples = unseen.among(cohort.examples, cohort.key)
    selection = unseen.selection(cohort.examples, examples)
    log.info(selection)
    with progress_bar("Embryos") as progress:
        cases = scored(bundle, examples, _decided_at(cohort, examples), progress)
    if not transferred(cases):
        raise InputError(
            f"{folder}: gives no score to any transferred embryo. Their frames are unlike those "
            f"that it knows, or outside its {manifest.first_hour:g} to {manifest.last_hour:g} h. "
            "Check them with `embryostream score`."
        )
    published_by: list[str] = []
    if archive := live_archive(args, settings, filmed):
        cases, published_by = with_published(cases, archive, bundle.fingerprint)

    subject = Subject(
        model=bundle.fingerprint,
        basis=manifest.basis,
        method=manifest.method,
        inputs=manifest.inputs,
        trained_on=manifest.trained_on,
        evaluated_at=datetime.now(UTC),
        simulated_cases=any(example.simulated for example in examples),
        selection=selection,
        cautions=unseen.cautions(examples),
        published_by=published_by,
        flow=flow_of(cohort.flow, len(examples), cases),
    )
    alerts = _alerts_on_replay(bundle, cohort, cases, args.replay, settings)
    report = conclude(subject, measure(cases, alerts, args.seed))
    write(args.out / "report.json", report.model_dump_json(indent=2) + "\n")
    write(args.out / "report.html", render(report, Sample.of(cases)))
    print(*report.card().verdict, sep="\n")
    log.info("Wrote report.html and report.json to %s.", args.out)
    _keep_card(report, folder, args.out, archive)


def _decided_at(cohort: Cohort, examples: Sequence[Example]) -> dict[str, float]:
    """Live, an embryo keeps the score that it had at its biopsy or when it was given a fate."""
    if cohort.films is None:
        return {}
    cycles = cohort.films.source.cycles
    marks = {name: CycleMarks(cycles[name]) for name in {e.cycle_id for e in examples}}
    hours = {}
    for example in examples:
        own, name = marks[example.cycle_id], example.embryo_id
        fated_at = own.unranked_from(name) if own.of(name).fate else np.inf
        hours[name] = min(own.biopsied_at(name), fated_at)
    return hours


def _alerts_on_replay(
    bundle: Bundle, cohort: Cohort, cases: Sequence[Case], most: int, settings: Settings
) -> dict[str, int]:
    """A replay scores every frame, so a large cohort is sampled."""
    cycles = np.random.default_rng(0).permutation(sorted({case.cycle_id for case in cases}))
    chosen, rule = cycles[:most].tolist(), OvertakingRule(settings.alert_top)
    counts: dict[str, int] = {}
    with progress_bar("Replayed") as progress:
        for timeline in cohort.timelines(chosen):
            scores = Scores(timeline, bundle, Metrics())
            counts[timeline.cycle_id] = len(replay(scores, rankings_by_round(scores), rule))
            progress(len(counts), len(chosen))
    return counts


def _keep_card(report: Report, folder: Path, out: Path, archive: Archive | None) -> None:
    if folder.resolve() == STARTER.resolve():
        log.info("The starter is part of the installation, so it keeps its model card.")
        return
    if report.basis == "clinical" and report.simulated_cases:
        log.warning("Simulated embryos say nothing of a clinical model: its card is unchanged.")
        return
    if archive and archive.registry.has(report.model):
        archive.put_card(report.card())  # So that the dashboard shows it at once.
    card = report.card().model_dump_json(indent=2) + "\n"
    try:
        write(folder / CARD, card, f"The model card is not updated: copy {out / CARD} there.")
    except InputError as error:
        write(out / CARD, card)
        log.warning("%s", error)
    else:
        log.info("Wrote the model card to %s.", folder / CARD)
