import logging
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import cache

from embryostream.cli.cohort import load_cohort
from embryostream.cli.models import cropper, encoder_reading
from embryostream.cli.terminal import progress_bar
from embryostream.inference.encoder import Encoder
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.views import PAPER
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.settings import Settings
from embryostream.training.blastocyst_fit import DEFAULT_CHANNELS
from embryostream.training.evaluation.files import check_writable, write
from embryostream.training.evaluation.reproduction import TWO_STAGE, WIDEST, Reproduction
from embryostream.training.evaluation.tables import Tables
from embryostream.training.evaluation.truth import true_chances
from embryostream.training.examples import Example
from embryostream.training.fit import Recipe
from embryostream.training.leaks import refuse_leaks
from embryostream.training.people import IdKey
from embryostream.training.splits import eight_one_one, split_by
from embryostream.training.stills import Stills, read_stills
from embryostream.training.tabular import check_installed
from embryostream.training.train import check_transfers

log = logging.getLogger(__name__)


def reproduce(args: Namespace, settings: Settings) -> None:
    for method in TWO_STAGE if "two-stage" in args.tables else ():
        check_installed(method)
    check_writable(args.out)
    recipe = Recipe(
        transferred_only=not args.with_discards,
        epochs=args.epochs,
        seed=args.seed,
        width=args.width,
        view=PAPER,
    )
    morphology = MorphologyWeights.open(settings.morphology)
    multimodal = "multimodal" in args.tables
    inputs = WIDEST if multimodal else "e+e'"

    @cache
    def encoder() -> Encoder:
        return encoder_reading(inputs, morphology, settings, Metrics(), view=PAPER)

    def refuse_early(examples: Sequence[Example], _: IdKey) -> None:
        check_transfers(eight_one_one(examples, recipe.seed).fitted, recipe.members)
        if set(args.tables) != {"blastocyst"}:
            refuse_leaks(examples, settings.records or "The records")
        true_chances(args.outcomes.parent, (example.embryo_id for example in examples))

    def stills() -> dict[str, Stills]:
        with progress_bar("Embryos cropped") as progress:
            return read_stills(cohort, cropper(morphology, settings), progress)

    turns = args.turns if multimodal else 0
    cohort = load_cohort(
        args, settings, inputs, encoder, check=refuse_early, thinned=True, turns=turns
    )
    chances = true_chances(args.outcomes.parent)
    work = Reproduction(cohort.examples, recipe, morphology.sha256, chances, args.out / "runs")
    fitted = work.split.fitted
    tables = Tables(
        simulation=bool(chances) or any(example.simulated for example in cohort.examples),
        trained_on={
            "cycles": len({example.cycle_id for example in fitted}),
            "transferred_embryos": sum(example.transferred for example in fitted),
            "discards": sum(e.outcome.nonviable for e in fitted) * args.with_discards,
            "epochs_at_most": args.epochs,
            "width": args.width,
            "turns": turns,
            "seed": args.seed,
        },
        split_by=split_by(cohort.examples),
        references=work.references(),
    )
    width, epochs = args.cnn_width or DEFAULT_CHANNELS, args.cnn_epochs or args.epochs
    makers: dict[str, Callable[[], object]] = {
        "multimodal": lambda: tuple(work.multimodal()),
        "two-stage": lambda: tuple(work.two_stage(args.runs)),
        "blastocyst": lambda: work.blastocyst(stills, width, epochs),
    }
    for name in args.tables:
        tables = tables.model_copy(update={name.replace("-", "_"): makers[name]()})
        write(args.out / "tables.json", tables.model_dump_json(indent=2) + "\n")
        write(args.out / "tables.md", tables.markdown())
    print(tables.markdown(), end="")
    log.info("Wrote tables.md and tables.json to %s.", args.out)
