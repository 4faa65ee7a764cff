"""Judge a bundle, and the alert rule on it, against the truth of cycles that it has never seen."""

import argparse
import csv
from itertools import groupby
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from embryostream.inference.bundle import Bundle
from embryostream.inference.encoder import open_encoder
from embryostream.ingest.export import Export
from embryostream.ingest.outcomes import read_outcomes
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.messages import Alert, Ranking, Standing
from embryostream.schemas.settings import Settings
from embryostream.storage.alert_book import AlertBook
from embryostream.stream_processors.offline import timelines
from embryostream.stream_processors.overtaking import OvertakingRule
from embryostream.stream_processors.ranks import held_scores, ranks_of
from embryostream.stream_processors.scores import Scores
from support.lab import Lab, only

LASTING_HOURS = 12
REAL_DIFFERENCE = 0.05


def rankings_of(scores):
    """No score looks ahead, so the whole recording gives the ranking of every earlier round."""
    hours = np.unique(scores.timeline.round_hours)
    values = held_scores(scores, hours)
    ranks = ranks_of(values)
    for column, hour in enumerate(hours):
        embryos = [
            Standing.model_construct(embryo_id=track.embryo_id, rank=rank, viability=value)
            for track, rank, value in zip(
                scores.timeline.tracks, ranks[:, column], values[:, column, 0], strict=True
            )
            if rank
        ]
        embryos.sort(key=lambda entry: entry.rank)
        live = [argparse.Namespace(state="live")]
        yield Ranking.model_construct(
            hours=float(hour), embryos=embryos, dishes=live, basis="simulation"
        )


def replay(scores, rankings, rule):
    lab, known = Lab(), ()
    book = AlertBook(lab.outbox, "cycle:replayed")
    for ranking in rankings:
        finding, known = rule.review(scores, ranking, known, book.last("ranking"))
        book.update("ranking", finding, ranking.hours)
    return [alert for alert in only(Alert, lab.published) if not alert.resolved_at]


def changes_that_matter(rankings, chance):
    """Give the new leader, and from when to when it led."""
    led = [(ranking.embryos[0].embryo_id, ranking.hours) for ranking in rankings if ranking.embryos]
    spells = [(name, [hour for _, hour in own]) for name, own in groupby(led, lambda pair: pair[0])]
    for (before, _), (leader, hours) in zip(spells, spells[1:], strict=False):  # noqa: RUF007
        lasts = hours[0] > 48 and hours[-1] - hours[0] >= LASTING_HOURS
        if lasts and abs(chance[leader] - chance[before]) >= REAL_DIFFERENCE:
            yield leader, hours[0], hours[-1]


def report_alerts(cycles, chance):
    print("\n| Rule | Alerts per cycle | Lasting changes caught |\n| --- | --- | --- |")
    replays = [(scores, list(rankings_of(scores))) for scores in cycles]
    for name, rule in (("default", OvertakingRule()), ("any change", OvertakingRule("any"))):
        count, caught = 0, []
        for scores, rankings in replays:
            alerts = replay(scores, rankings, rule)
            count += len(alerts)
            told = [(o.embryo_id, a.raised_hours) for a in alerts for o in a.finding.overtakings]
            for leader, start, end in changes_that_matter(rankings, chance):
                caught.append(any(who == leader and start <= when <= end for who, when in told))
        print(
            f"| {name} | {count / len(cycles):.2f} "
            f"| {sum(caught)} of {len(caught)} ({np.mean(caught):.0%}) |"
        )


def report_scores(cycles, truth, outcomes):
    print("| Hour | Embryos | Count | AUC | True chances' AUC | Share | Mean score | Mean chance |")
    print("| --- " * 8 + "|")
    for hour in (72, 120):
        at_hour = {}
        for scores in cycles:
            values = held_scores(scores, np.array([float(hour)]))[:, 0, 0]
            at_hour |= {
                t.embryo_id: v
                for t, v in zip(scores.timeline.tracks, values, strict=True)
                if v >= 0
            }
        transferred = [name for name in at_hour if outcomes[name].fate == "transfer"]
        for title, names in (("all", list(at_hour)), ("transferred", transferred)):
            score = [at_hour[name] for name in names]
            chance = [float(truth[name]["chance"]) for name in names]
            # Each embryo counts as a birth and as a failure, by its chance: no luck of the draw.
            born, weight = [1] * len(names) + [0] * len(names), chance + [1 - c for c in chance]
            auc, ceiling = (
                roc_auc_score(born, 2 * by, sample_weight=weight) for by in (score, chance)
            )
            share = (auc - 0.5) / (ceiling - 0.5)
            print(
                f"| {hour} | {title} | {len(names)} | {auc:.3f} | {ceiling:.3f} | {share:.0%} "
                f"| {np.mean(score):.3f} | {np.mean(chance):.3f} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="written by `embryostream simulate`")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--embeddings", type=Path, help="keep them here, for next time")
    args = parser.parse_args()

    export = Export([args.export / "frames"], args.export / "records.csv", None, None)
    with (args.export / "truth/embryos.csv").open() as file:
        truth = {row["embryo_id"]: row for row in csv.DictReader(file)}
    bundle, encoder = Bundle.load(args.model), open_encoder("auto", cache_dir=Settings().cache_dir)
    embedded = timelines(export, encoder, lambda *_: None, args.embeddings)
    cycles = [Scores(timeline, bundle, Metrics()) for timeline in embedded]
    report_scores(cycles, truth, read_outcomes(args.export / "outcomes.csv", export.records))
    report_alerts(cycles, {name: float(row["chance"]) for name, row in truth.items()})


if __name__ == "__main__":
    main()
