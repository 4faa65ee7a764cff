"""The equivalents of the papers' tables, as data and as Markdown."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from pydantic import computed_field
from scipy import stats

from embryostream.schemas.records import Frozen
from embryostream.training.evaluation.bootstrap import NOTHING, Estimate
from embryostream.training.evaluation.protocol import FirstPaper


class Run(FirstPaper):
    expected_auc: float | None
    """Each embryo counts as a birth by its true chance, which removes the luck of the draw."""
    seconds: float


class Summary(Frozen):
    mean: float
    margin: float | None
    """Half of the mean's 95% interval over the runs, which says nothing of other patients."""


_MEASURES: dict[str, Callable[[Run], Estimate | float | None]] = {
    "embryo_auc": lambda run: run.embryo.auc,
    "embryo_f1": lambda run: run.embryo.f1,
    "treatment_auc": lambda run: run.treatment.auc,
    "treatment_f1": lambda run: run.treatment.f1,
    "expected_auc": lambda run: run.expected_auc,
}


class Row(Frozen):
    inputs: str
    method: str
    runs: tuple[Run, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> dict[str, Summary | None]:
        return {name: _summary(map(of, self.runs)) for name, of in _MEASURES.items()}


class Fold(Frozen):
    embryos: int
    with_discards: float | None
    transferred: float | None


class Blastocyst(Frozen):
    channels: int
    epochs: int
    folds: tuple[Fold, ...]
    hold_out: Fold
    ceiling: Fold | None


class Tables(Frozen):
    simulation: bool
    trained_on: dict[str, int | float | str]
    split_by: str
    references: tuple[Row, ...] = ()
    multimodal: tuple[Row, ...] = ()
    two_stage: tuple[Row, ...] = ()
    blastocyst: Blastocyst | None = None

    def markdown(self) -> str:
        return "\n\n".join(self._paragraphs()) + "\n"

    def _paragraphs(self) -> Iterator[str]:
        mark = " (simulation)" * self.simulation
        if self.simulation:
            yield "**Simulation: these embryos and births were drawn by a program.**"
        if self.split_by != "patient":
            yield (
                f"The split is by {self.split_by}: a patient who came twice may be on both sides, "
                "which flatters every model."
            )
        if rows := self.multimodal or self.two_stage:
            facts = ", ".join(f"{k.replace('_', ' ')}: {v}" for k, v in self.trained_on.items())
            embryo, treatment = rows[0].runs[0].embryo, rows[0].runs[0].treatment
            yield (
                f"Fitted on {facts}. Tested on other patients' {embryo.count:,} transferred "
                f"embryos ({embryo.successes:,} in successful transfers) and {treatment.count:,} "
                "treatments. v is video, v' masks with stage and fragmentation, e the record, and "
                "e' event times and measurements."
            )
            if rows[0].runs[0].expected_auc is not None:
                yield (
                    "Expected AUC counts each embryo as a birth by its true chance, so no model "
                    "can pass the ceiling there. In the other columns luck can lift one above it."
                )
        if self.multimodal:
            yield f"### Multimodal transformer: the first paper's Table 2{mark}"
            yield "Brackets hold 95% intervals over patients."
            yield _first_paper([*self.multimodal, *self.references], over_patients=True)
        if self.two_stage:
            yield f"### Two-stage approach: the first paper's Table 3{mark}"
            if (runs := len(self.two_stage[0].runs)) > 1:
                yield (
                    f"Means with 95% intervals over {runs} runs that differ in seed. They share "
                    "their test patients, so these intervals leave out the luck of that sample."
                )
            yield _first_paper([*self.two_stage, *self.references], over_patients=False)
        if cnn := self.blastocyst:
            yield f"### Blastocyst network: the second paper's Table 3{mark}"
            yield (
                f"Width {cnn.channels} and {cnn.epochs} epochs; the paper has 64 and 200. It "
                "counts discards as failures, which is far easier than ordering transfers."
            )
            yield _second_paper(cnn)


def _summary(found: Iterable[Estimate | float | None]) -> Summary | None:
    values = [v.value if isinstance(v, Estimate) else v for v in found if v is not None]
    if not values:
        return None
    margin = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1) if len(values) > 1 else None
    return Summary(mean=np.mean(values), margin=margin)


def _first_paper(rows: Sequence[Row], over_patients: bool) -> str:
    headings = ["Embryo AUC", "Embryo F1", "Treatment AUC", "Treatment F1"]
    headings += ["Expected AUC"] * (rows[0].runs[0].expected_auc is not None)

    def cell(row: Row, name: str) -> str:
        first, summary = _MEASURES[name](row.runs[0]), row.summary[name]
        if summary is None:
            return NOTHING
        if over_patients and name.endswith("auc") and isinstance(first, Estimate):
            return first.text()
        return f"{summary.mean:.3f}" + (
            "" if summary.margin is None else f" ± {summary.margin:.3f}"
        )

    names = list(_MEASURES)[: len(headings)]
    lines = [[row.inputs, row.method, *(cell(row, name) for name in names)] for row in rows]
    return _table(["Inputs", "Method", *headings], lines)


def _second_paper(cnn: Blastocyst) -> str:
    means = (
        _summary(getattr(fold, name) for fold in cnn.folds)
        for name in ("with_discards", "transferred")
    )
    padded, alone = (mean.mean if mean else None for mean in means)
    embryos = sum(fold.embryos for fold in cnn.folds)
    rows = {
        **{f"Fold {number}": fold for number, fold in enumerate(cnn.folds, 1)},
        "Mean of the folds": Fold(embryos=embryos, with_discards=padded, transferred=alone),
        "Hold-out of 5:1:1": cnn.hold_out,
        "True chances (the ceiling)": cnn.ceiling,
    }
    lines = [
        [name, f"{fold.embryos:,}"]
        + [
            NOTHING if auc is None else f"{auc:.3f}"
            for auc in (fold.with_discards, fold.transferred)
        ]
        for name, fold in rows.items()
        if fold
    ]
    return _table(["Test set", "Embryos", "AUC with discards", "AUC, transferred only"], lines)


def _table(headings: list[str], lines: list[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *lines)
    )
