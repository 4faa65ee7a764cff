"""The flags of `train`, apart from the command so that `--help` imports nothing heavy."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from embryostream.cli.cohort_flags import add_cohort_flags, whole
from embryostream.schemas.inputs import INPUTS, METHODS


def add_flags(parser: ArgumentParser) -> None:
    """Add all but the settings that other commands share, such as --records and --morphology."""
    add_cohort_flags(parser)
    add = parser.add_argument_group("the model").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the same again resumes a run")
    add("--method", choices=METHODS, help="default: transformer, or logistic for e, e' and e+e'")
    add(
        "--inputs",
        choices=INPUTS,
        metavar="v+e",
        help=f"v video, v' masks, e records, e' event times: one of {', '.join(INPUTS)}",
    )
    add("--encoder", metavar="TIMM_NAME", help="the frozen frame encoder (default: DeiT-Ti)")
    add(
        "--view",
        choices=["tight", "paper"],
        help="what the encoder sees: the embryo alone, the same on any instrument (the default), "
        "or the first paper's 224 px share of the frame",
    )
    add(
        "--width",
        type=whole(1, 2048),
        metavar="N",
        help="transformer: 192, the paper's is 960; cnn: 8, the paper's is 64",
    )
    add("--members", type=whole(3, 9), default=3, metavar="3..9", help="of the ensemble")

    add = parser.add_argument_group("fitting").add_argument
    add(
        "--split",
        type=_split,
        default="random",
        metavar="HOW",
        help="the patients kept for testing: random (a tenth), date (the newest tenth), "
        "K/N (fold K of N) or none",
    )
    add("--transferred-only", action="store_true", help="do not learn from discarded embryos")
    add("--loss", choices=["huber", "log"], help="the transformer's (default: huber)")
    add("--epochs", type=whole(1, 10_000), metavar="N", help="at most (default: 30; cnn: 200)")
    add(
        "--pretrain",
        type=whole(0, 10_000),
        metavar="EPOCHS",
        help="first learn development from all embryos, with an outcome or not",
    )
    add(
        "--turns",
        type=whole(0, 7),
        metavar="0..7",
        help="flips and rotations to learn from as well; each is embedded once more",
    )
    add("--seed", type=whole(0, 2**32 - 1), default=0, metavar="S")


def _split(text: str) -> str:
    fold = re.fullmatch(r"(\d{1,3})/(\d{1,3})", text)
    if text in ("random", "date", "none") or (fold and 1 <= int(fold[1]) <= int(fold[2]) != 1):
        return text
    raise ArgumentTypeError("must be random, date, none, or a fold such as 2/5")
