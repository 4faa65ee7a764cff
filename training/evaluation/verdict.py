"""What the figures come to, in plain sentences. Too few cases give "cannot tell", never a gain."""

from embryostream.schemas.notices import NOTICES
from embryostream.training.evaluation.comparisons import FEWEST_FOR_A_VERDICT, Comparison, Rival
from embryostream.training.evaluation.measures import Performance
from embryostream.training.evaluation.report import Figures, Report, Sentence, Subject
from embryostream.training.evaluation.siblings import Pairs

NEARLY_ALWAYS = 0.9
FEWEST_FOR_NEARLY_ALWAYS = 30
"""Patients. A model that fails one in ten passes fewer without a fault too often."""
MISLEADING_ERROR = 0.05
RIVALS: dict[Rival, str] = {
    "age": "age alone",
    "grade": "the embryologist's grade",
    "published": "the scores that were published",
}


def conclude(subject: Subject, figures: Figures) -> Report:
    age, found = figures.comparisons.get("age"), figures.transferred
    # Drawn embryos can show a gain only for a model that is itself a demonstration.
    counts = subject.basis == "simulation" or not subject.simulated_cases
    verdict = [
        *_provenance(subject),
        *([] if age else [_NO_AGES]),
        *(_against(RIVALS[name], each) for name, each in figures.comparisons.items()),
        _SAME_SCORE if subject.inputs == "e" else _arrests(figures.arrested_last),
        *_miscalibration(found, figures.by_age),
        _calibration(found),
    ]
    return Report(
        auc=found.auc.value if found.auc else None,
        calibration_error=found.calibration.error if found.calibration else None,
        gain=counts and age is not None and age.finding == "better",
        verdict=verdict,
        **dict(subject),
        **dict(figures),
    )


_NO_AGES = Sentence(
    answer="Cannot tell whether it beats age alone.",
    grounds="The records give no egg provider's age for any transferred embryo.",
)
_SAME_SCORE = Sentence(
    answer="It does not put arrested embryos last.",
    grounds="It gives siblings the same score, so it cannot choose between them.",
)


def _provenance(subject: Subject) -> list[Sentence]:
    if subject.simulated_cases:
        grounds = (
            "These embryos and their births were simulated, so nothing here is about patients."
        )
        return [Sentence(answer="This is a simulation.", grounds=grounds)]
    if subject.basis == "simulation":
        return [Sentence(answer="This model is a demonstration.", grounds=NOTICES["simulation"])]
    return []


def _against(rival: str, comparison: Comparison) -> Sentence:
    unknown = f"Cannot tell whether it beats {rival}."
    model, theirs, difference = comparison.model, comparison.rival, comparison.difference
    if comparison.finding == "too few" or not (model and theirs and difference):
        return Sentence(
            answer=unknown,
            grounds=f"It takes {FEWEST_FOR_A_VERDICT} patients with a birth and as many with a "
            f"failed transfer, and the smaller group here has {comparison.rarer_patients}.",
        )
    figures = (
        f"On {comparison.embryos:,} transferred embryos its AUC is {model.value:.3f} against "
        f"{theirs.value:.3f}, a difference of {difference.text('+.3f')}."
    )
    answer, caveat = {
        "better": (f"It beats {rival}.", ""),
        "worse": (f"It does worse than {rival}.", ""),
        "unclear": (unknown, " That interval includes no difference at all."),
        "no skill": (unknown, " But it is not clearly better than a coin, which gets 0.5."),
        "flattered": (
            unknown,
            " But the rival's order was fitted to these very births, and its lead is not clear "
            "without that help.",
        ),
        "day of transfer": (
            unknown,
            " But the lead is not clear among embryos chosen on the same day of culture, so it may "
            "only reflect the day that staff chose.",
        ),
    }[comparison.finding]
    return Sentence(answer=answer, grounds=figures + caveat)


def _arrests(pairs: Pairs) -> Sentence:
    unknown, share = "Cannot tell whether it puts arrested embryos last.", pairs.in_order
    if share is None:
        grounds = "No embryo discarded as arrested or abnormal had a kept sibling to compare with."
        return Sentence(answer=unknown, grounds=grounds)
    if pairs.tied == pairs.pairs:
        return _SAME_SCORE
    grounds = (
        "At the same hour, an arrested or abnormal embryo stood below a kept sibling in "
        f"{share.text('.0%')} of {pairs.pairs:,} pairs; {NEARLY_ALWAYS:.0%} is asked for."
    )
    if pairs.patients < FEWEST_FOR_NEARLY_ALWAYS:
        grounds += f" It takes {FEWEST_FOR_NEARLY_ALWAYS} patients, and there are {pairs.patients}."
    elif share.above(NEARLY_ALWAYS):
        return Sentence(answer="It puts arrested embryos last.", grounds=grounds)
    elif share.below(NEARLY_ALWAYS):
        return Sentence(answer="It does not reliably put arrested embryos last.", grounds=grounds)
    return Sentence(answer=unknown, grounds=grounds)


def _miscalibration(found: Performance, by_age: dict[str, Performance]) -> list[Sentence]:
    """Name the whole cohort if its scores mislead, or else each age at which they do."""
    whole = found.calibration
    if whole and whole.error > max(whole.by_chance_at_most, MISLEADING_ERROR):
        grounds = f"They miss the rate of birth by {whole.error:.3f} on average."
        return [Sentence(answer="Do not read its scores as chances.", grounds=grounds)]
    missed = [
        f"{band}: a mean score of {c.mean_score:.3f}, and {c.birth_rate.text()} births per embryo."
        for band, group in by_age.items()
        if (c := group.calibration) and group.patients >= FEWEST_FOR_A_VERDICT
        if abs(c.mean_score - c.birth_rate.value) > MISLEADING_ERROR
        if c.error > c.by_chance_at_most
        if c.birth_rate.above(c.mean_score) or c.birth_rate.below(c.mean_score)
    ]
    answer = "Its scores mislead at some ages."
    return [Sentence(answer=answer, grounds=" ".join(missed))] if missed else []


def _calibration(found: Performance) -> Sentence:
    answer = "At best it is calibrated only for embryos like those that staff chose to transfer."
    grounds = "The others' births are never seen."
    if calibration := found.calibration:
        beyond = calibration.error > calibration.by_chance_at_most
        grounds += (
            f" Among the transferred, its calibration error is {calibration.error:.3f}, which is "
            f"{'more than' if beyond else 'within what'} chance gives at this size "
            f"(up to {calibration.by_chance_at_most:.3f})."
        )
    return Sentence(answer=answer, grounds=grounds)
