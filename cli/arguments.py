"""The commands and their flags. Nothing heavy is imported, so that `--help` is quick."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from embryostream.cli.evaluate_flags import add_evaluate_flags, add_reproduce_flags
from embryostream.cli.setting_flags import CLUSTER, SOURCE, STORED, SUPPLIED, add_setting_flags
from embryostream.cli.train_flags import add_flags as add_train_flags
from embryostream.schemas.locations import parse_location

Commands = Any
"""What `add_subparsers` gives, which has no public type."""

_FRAMES = "a folder of frames, a video, a .pdb, a ZIP or https://ES-SERVER"
_LATEST_STILL = 240
_CYCLE = "its name, as `results` lists it"
_ONE_BUNDLE = {"model": "a bundle's folder (default: the starter's demonstration scores)"}
_ARCHIVE = {"data-dir": "that of `serve`, unless the archive is at --s3-url"}
_SIMULATED = {"interval": "time between runs (default: 20m)"}


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="embryostream",
        description="Viability scores for embryos in time-lapse incubators. For research use only.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add in (_add_first_look, _add_live, _add_archive, _add_simulator, _add_models):
        add(commands)
    return parser


def _add_first_look(commands: Commands) -> None:
    summary = "watch a simulated lab on the dashboard"
    demo = _command(commands, "demo", "demo:demo", summary, "backend", "port")
    demo.add_argument("--no-browser", action="store_true", help="only print the address")
    demo.add_argument(
        "--seconds", type=float, default=180, help="how long five days take (default: 180)"
    )

    summary = "score an export, and store nothing"
    scored = *SOURCE, *SUPPLIED, "model", "backend"
    score = _command(commands, "score", "score:score", summary, *scored, helps=_ONE_BUNDLE)
    _add_paths(score, "+", _FRAMES)
    _add_format(score)
    _add_hours(score)

    summary = "find each embryo's events and measurements"
    marked = *SOURCE, *SUPPLIED, "morphology", "backend"
    annotate = _command(commands, "annotate", "annotate:annotate", summary, *marked)
    _add_paths(annotate, "+", _FRAMES)
    _add_hours(annotate)
    annotate.add_argument(
        "--format",
        choices=["table", "csv", "jsonl"],
        default="table",
        help="table has the events; csv and jsonl add the measurements",
    )

    summary = "show what is understood of a source or table, and what works; send nothing"
    checked = *SOURCE, "model", "backend", "kafka", "s3-url"
    doctor = _command(commands, "doctor", "doctor:doctor", summary, *checked, helps=_ONE_BUNDLE)
    _add_paths(doctor, "*", f"{_FRAMES}; or records, outcomes or annotations")
    doctor.add_argument(
        "--quick", action="store_true", help="decode no image and try no back end or server"
    )

    summary = "check each back end on this machine against the reference, and time it"
    timed = *SOURCE, "model", "backend", "encoder-weights"
    helps = _ONE_BUNDLE | {"backend": "only this one (default: auto, all that are present)"}
    bench = _command(commands, "bench", "bench:bench", summary, *timed, helps=helps)
    _add_paths(bench, "*", f"{_FRAMES} (default: simulated frames)")
    _add_hours(bench)
    bench.add_argument("--format", choices=["table", "json"], default="table")


def _add_live(commands: Commands) -> None:
    summary = "run the whole live system in one process"
    live = "watch", *SOURCE, "annotations", "pixel-size", "data-dir"
    served = *live, "model", "unproven", "backend", "host", "port"
    serve = _command(commands, "serve", "serve:serve", summary, *served)
    _add_format(serve, default=None, lead="also print each result: ")

    summary = "send a source's frames to Kafka"
    _command(commands, "ingest", "cluster:ingest", summary, *live, *CLUSTER)

    workers = commands.add_parser("worker", help="run an embedder or a scorer on Kafka")
    roles = workers.add_subparsers(metavar="ROLE", required=True)
    summary = "embed and store frames"
    _command(roles, "embedder", "cluster:embedder", summary, "backend", "model", *CLUSTER)
    summary = "score and rank cycles"
    _command(roles, "scorer", "cluster:scorer", summary, "model", "unproven", *CLUSTER)

    summary = "serve the dashboard from Kafka and MinIO"
    shown = "data-dir", "pixel-size", *CLUSTER
    _command(commands, "dashboard", "cluster:dashboard", summary, *shown)

    helps = {"data-dir": "that of `serve` or `dashboard`"}
    user = _command(commands, "user", "user:user", "manage who may log in", "data-dir", helps=helps)
    user.add_argument(
        "what",
        choices=["add", "password", "list"],
        help="a password, of 12 characters or more, is asked for or read from standard input",
    )
    user.add_argument("name", nargs="?", metavar="NAME", help="for `add` and `password`")
    user.add_argument(
        "--role",
        choices=["viewer", "embryologist", "admin"],
        help="default: admin for the first user, then viewer",
    )


def _add_archive(commands: Commands) -> None:
    def command(name: str, run: str, summary: str) -> ArgumentParser:
        return _command(commands, name, run, summary, *STORED, helps=_ARCHIVE)

    results = command("results", "results:results", "show the newest results in an archive")
    results.add_argument("cycles", nargs="*", metavar="CYCLE", help="default: all")
    results.add_argument("--refused", action="store_true", help="list the dead letters instead")
    _add_format(results)

    summary = "write everything that the archive holds about a cycle"
    export = command("export", "custody:export", summary)
    export.add_argument("cycle", metavar="CYCLE", help=_CYCLE)
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")

    erase = command("erase", "custody:erase", "remove a cycle for ever")
    erase.add_argument("cycle", metavar="CYCLE", help=_CYCLE)
    erase.add_argument("--by", metavar="NAME", help="for the audit trail (default: your login)")
    erase.add_argument("--yes", action="store_true", help="do not ask")

    summary = "copy the archive and the accounts to a folder, or bring that copy up to date"
    backup = command("backup", "custody:backup", summary)
    backup.add_argument("folder", type=Path, metavar="DIR", help="to copy to")

    summary = "fill an empty archive from a backup or a --data-dir, or mend a damaged one"
    restore = command("restore", "custody:restore", summary)
    restore.add_argument("folder", type=Path, metavar="DIR", help="to copy from")
    restore.add_argument(
        "--tombstones",
        type=Path,
        metavar="DIR",
        help="a newer backup or --data-dir, whose erasures also hold",
    )


def _add_simulator(commands: Commands) -> None:
    def command(name: str, summary: str) -> ArgumentParser:
        added = _command(commands, name, f"{name}:{name}", summary, "interval", helps=_SIMULATED)
        added.add_argument("out", type=Path, metavar="OUT", help="its frames go in OUT/frames")
        added.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
        return added

    simulate = command("simulate", "write a synthetic export with records, outcomes and the truth")
    simulate.add_argument("--cycles", type=int, default=3, metavar="N", help="default: 3")
    simulate.add_argument("--hours", type=float, help="stop imaging at this hour of culture")
    simulate.add_argument("--size", type=int, metavar="PX", help="default: by instrument")
    simulate.add_argument(
        "--warmed", type=float, metavar="SHARE", help="of frozen embryos, transferred later"
    )
    simulate.add_argument(
        "--other-optics",
        type=float,
        default=0,
        metavar="SHARE",
        help="of instruments that are unlike an EmbryoScope: bright field, no rim, other sizes",
    )
    simulate.add_argument("--masks", action="store_true", help="also write the true masks")

    summary = "keep writing a simulated lab's frames and records, for trials"
    incubator = command("incubator", summary)
    incubator.add_argument("--speed", type=float, default=1, metavar="N", help="times real time")


def _add_models(commands: Commands) -> None:
    fitting = *SOURCE, "backend", "annotations", "pixel-size"
    summary = "fit a model bundle"
    add_train_flags(_command(commands, "train", "train:train", summary, *fitting, "morphology"))
    summary = "judge a bundle, and write a report and its model card"
    add_evaluate_flags(_command(commands, "evaluate", "evaluate:evaluate", summary, *fitting))
    summary = "make both papers' tables from a cohort"
    add_reproduce_flags(
        _command(commands, "reproduce", "reproduce:reproduce", summary, *fitting, "morphology")
    )

    summary = "fine-tune the morphology network on a lab's labels"
    tune = _command(commands, "tune", "tune:tune", summary, *SOURCE, *SUPPLIED, "morphology")
    _add_paths(tune, "*", _FRAMES)
    add = tune.add_argument
    add("--phases", type=Path, metavar="DIR", help="a file of runs for each embryo")
    add("--out", type=Path, required=True, metavar="DIR", help="for the new network")
    add("--steps", type=int, default=400, metavar="N", help="default: 400")
    add("--seed", type=int, default=0, metavar="S", help="default: 0")
    add("--simulated", action="store_true", help="learn from the simulator alone, with no PATH")
    add(
        "--finder-steps",
        type=int,
        default=0,
        metavar="N",
        help="also train the finder, on the simulator",
    )
    add("--from-scratch", action="store_true", help="start from random weights")

    summary = "keep bundles in the archive, and say which one serves"
    kept = *STORED, "unproven"
    model = _command(commands, "model", "registry:model", summary, *kept, helps=_ARCHIVE)
    model.add_argument("what", choices=["list", "use", "rollback"])
    model.add_argument("bundle", nargs="?", metavar="BUNDLE", help="a folder, or a fingerprint")


def _command(
    under: Commands,
    name: str,
    run: str,
    summary: str,
    *settings: str,
    helps: dict[str, str] | None = None,
) -> ArgumentParser:
    added: ArgumentParser = under.add_parser(name, help=summary, description=summary)
    added.set_defaults(run=run)
    add_setting_flags(added, settings, helps or {})
    return added


def _add_paths(to: ArgumentParser, how_many: str, meaning: str) -> None:
    to.add_argument("paths", nargs=how_many, type=parse_location, metavar="PATH", help=meaning)


def _add_hours(to: ArgumentParser) -> None:
    def hours(text: str) -> float:
        number = text.strip().lower().removesuffix("h").strip().replace(",", ".")
        if not 0 <= float(number) <= _LATEST_STILL:
            raise ArgumentTypeError(f"must be 0 to {_LATEST_STILL} hours after insemination")
        return float(number)

    summary = "take each image as a still of another embryo, this long after insemination"
    to.add_argument("--hours", type=hours, metavar="110", help=summary)


def _add_format(to: ArgumentParser, default: str | None = "table", lead: str = "") -> None:
    summary = f"{lead}table and fhir are the ranking; csv and jsonl give a row per frame"
    to.add_argument(
        "--format", choices=["table", "csv", "jsonl", "fhir"], default=default, help=summary
    )
