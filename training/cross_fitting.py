"""An ensemble whose members each hold out one fold: its folds, its manifest and how it measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from embryostream.inference.bundle import Bundle
from embryostream.inference.manifest import Manifest
from embryostream.inference.members import Members
from embryostream.schemas.errors import InputError
from embryostream.training.examples import Example, joined, labelled
from embryostream.training.fit import Recipe
from embryostream.training.splits import folds
from embryostream.training.train import auc, check_transfers, described, usual_scores


def member_folds(examples: Sequence[Example], members: int, seed: int) -> list[list[Example]]:
    check_transfers(examples, members)
    parts = folds(examples, members, seed)
    if any(len({bool(example.label) for example in labelled(part)}) < 2 for part in parts):
        raise InputError(
            f"Too few patients with outcomes: each of {members} folds needs a birth and a "
            "failure. Add cycles."
        )
    return parts


def measured_bundle(
    ensemble: Members,
    parts: Sequence[Sequence[Example]],
    recipe: Recipe,
    hours: tuple[float, float],
    **stated: Any,
) -> Bundle:
    """`stated` is the rest of the manifest. An embryo is scored by the member that held it out."""
    fitted, known = joined(parts), [labelled(part) for part in parts]
    manifest = Manifest(
        basis="simulation" if any(example.simulated for example in fitted) else "clinical",
        preprocessing=recipe.view.preprocessing,
        first_hour=hours[0],
        last_hour=hours[1],
        # A record stands in as one blank frame.
        trained_on=described(fitted, recipe) | ({"frames": 0} if recipe.inputs == "e" else {}),
        measured={},
        **stated,
    )
    bundle, last_scores = Bundle(manifest, ensemble), []
    for member, part in enumerate(known):
        questions = [e.question(manifest, np.array([len(e.hours) - 1])) for e in part]
        last_scores += [answer[0, member] for answer in bundle.member_scores(questions)]
    measured = {"auc_transferred_cross_validated": auc(joined(known), np.array(last_scores), True)}
    measured |= usual_scores(bundle, fitted)
    return Bundle(manifest.model_copy(update={"measured": measured}), ensemble)
