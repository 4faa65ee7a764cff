"""The blastocyst network as a bundle, and under the second paper's two protocols."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from embryostream.inference.blastocyst_network import BlastocystEnsemble, BlastocystNetwork
from embryostream.inference.bundle import Bundle
from embryostream.inference.embedding import CNN, FrameEncoder
from embryostream.inference.manifest import BlastocystShape, Fields, RecordFields
from embryostream.inference.views import PAPER
from embryostream.schemas.errors import InputError
from embryostream.training.blastocyst_fit import (
    DEFAULT_CHANNELS,
    Labelled,
    encoded,
    fit_network,
    last_logits,
)
from embryostream.training.calibrate import calibrate
from embryostream.training.cross_fitting import measured_bundle, member_folds
from embryostream.training.descent import device
from embryostream.training.examples import Example, joined, labelled
from embryostream.training.fit import Recipe
from embryostream.training.inputs import FAMILIAR_MARGIN
from embryostream.training.splits import k_fold
from embryostream.training.stills import FIRST_HOUR, LAST_HOUR, Stills
from embryostream.training.train import auc, hours_covered

log = logging.getLogger(__name__)

FOLDS = 5
SEVENTHS = 7
MOST_CHANNELS = 64
_LARGEST_ONNX_GRAPH = 2**31
_STILLS_MARGIN_HOURS = 3
_NO_FIELDS = Fields(record_fields=RecordFields(numeric={}, categories={}))


class Judged(NamedTuple):
    """One test set's AUCs, each None if the set lacks either outcome."""

    embryos: int
    with_discards: float | None
    """As the paper counts, which flatters: a discard is easy to tell."""
    transferred: float | None


class CnnResults(NamedTuple):
    """The paper's Table 3 and its 5:1:1 test."""

    by_fold: tuple[Judged, ...]
    test: Judged


def fit_cnn(
    examples: Sequence[Example],
    stills: Mapping[str, Stills],
    recipe: Recipe,
    morphology_sha256: str,
    channels: int = DEFAULT_CHANNELS,
    checkpoints: Path | None = None,
) -> Bundle:
    """Each member is fitted on all folds but one, and is calibrated on that one."""
    examples = labelled(examples) if recipe.transferred_only else examples
    folds = member_folds(_pictured(examples, stills, channels), recipe.members, recipe.seed)
    ensemble = BlastocystEnsemble(channels, recipe.members)
    if sum(weight.nbytes for weight in ensemble.parameters()) > _LARGEST_ONNX_GRAPH:
        log.warning("Networks this wide can be served only by --backend cuda or reference.")
    for member, fold in enumerate(folds):
        log.info("Member %d of %d", member + 1, len(folds))
        train = _pairs(joined(other for other in folds if other is not fold), stills)
        ensemble.members[member] = fit_network(
            channels, train, recipe.epochs, [recipe.seed, member], checkpoints=checkpoints
        )
    # Rounding now calibrates exactly what will be served.
    ensemble.load_state_dict(ensemble.stored())
    ensemble.to(device()).eval()

    folds = [[_as_served(e, stills[e.embryo_id], ensemble) for e in fold] for fold in folds]
    seen = joined(folds)
    others = [picture for e in seen for picture in stills[e.embryo_id].at_other_hours]
    vectors = [e.vectors for e in seen] + ([encoded(ensemble, others)] if others else [])
    familiar = _learn_textures(ensemble.cpu(), np.concatenate(vectors))
    digest = hashlib.sha256(ensemble.serialised()).hexdigest()
    return measured_bundle(
        ensemble,
        folds,
        replace(recipe, view=PAPER),
        _hours(labelled(seen)),
        method="cnn",
        inputs="v",
        encoder=FrameEncoder(CNN, digest, ensemble.width),
        architecture=BlastocystShape(channels=channels),
        morphology_sha256=morphology_sha256,
        calibration=[calibrate(ensemble, i, _NO_FIELDS, fold) for i, fold in enumerate(folds)],
        familiar_distance=familiar,
        **dict(_NO_FIELDS),
    )


def judge_cnn(
    examples: Sequence[Example],
    stills: Mapping[str, Stills],
    recipe: Recipe,
    channels: int = DEFAULT_CHANNELS,
) -> CnnResults:
    """Fit six networks: one for each of five folds, and one on a split of 5:1:1."""
    examples = labelled(_pictured(examples, stills, channels))

    def fitted(run: int, train: list[Example], validation: list[Example]) -> BlastocystNetwork:
        log.info("Network %d of %d", run + 1, FOLDS + 1)
        learned, checked = _pairs(train, stills), _pairs(validation, stills)
        return fit_network(channels, learned, recipe.epochs, [recipe.seed, run], checked)

    def judged(network: BlastocystNetwork, test: list[Example]) -> Judged:
        logits = last_logits(network, _pairs(test, stills)).numpy()
        return Judged(len(test), auc(test, logits), auc(test, logits, transferred_only=True))

    folds = member_folds(examples, FOLDS, recipe.seed)
    split = k_fold(examples, SEVENTHS, recipe.seed)[0]
    by_fold = tuple(
        judged(fitted(run, joined(other for other in folds if other is not fold), []), fold)
        for run, fold in enumerate(folds)
    )
    return CnnResults(by_fold, judged(fitted(FOLDS, split.train, split.validation), split.test))


def _pictured(
    examples: Sequence[Example], stills: Mapping[str, Stills], channels: int
) -> list[Example]:
    if not 1 <= channels <= MOST_CHANNELS:
        raise InputError(f"Give the network a width from 1 to {MOST_CHANNELS}, the paper's.")
    kept = [example for example in examples if example.embryo_id in stills]
    hours = f"from {FIRST_HOUR:g} to {LAST_HOUR:g} h"
    if not kept:
        raise InputError(
            f"No embryo has a usable frame {hours}, which is all that the method cnn reads. "
            "Check the frames' times with `embryostream doctor`, or give another --method."
        )
    if len(kept) < len(examples):
        log.warning(
            "Left out %d embryos with no usable frame %s.", len(examples) - len(kept), hours
        )
    return kept


def _pairs(examples: Sequence[Example], stills: Mapping[str, Stills]) -> Labelled:
    return [(stills[e.embryo_id], e.label) for e in examples if e.label is not None]


def _as_served(example: Example, stills: Stills, ensemble: BlastocystEnsemble) -> Example:
    vectors, none = encoded(ensemble, stills.pictures), np.zeros((len(stills.hours), 0), np.float32)
    return replace(example, vectors=vectors, hours=stills.hours, features=none, turned=())


def _learn_textures(ensemble: BlastocystEnsemble, vectors: NDArray[np.float16]) -> float:
    """Set the ensemble's measure of distance, and give the distance at which a frame is strange."""
    textures = vectors[:, len(ensemble.members) :].astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(textures.T))
    # Directions that hardly vary would turn a back end's rounding into distance.
    padded = variances + 0.05 * variances.mean() + 1e-6
    ensemble.mean.copy_(torch.from_numpy(textures.mean(0)))
    ensemble.whitening.copy_(torch.from_numpy(axes / np.sqrt(padded)))
    return round(FAMILIAR_MARGIN * max(float(np.quantile(ensemble.distance(vectors), 0.99)), 1), 3)


def _hours(examples: Sequence[Example]) -> tuple[float, float]:
    """Keep to the paper's hours, unless single stills were taken outside them."""
    first, last = hours_covered(examples)
    if first == last:  # Stills whose records give them all one hour.
        first, last = first - _STILLS_MARGIN_HOURS, last + _STILLS_MARGIN_HOURS
    earliest = min(FIRST_HOUR, *(example.hours[0] for example in examples))
    latest = max(LAST_HOUR, *(example.hours[-1] for example in examples))
    return max(first, float(np.floor(earliest))), min(last, float(np.ceil(latest)))
