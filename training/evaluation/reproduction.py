"""Fit and judge every row of the papers' tables on one cohort, keeping each run as it ends."""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from embryostream.inference.bundle import Bundle
from embryostream.inference.embedding import DEIT
from embryostream.schemas.errors import InputError
from embryostream.schemas.inputs import TABULAR_INPUTS, TRANSFORMER_INPUTS, Inputs, Method, reads
from embryostream.training.blastocyst import judge_cnn
from embryostream.training.evaluation.baselines import by_age
from embryostream.training.evaluation.cases import Case, transferred
from embryostream.training.evaluation.files import write
from embryostream.training.evaluation.measures import Sample, point_auc
from embryostream.training.evaluation.protocol import first_paper
from embryostream.training.evaluation.report import bootstrap_for
from embryostream.training.evaluation.scoring import given, scored
from embryostream.training.evaluation.tables import Blastocyst, Fold, Row, Run
from embryostream.training.examples import Example, Vectors, label_of
from embryostream.training.fit import Recipe
from embryostream.training.splits import eight_one_one
from embryostream.training.stills import Stills
from embryostream.training.tabular import fit_tabular
from embryostream.training.train import train

log = logging.getLogger(__name__)

WIDEST: Inputs = "v+v'+e+e'"
TWO_STAGE: tuple[Method, ...] = "tabtransformer", "tabnet", "logistic", "boosting"

Result = TypeVar("Result", bound=BaseModel)


class Reproduction:
    """All rows of the first paper's tables are tested on the same tenth of the patients."""

    def __init__(
        self,
        examples: Sequence[Example],
        recipe: Recipe,
        morphology_sha256: str,
        chances: Mapping[str, float] | None,
        folder: Path,
    ) -> None:
        self._examples, self._recipe, self._chances = examples, recipe, chances
        self._morphology, self._folder = morphology_sha256, folder
        self.split = eight_one_one(examples, recipe.seed)
        self._test = [example for example in self.split.test if example.transferred]
        if not self._test:
            raise InputError("The test patients have no transfer with a known result. Add cycles.")

    def multimodal(self) -> list[Row]:
        """The examples must have been read with the WIDEST inputs."""
        return [self._row("transformer", inputs, 1) for inputs in TRANSFORMER_INPUTS[:6]]

    def two_stage(self, runs: int) -> list[Row]:
        return [self._row(method, i, runs) for i in TABULAR_INPUTS for method in TWO_STAGE]

    def references(self) -> list[Row]:
        """Give age alone, and the true chances if they are known."""
        rows = []
        if aged := [example for example in self._test if example.record.age is not None]:
            order = by_age(given(aged, np.zeros(len(aged)))).at_best
            # Only its order means anything, so it has no F1, and no sum for a treatment.
            rows.append(self._reference("age alone", given(aged, order), ordinal=True))
        if self._chances:
            chances = [self._chances[example.embryo_id] for example in self._test]
            rows.append(self._reference("true chances (the ceiling)", given(self._test, chances)))
        return rows

    def blastocyst(
        self, stills: Callable[[], Mapping[str, Stills]], channels: int, epochs: int
    ) -> Blastocyst:
        recipe = Recipe(epochs=epochs, seed=self._recipe.seed, inputs="v")

        def run(_: Path) -> Blastocyst:
            pictures = stills()
            found = judge_cnn(self._examples, pictures, recipe, channels)
            seen = [e for e in self._examples if e.embryo_id in pictures and e.label is not None]
            return Blastocyst(
                channels=channels,
                epochs=epochs,
                folds=[Fold(**fold._asdict()) for fold in found.by_fold],
                hold_out=Fold(**found.test._asdict()),
                ceiling=self._ceiling(seen),
            )

        cohort = _digest([_narrowed(example, "e'", False) for example in self._examples])
        return self._once(Blastocyst, "cnn", (cohort, recipe, channels), run)

    def _row(self, method: Method, inputs: Inputs, runs: int) -> Row:
        only = self._recipe.transferred_only
        fitted, test = (
            [_narrowed(example, inputs, only) for example in part]
            for part in (self.split.fitted, self._test)
        )
        cohort = _digest(fitted), _digest(test)

        def run(recipe: Recipe, scratch: Path) -> Run:
            began = time.monotonic()
            cases = scored(self._fit(method, fitted, test, recipe, scratch), test)
            if not cases:
                raise InputError(f"{method} on {inputs} scores no test embryo. Add cycles.")
            return self._judged(cases, time.monotonic() - began)

        def each() -> Iterator[Run]:
            for index in range(runs):
                recipe = replace(self._recipe, inputs=inputs, seed=self._recipe.seed + index)
                title = f"{method} on {inputs}, run {index + 1} of {runs}"
                yield self._once(Run, title, (cohort, method, recipe), partial(run, recipe))

        return Row(inputs=inputs, method=method, runs=tuple(each()))

    def _fit(
        self,
        method: Method,
        fitted: list[Example],
        test: list[Example],
        recipe: Recipe,
        scratch: Path,
    ) -> Bundle:
        assert method != "cnn"
        if method != "transformer":
            return fit_tabular(method, fitted, recipe, self._morphology)
        told = partial(log.info, "Member %d, epoch %d: held-out loss %.5f")
        return train(fitted, recipe, self._morphology, told, test=test, checkpoints=scratch)

    def _judged(self, cases: list[Case], seconds: float = 0) -> Run:
        expected = None
        if chances := self._chances:
            expected = _auc(Sample.of(cases, births=lambda case: chances[case.outcome.embryo_id]))
        found = first_paper(bootstrap_for(cases), cases)
        return Run(**dict(found), expected_auc=expected, seconds=round(seconds, 1))

    def _reference(self, name: str, cases: list[Case], ordinal: bool = False) -> Row:
        run = self._judged(cases)
        if ordinal:
            embryo = run.embryo.model_copy(update={"f1": None})
            treatment = run.treatment.model_copy(update={"f1": None, "auc": None})
            run = run.model_copy(update={"embryo": embryo, "treatment": treatment})
        return Row(inputs="", method=name, runs=(run,))

    def _ceiling(self, examples: list[Example]) -> Fold | None:
        if not self._chances:
            return None
        cases = given(examples, [self._chances[example.embryo_id] for example in examples])
        padded, alone = (
            _auc(Sample.of(some, births=lambda case: bool(case.births)))
            for some in (cases, transferred(cases))
        )
        return Fold(embryos=len(cases), with_discards=padded, transferred=alone)

    def _once(
        self, kind: type[Result], title: str, depends_on: object, run: Callable[[Path], Result]
    ) -> Result:
        """A run is filed under all that it depends on, so another cohort or flag never meets it."""
        name = hashlib.sha256(repr((depends_on, bool(self._chances))).encode()).hexdigest()[:16]
        path, scratch = self._folder / f"{name}.json", self._folder / name
        with suppress(OSError, ValidationError):
            kept = kind.model_validate_json(path.read_bytes())
            log.info("Kept from before: %s", title)
            return kept
        log.info("Fitting %s", title)
        result = run(scratch)
        write(path, result.model_dump_json())
        shutil.rmtree(scratch, ignore_errors=True)
        return result


def _auc(sample: Sample) -> float | None:
    return None if np.isnan(value := point_auc(sample)) else value


def _narrowed(example: Example, inputs: Inputs, transferred_only: bool) -> Example:
    """Show only these inputs. The crop's vector stands first, and all that is v' after it."""
    start = 0 if reads(inputs, "v") else DEIT.width
    end = None if reads(inputs, "v'") else DEIT.width

    def cut(vectors: Vectors) -> Vectors:
        return vectors[:, start:end]

    return replace(
        example,
        vectors=cut(example.vectors),
        turned=tuple(map(cut, example.turned)) if start != end else (),
        features=example.features if reads(inputs, "e'") else example.features[:, :0],
        label=label_of(example.outcome, transferred_only),
    )


def _digest(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for e in examples:
        digest.update(repr((e.record, e.outcome)).encode())
        for array in (e.hours, e.features, e.vectors, *e.turned):
            digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
