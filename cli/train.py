import logging
import os
import shutil
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from embryostream.cli.cohort import load_cohort
from embryostream.cli.folder_lock import sole_use_of
from embryostream.cli.models import cropper, encoder_reading
from embryostream.cli.terminal import progress_bar
from embryostream.inference.bundle import Bundle
from embryostream.inference.encoder import Encoder, view_for
from embryostream.inference.manifest import MANIFEST
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.views import PAPER, VIEWS
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError
from embryostream.schemas.inputs import INPUTS_OF, TABULAR_INPUTS, Inputs, Method, reads
from embryostream.schemas.notices import NOTICES
from embryostream.schemas.settings import Settings
from embryostream.training import train as transformer
from embryostream.training.blastocyst import fit_cnn
from embryostream.training.blastocyst_fit import DEFAULT_CHANNELS, PAPER_EPOCHS
from embryostream.training.cohort import Cohort
from embryostream.training.examples import Example, Recording, labelled
from embryostream.training.fit import Recipe
from embryostream.training.leaks import refuse_leaks
from embryostream.training.people import IdKey, People
from embryostream.training.splits import hold_out, split_by, unrelated
from embryostream.training.stills import read_stills
from embryostream.training.tabular import check_installed, fit_tabular

log = logging.getLogger(__name__)

UNFINISHED = ".unfinished"
"""Under --out, until the bundle is whole."""
FEW_BIRTHS = 100


def train(args: Namespace, settings: Settings) -> None:
    morphology = MorphologyWeights.open(settings.morphology)
    method, recipe = _recipe(args, morphology)
    check_installed(method)

    @cache
    def encoder() -> Encoder:
        # The blastocyst network is its own encoder, and needs only the embryo found.
        inputs = "" if method == "cnn" else recipe.inputs
        return encoder_reading(inputs, morphology, settings, Metrics(), args.encoder, recipe.view)

    def refuse(examples: Sequence[Example], _: IdKey) -> None:
        transformer.check_transfers(examples, recipe.members)
        if reads(recipe.inputs, "e"):
            refuse_leaks(examples, settings.records or "The records")
        transformer.check_transfers(hold_out(examples, args.split, recipe.seed)[0], recipe.members)

    with _claimed(args.out):
        # 1. Everything that can be refused is, before the hours that embedding may take.
        cohort = load_cohort(
            args,
            settings,
            recipe.inputs,
            None if recipe.inputs == "e" else encoder,
            check=refuse,
            transferred_only=recipe.transferred_only,
            thinned=True,
            turns=args.turns or 0,
            keep_pending=recipe.pretraining_epochs > 0,
        )
        # 2. Every method is kept from the same patients, so that `evaluate` can compare them.
        fitted, test = hold_out(cohort.examples, args.split, recipe.seed)
        pending = unrelated(cohort.pending, test)
        _caution(fitted, test)
        # 3. Fit.
        if method == "transformer":
            bundle = transformer.train(
                fitted,
                recipe,
                morphology.sha256,
                _log_epoch,
                test=test,
                pending=pending,
                encoder=encoder().embedding.encoder,
                checkpoints=args.out / UNFINISHED,
            )
        else:
            learned = labelled(fitted) if recipe.transferred_only else fitted
            bundle = _fit_other(method, cohort, learned, recipe, morphology, settings, args)
        # 4. The manifest is written last, so a folder that has one is whole.
        seen: list[Recording] = [*fitted, *pending]
        People.of(seen, cohort.key).write(args.out)
        morphology.copy_to(args.out)
        bundle.save(args.out)

    bundle = Bundle.load(str(args.out))
    notice = NOTICES[bundle.manifest.basis]
    log.info("Wrote model %s to %s. %s", bundle.fingerprint, args.out, notice)
    log.info("Next, judge it with `embryostream evaluate %s` and the same data.", args.out)
    shown = {"basis", "method", "inputs", "trained_on", "measured"}
    print(bundle.manifest.model_dump_json(indent=2, include=shown))


def _recipe(args: Namespace, morphology: MorphologyWeights) -> tuple[Method, Recipe]:
    method: Method = args.method or ("logistic" if args.inputs in TABULAR_INPUTS else "transformer")
    inputs: Inputs = args.inputs or ("v+e" if method == "transformer" else INPUTS_OF[method][0])
    if inputs not in INPUTS_OF[method]:
        choices = ", ".join(f'"{choice}"' for choice in INPUTS_OF[method])
        raise InputError(f"The method {method} cannot read {inputs}. Give --inputs of {choices}.")
    unused = [
        "encoder",
        "loss",
        "pretrain",
        "turns",
        "view",
        *(["width"] if method != "cnn" else []),
    ]
    for flag in unused if method != "transformer" else ():
        if getattr(args, flag) is not None:
            raise InputError(f"--{flag} does nothing for the method {method}. Leave it out.")
    usual, head = Recipe(), transformer.HEAD_WIDTH
    if method == "transformer" and (args.width or 0) > head and args.width % head:
        raise InputError(
            f"--width {args.width} is no multiple of a head's {head}. Give one that is."
        )
    return method, Recipe(
        loss=args.loss or usual.loss,
        transferred_only=args.transferred_only,
        members=args.members,
        epochs=args.epochs or (PAPER_EPOCHS if method == "cnn" else usual.epochs),
        seed=args.seed,
        inputs=inputs,
        width=args.width or usual.width,
        view=view_for(morphology, PAPER if method == "cnn" else VIEWS.get(args.view)),
        pretraining_epochs=usual.pretraining_epochs if args.pretrain is None else args.pretrain,
    )


def _fit_other(
    method: Method,
    cohort: Cohort,
    examples: list[Example],
    recipe: Recipe,
    morphology: MorphologyWeights,
    settings: Settings,
    args: Namespace,
) -> Bundle:
    assert method != "transformer"
    if method != "cnn":
        return fit_tabular(method, examples, recipe, morphology.sha256)
    with progress_bar("Embryos") as progress:
        stills = read_stills(cohort, cropper(morphology, settings), progress)
    channels = args.width or DEFAULT_CHANNELS
    return fit_cnn(examples, stills, recipe, morphology.sha256, channels, args.out / UNFINISHED)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Hold the folder against another run, and keep its checkpoints unless this one ends well."""
    if os.path.exists(out / MANIFEST):  # noqa: PTH110 - the lock reports a folder that is shut
        raise InputError(f"{out}: holds a bundle that scores may name. Give a new --out.")
    with ExitStack() as afterwards, sole_use_of(out / UNFINISHED, "--out", wait_seconds=0):
        afterwards.callback(_tidy, out)
        yield


def _tidy(out: Path) -> None:
    if (out / MANIFEST).exists() or not any((out / UNFINISHED).glob("*/*")):
        shutil.rmtree(out / UNFINISHED)
    with suppress(OSError):
        out.rmdir()  # Only if it is empty, as after a refusal.


def _caution(fitted: Sequence[Example], test: Sequence[Example]) -> None:
    log.info("Fitting on %d embryos, with %d of other patients kept back.", len(fitted), len(test))
    if (kept_apart := split_by([*fitted, *test])) != "patient":
        log.warning(
            "The split is by %s: a patient who came twice may be on both sides, which flatters "
            "the model. Add patient_id and egg_provider_id to the records.",
            kept_apart,
        )
    if (births := round(sum(example.label or 0 for example in fitted))) < FEW_BIRTHS:
        log.warning("Only %d births to learn from. Expect no gain over age alone.", births)


def _log_epoch(member: int, epoch: int, loss: float) -> None:
    stage = f"Member {member}" if member else "Pretraining"
    log.info("%s, epoch %d: held-out loss %.5f", stage, epoch, loss)
