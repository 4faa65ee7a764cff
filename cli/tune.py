"""Fine-tune the morphology network on a lab's stage labels and outlines."""

import json
import logging
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch

from embryostream.cli.terminal import progress_bar
from embryostream.inference.morphology.network import FinderNetwork, MorphologyNetwork, Networks
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.schemas.errors import InputError
from embryostream.schemas.settings import Settings
from embryostream.training.morphology import tune as tuning
from embryostream.training.morphology.labels import lessons_by_embryo

log = logging.getLogger(__name__)

HELD_OUT = 5
"""One embryo in this many judges the result, if there are that many."""


def tune(args: Namespace, settings: Settings) -> None:
    if min(args.steps, args.finder_steps, args.seed) < 0 or not args.steps + args.finder_steps:
        raise InputError("Give --steps or --finder-steps of 1 or more, and no negative number.")
    if MorphologyWeights.are_in(args.out):
        raise InputError(f"{args.out}: holds a network that bundles may name. Give a new --out.")
    if not (args.paths or args.simulated or args.from_scratch):
        raise InputError("Give the frames' PATH, with --annotations, --phases or --outlines.")
    start = MorphologyWeights.open(settings.morphology)
    network, finder = Networks.load(start.file)
    finder = finder or Networks.load(MorphologyWeights.open().file).finder
    assert finder is not None
    by_embryo = lessons_by_embryo(args.paths, args.phases, settings, finder) if args.paths else {}
    names = np.random.default_rng(args.seed).permutation(sorted(by_embryo)).tolist()
    judges = names[: len(names) // HELD_OUT]
    lessons = [each for name in names[len(judges) :] for each in by_embryo[name]]
    held_out = [each for name in judges for each in by_embryo[name]]
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{args.out}: {error.strerror}. Give another --out.") from None

    if args.from_scratch:
        torch.manual_seed(args.seed)
        network, finder = MorphologyNetwork(), FinderNetwork() if args.finder_steps else finder
    before = tuning.stage_accuracy(network.eval(), held_out)
    finder = _train(args, network, finder, lessons)
    after = tuning.stage_accuracy(network, held_out)
    trained_on: dict[str, int | float | str] = {
        "source": "simulation" + " and a lab's labels" * bool(lessons),
        "started_from": "nothing" if args.from_scratch else start.sha256[:12],
        "embryos": len(names) - len(judges),
        "frames": len(lessons),
        "steps": args.steps,
        "finder_steps": args.finder_steps,
        "seed": args.seed,
    }
    MorphologyWeights.write(args.out, Networks(network, finder).to_bytes(), trained_on)
    if before is None or after is None:
        log.warning("Nothing measures the result: that takes %d embryos with stages.", HELD_OUT)
    elif after < before:
        log.warning("It is worse on the embryos held out. Keep the network that you had.")
    measured = {"embryos": len(judges), "frames": len(held_out), "before": before, "after": after}
    print(json.dumps({"trained_on": trained_on, "stage_right": measured}, indent=2))


def _train(
    args: Namespace, network: MorphologyNetwork, finder: FinderNetwork, lessons: tuning.Lessons
) -> FinderNetwork:
    """The finder trains in a process of its own, since neither network keeps two cores busy."""
    threads = max(1, torch.get_num_threads() // 2)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, progress_bar("Steps") as progress:
        tuned = None
        if args.finder_steps:
            torch.set_num_threads(threads)
            tuned = pool.submit(
                tuning.tuned_finder,
                finder,
                args.finder_steps,
                args.seed,
                threads,
                args.from_scratch,
            )
        tuning.tune(
            network, lessons, args.steps, args.seed, progress, from_scratch=args.from_scratch
        )
        if tuned and not tuned.done():
            log.info("The morphology network is done. Waiting for the finder.")
        return tuned.result() if tuned else finder
