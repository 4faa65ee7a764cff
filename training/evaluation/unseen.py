"""Choose the embryos that a bundle may be judged on, and account for all the others."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from embryostream.inference.manifest import Manifest
from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Outcome
from embryostream.training.cohort import Flow
from embryostream.training.evaluation.cases import Case, transferred
from embryostream.training.evaluation.report import Step
from embryostream.training.examples import Example
from embryostream.training.people import PEOPLE, IdKey, People
from embryostream.training.splits import split_by


class Unseen:
    def __init__(self, folder: Path, manifest: Manifest, outcomes: Path) -> None:
        self._people, self._folder, self._outcomes = People.read(folder), folder, outcomes
        self._trained_unnamed = manifest.trained_on.get("split_by", "patient") != "patient"
        if self._people is None and manifest.basis == "clinical":
            raise InputError(
                f"{folder}: lacks {PEOPLE}, so the patients that it was trained on cannot be "
                "refused. Copy the bundle again, whole."
            )

    def among(self, examples: Sequence[Example], key: IdKey) -> list[Example]:
        if not any(example.transferred for example in examples):
            raise InputError(
                f"{self._outcomes}: has no transfer with a known result among the embryos that "
                "were found. Check births, --from, --until and --as-of, and that embryo_id reads "
                "<dish>-<well>."
            )
        kept = self._people.unseen(examples, key) if self._people else list(examples)
        if not any(example.transferred for example in kept):
            raise InputError(
                f"{self._outcomes}: every transfer is of a patient that {self._folder} was trained "
                "on. Give other patients, or all that `train` was given, of whom it held some out."
            )
        return kept

    def selection(self, offered: Sequence[Example], kept: Sequence[Example]) -> str:
        if self._people is None:
            return "All of these embryos were judged."
        if len(kept) == len(offered) and self._unnamed(kept):
            return "No identifier ties these embryos to those that the model was trained on."
        if len(kept) == len(offered):
            return "The model was trained on none of these patients."
        return (
            f"Only held-out test patients were judged, with {len(kept):,} embryos. The other "
            f"{len(offered) - len(kept):,} were refused: the model was trained on their patients."
        )

    def cautions(self, kept: Sequence[Example]) -> list[str]:
        found = []
        if self._people is None and any(example.simulated for example in kept):
            found.append(
                "This model lists no patients, so simulated cycles that it was trained on could "
                "not be refused. Simulate with a seed that it has not seen."
            )
        if self._unnamed(kept):
            found.append(
                "Some records name no patient, so those cycles could be told apart only as cycles. "
                "A patient who came twice may be among both the trained and the judged, which "
                "flatters the model."
            )
        if assumed := sum(example.hours_assumed for example in kept):
            found.append(f"The hours of {assumed:,} embryos are assumed from an interval.")
        return found

    def _unnamed(self, kept: Sequence[Example]) -> bool:
        return self._trained_unnamed or split_by(kept) != "patient"


def flow_of(flow: Flow, unseen: int, cases: Sequence[Case]) -> list[Step]:
    def without(counts: dict[str, int]) -> list[Step]:
        return [Step(what=why, embryos=n, left_out=True) for why, n in counts.items() if n]

    offered = sum(flow.kept.values())
    unfit = {
        "of patients that the model was trained on": offered - unseen,
        "no score: unfamiliar, or outside the model's hours": unseen - len(cases),
    }
    no_result = Counter(_why_no_result(case.outcome) for case in cases if case.births is None)
    return [
        Step(what="In the outcomes or the frames", embryos=flow.embryos),
        *without(flow.left_out | unfit),
        Step(what="Scored", embryos=len(cases)),
        *without(dict(no_result.most_common())),
        Step(what="Transferred, with a known result", embryos=len(transferred(cases))),
    ]


def _why_no_result(outcome: Outcome) -> str:
    if outcome.nonviable:
        return "discarded as arrested or abnormal"
    return {
        "transfer": "transferred, but the result is unknown or it is too soon for a birth",
        "freeze": "frozen",
        "discard": "discarded for another reason",
    }[outcome.fate]
