"""What `evaluate` cannot give: a bundle and the alert rule against the simulator's true chances."""

import argparse
from itertools import groupby
from pathlib import Path

import numpy as np
from common import print_header, print_row

from embryostream.cli.models import encoder_for
from embryostream.inference.bundle import Bundle
from embryostream.ingest.export import Export
from embryostream.ingest.outcomes import read_outcomes
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.settings import Settings
from embryostream.stream_processors.offline import timelines
from embryostream.stream_processors.overtaking import OvertakingRule
from embryostream.stream_processors.replay import rankings_by_round, replay
from embryostream.stream_processors.scores import Scores
from embryostream.training.evaluation.bootstrap import Bootstrap, estimate
from embryostream.training.evaluation.measures import Sample, auc_series
from embryostream.training.evaluation.truth import true_chances

LASTING_HOURS = 12
REAL_DIFFERENCE = 0.05


def changes_that_matter(rankings, chance, from_lasting_leader):
    """Give the new leader, and from when to when it led.

    With `from_lasting_leader`, an embryo that led only briefly after 48 h is not counted as the one
    that was replaced, so a leader's return from a dip is no change.
    """
    led = [(ranking.embryos[0].embryo_id, ranking.hours) for ranking in rankings if ranking.embryos]
    before = None
    for leader, spell in groupby(led, lambda pair: pair[0]):
        hours = [hour for _, hour in spell]
        lasts, late = hours[-1] - hours[0] >= LASTING_HOURS, hours[0] > 48
        if before and lasts and late and abs(chance[leader] - chance[before]) >= REAL_DIFFERENCE:
            yield leader, hours[0], hours[-1]
        if lasts or not (late and from_lasting_leader):
            before = leader


def report_alerts(cycles, chance):
    """A change is caught if an alert names its leader while it leads, or the last one did."""
    print_header("Rule", "Alerts per cycle", "Changes from", "Caught", "By a new alert")
    replays = [(scores, list(rankings_by_round(scores))) for scores in cycles]
    for name, rule in (("default", OvertakingRule()), ("any change", OvertakingRule("any"))):
        alerts = [replay(scores, rankings, rule) for scores, rankings in replays]
        rate = np.mean(list(map(len, alerts)))
        for title, lasting in (("a lasting leader", True), ("any leader", False)):
            caught, anew = [], []
            for (_, rankings), own in zip(replays, alerts, strict=True):
                told = [(a.raised_hours, {o.embryo_id for o in a.finding.overtakings}) for a in own]
                for leader, start, end in changes_that_matter(rankings, chance, lasting):
                    anew.append(any(leader in who for at, who in told if start <= at <= end))
                    last_before = [who for at, who in told if at < start][-1:]
                    caught.append(anew[-1] or any(leader in who for who in last_before))
            shares = (f"{sum(c)} of {len(c)} ({np.mean(c):.0%})" for c in (caught, anew))
            print_row(name, f"{rate:.2f}", title, *shares)


def scores_at(cycles, hour):
    """Give each embryo's cycle, by number, and its last score."""
    found = {}
    for cycle, scores in enumerate(cycles):
        tracks, then = scores.timeline.tracks, np.array([float(hour)])
        frames = np.array([scores.latest(index, then)[0] for index in range(len(tracks))])
        seen = np.flatnonzero(frames >= 0)
        for index, values in zip(seen, scores.values(frames[seen]), strict=True):
            found[tracks[index].embryo_id] = cycle, values[0]
    return found


def report_scores(cycles, rivals, chances, outcomes):
    titles = "Hour", "Embryos", "Count", "AUC", "True chances' AUC", "Share", "Mean score"
    print_header(*titles, "Mean chance", *(["AUC less the rival's"] if rivals else []))
    bootstrap = Bootstrap(len(cycles))
    for hour in (72, 120):
        ours, theirs = scores_at(cycles, hour), scores_at(rivals or cycles, hour)
        scored = [name for name in ours if name in theirs]
        transferred = [name for name in scored if outcomes[name].fate == "transfer"]
        for title, names in (("all", scored), ("transferred", transferred)):
            rows = [(*ours[name], theirs[name][1], chances[name]) for name in names]
            cycle, score, rival_score, chance = map(np.array, zip(*rows, strict=True))
            # Each embryo counts as a birth and as a failure, by its chance: no luck of the draw.
            auc, rival, ceiling = (
                auc_series(bootstrap, Sample(cycle, by, chance))
                for by in (score, rival_score, chance)
            )
            print_row(
                *(hour, title, len(names), f"{auc[0]:.3f}", f"{ceiling[0]:.3f}"),
                f"{(auc[0] - 0.5) / (ceiling[0] - 0.5):.0%}",
                *(f"{score.mean():.3f}", f"{chance.mean():.3f}"),
                *([estimate(auc - rival, len(cycles)).text("+.3f")] if rivals else []),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="written by `embryostream simulate`")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--rival", help="another bundle, to compare by a bootstrap over cycles")
    parser.add_argument("--embeddings", type=Path, help="keep them here, for next time")
    args = parser.parse_args()

    if (chances := true_chances(args.export)) is None:
        parser.error(f"{args.export} has no truth/embryos.csv")
    export = Export([args.export / "frames"], Settings(records=args.export / "records.csv"))

    def scored_by(model):
        encoder, bundle = encoder_for(Settings(model=model), Metrics()), Bundle.load(model)
        embedded = timelines(export, encoder, lambda *_: None, args.embeddings)
        return [Scores(timeline, bundle, Metrics()) for timeline in embedded]

    cycles = scored_by(args.model)
    outcomes = read_outcomes(args.export / "outcomes.csv", export.records)
    report_scores(cycles, args.rival and scored_by(args.rival), chances, outcomes)
    report_alerts(cycles, chances)


if __name__ == "__main__":
    main()
