"""From embryos and outcomes to a calibrated bundle."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from embryostream.inference.bundle import Bundle, Ensemble
from embryostream.inference.drift import score_profile
from embryostream.inference.embedding import DEIT, FrameEncoder
from embryostream.inference.manifest import Architecture, Fields, Manifest
from embryostream.inference.tokens import history_frames
from embryostream.schemas.errors import InputError
from embryostream.schemas.records import MAX_HOURS
from embryostream.training.calibrate import calibrate
from embryostream.training.descent import Plan, device
from embryostream.training.examples import Example, Recording, by_patient, joined, labelled
from embryostream.training.fit import Recipe, fit_member
from embryostream.training.inputs import familiar_distance, fields_for, learn_frames
from embryostream.training.pretrain import pretrain
from embryostream.training.splits import eight_one_one, folds, split_by

FEWEST_OF_EACH_OUTCOME = 5
FEWEST_EMBRYOS_AT_AN_HOUR = 10
MOST_PROFILED = 1000
HEAD_WIDTH = 64


def check_enough(labels: Iterable[float | None]) -> None:
    known = [label for label in labels if label is not None]
    births, failures = len(known) - known.count(0), known.count(0)
    if min(births, failures) < FEWEST_OF_EACH_OUTCOME:
        raise InputError(
            f"Too few outcomes: {births} embryos led to a birth and {failures} did not, and "
            f"{FEWEST_OF_EACH_OUTCOME} of each is the least. Check that embryo_id reads "
            "<dish>-<well>, or add cycles."
        )


def check_transfers(examples: Sequence[Example], members: int) -> None:
    """Discards do not count: from births and arrests alone, any blastocyst would seem certain."""
    check_enough(example.outcome.births_per_embryo for example in examples)
    if len(by_patient([example for example in examples if example.transferred])) <= members:
        raise InputError(f"Too few patients with outcomes for {members} members. Add cycles.")


def train(
    examples: Sequence[Example],
    recipe: Recipe,
    morphology_sha256: str,
    progress: Callable[[int, int, float], None],
    *,
    test: Sequence[Example] | None = None,
    pending: Sequence[Recording] = (),
    encoder: FrameEncoder = DEIT,
    checkpoints: Path | None = None,
) -> Bundle:
    """Fit on the examples and measure on `test`, which by default is a tenth taken from them.

    `progress` is told the member (0 while pretraining), its epoch and its held-out loss.
    """
    if test is None:
        split = eight_one_one(examples, recipe.seed)
        examples, test = split.fitted, split.test
    check_transfers(examples, recipe.members)
    filmed: list[Recording] = [*examples, *pending]
    fitted = labelled(examples) if recipe.transferred_only else examples
    parts = folds(fitted, recipe.members, recipe.seed)
    if not all(map(labelled, parts)):
        raise InputError(
            f"Too few patients with outcomes for {recipe.members} members. Add cycles."
        )

    torch.manual_seed(recipe.seed)
    fields = fields_for(fitted, recipe.inputs)
    shape = Architecture(
        frame_width=fitted[0].vectors.shape[1],
        record_width=len(fields.record_fields.owners),
        feature_width=2 * len(fields.features),
        width=recipe.width,
        heads=max(1, recipe.width // HEAD_WIDTH),
    )
    ensemble = Ensemble(shape, recipe.members, encoder.width)
    learn_frames(ensemble, fitted)
    ensemble.to(device())
    folder = checkpoints and checkpoints / _signature(recipe, fields, parts, filmed)

    def plan(member: int, epochs: int) -> Plan:
        name = f"member-{member}" if member else "pretraining"
        path = folder / f"{name}.safetensors" if folder else None
        return Plan(epochs, (recipe.seed, member), partial(progress, member), path)

    if recipe.pretraining_epochs:
        pretrain(ensemble, fields, filmed, plan(0, recipe.pretraining_epochs))
    calibrations, epochs = [], []
    for member, held_out in enumerate(parts):
        others = labelled(joined(part for part in parts if part is not held_out))
        course = plan(member + 1, recipe.epochs)
        epochs.append(
            fit_member(ensemble, member, fields, others, labelled(held_out), recipe, course)
        )
        calibrations.append(calibrate(ensemble, member, fields, held_out))

    ensemble.cpu()
    first_hour, last_hour = hours_covered(labelled(fitted))
    manifest = Manifest(
        basis="simulation" if any(embryo.simulated for embryo in filmed) else "clinical",
        encoder=encoder,
        preprocessing=recipe.view.preprocessing,
        architecture=shape,
        morphology_sha256=morphology_sha256,
        inputs=recipe.inputs,
        **dict(fields),
        first_hour=first_hour,
        last_hour=last_hour,
        calibration=tuple(calibrations),
        familiar_distance=familiar_distance(ensemble, test or fitted),
        trained_on=described(fitted, recipe)
        | {
            "loss": recipe.loss,
            "epochs": " ".join(map(str, epochs)),
            "turns": len(fitted[0].turned),
            "embryos_pretrained_on": len(filmed) if recipe.pretraining_epochs else 0,
        },
        measured={},
    )
    results = measured(Bundle(manifest, ensemble), labelled(test))
    results |= usual_scores(Bundle(manifest, ensemble), fitted)
    return Bundle(manifest.model_copy(update={"measured": results}), ensemble)


def described(fitted: Sequence[Example], recipe: Recipe) -> dict[str, int | float | str]:
    """Give what every method's manifest says of its embryos."""
    return {
        "cycles": len({example.cycle_id for example in fitted}),
        "embryos_labelled": len(labelled(fitted)),
        "embryos_transferred": sum(example.transferred for example in fitted),
        "embryos_with_assumed_hours": sum(example.hours_assumed for example in fitted),
        "births": round(sum(example.label or 0 for example in fitted), 1),
        "frames": sum(len(example.hours) for example in fitted),
        "labels": "transferred only" if recipe.transferred_only else "transferred and nonviable",
        "split_by": split_by(fitted),
        "seed": recipe.seed,
    }


def auc(
    examples: Sequence[Example], scores: NDArray[np.floating], transferred_only: bool = False
) -> float | None:
    chosen = np.array([example.transferred or not transferred_only for example in examples], bool)
    born = np.array([bool(example.label) for example in examples], bool)[chosen]
    return round(roc_auc_score(born, scores[chosen]), 3) if len(set(born)) == 2 else None


def measured(bundle: Bundle, test: Sequence[Example]) -> dict[str, int | float | None]:
    """Judge the last score of embryos whose patients no member has seen."""
    fields = bundle.manifest
    questions = [example.question(fields, np.array([len(example.hours) - 1])) for example in test]
    scores = np.array([answer[0, 0] for answer in bundle.predict(questions)])
    labels = np.array([example.label for example in test])
    transferred = np.array([example.transferred for example in test], bool)

    def mean(values: np.ndarray) -> float | None:
        return round(float(values[transferred].mean()), 3) if transferred.any() else None

    return {
        "embryos_transferred": int(transferred.sum()),
        "auc_transferred": auc(test, scores, transferred_only=True),
        "mean_score_transferred": mean(scores),
        "birth_rate_transferred": mean(labels),
        "embryos_with_discards": len(test),
        "auc_with_discards": auc(test, scores),
    }


def usual_scores(bundle: Bundle, examples: Sequence[Example]) -> dict[str, float]:
    """Sum up scores by day, for the live system to measure drift against."""
    some = examples[:: 1 + len(examples) // MOST_PROFILED]
    questions = [e.question(bundle.manifest, history_frames(e.hours, 12)) for e in some]
    hours = np.concatenate([question.hours[question.asked] for question in questions])
    return score_profile(hours, np.concatenate(bundle.predict(questions))[:, 0])


def hours_covered(examples: Sequence[Example]) -> tuple[float, float]:
    """A bundle scores only at hours that enough of its embryos reached, out to a multiple of 6."""
    rank = min(FEWEST_EMBRYOS_AT_AN_HOUR, len(examples)) - 1
    first = sorted(example.hours[0] for example in examples)[rank]
    last = sorted((example.hours[-1] for example in examples), reverse=True)[rank]
    return 6 * float(np.floor(first / 6)), min(6 * float(np.ceil(last / 6)), MAX_HOURS)


def _signature(
    recipe: Recipe, fields: Fields, parts: Sequence[Sequence[Example]], filmed: Sequence[Recording]
) -> str:
    """Name all that a run depends on, so that it never resumes from another's checkpoints."""
    labels = [[(e.embryo_id, e.label, e.transferred) for e in part] for part in parts]
    digest = hashlib.sha256(repr((recipe, fields, labels)).encode())
    for embryo in filmed:
        record = fields.record_fields.encode(embryo.record)
        for array in (record, embryo.hours, embryo.features, embryo.vectors, *embryo.turned):
            digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()[:16]
