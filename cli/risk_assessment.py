"""Rankings as a FHIR R4 bundle with a RiskAssessment for each embryo."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fhir.resources.R4B.bundle import Bundle

from embryostream.schemas.messages import Ranking, Standing

SYSTEM = "urn:embryostream"


def bundle_json(
    rankings: Iterable[Ranking], notices: Mapping[str, str], remark_on: Callable[[Standing], str]
) -> str:
    entries = [
        {
            "fullUrl": _url(ranking, entry),
            "resource": _assessment(ranking, entry, [notices[ranking.model], remark_on(entry)]),
        }
        for ranking in rankings
        for entry in ranking.embryos
    ]
    bundle = {"resourceType": "Bundle", "type": "collection", "entry": entries or None}
    return str(Bundle.model_validate(bundle).model_dump_json())


def _url(ranking: Ranking, entry: Standing) -> str:
    # The same for the same result, so that a receiver can tell a repeat from a revision.
    name = f"{SYSTEM}:{ranking.cycle_id}:{entry.embryo_id}:{ranking.model}:{ranking.revision}"
    return uuid.uuid5(uuid.NAMESPACE_URL, name).urn


def _assessment(ranking: Ranking, entry: Standing, notes: list[str]) -> dict[str, Any]:
    assessment: dict[str, Any] = {
        "resourceType": "RiskAssessment",
        "identifier": [{"system": f"{SYSTEM}:embryo", "value": entry.embryo_id}],
        "status": "final" if ranking.finished else "preliminary",
        # The product holds no patient's identifier, so the receiver finds her by the cycle.
        "subject": {"type": "Patient", "display": f"The patient of cycle {ranking.cycle_id}"},
        "encounter": {"identifier": {"system": f"{SYSTEM}:cycle", "value": ranking.cycle_id}},
        "method": {"coding": [{"system": f"{SYSTEM}:model", "code": ranking.model}]},
        "code": {"text": f"Viability of embryo {entry.embryo_id}"},
    }
    # A receiver would show the number without the remark that the table puts beside it.
    doubted = entry.stale or entry.unidentified or entry.marks.apart or entry.status != "ok"
    if entry.viability is None or doubted:
        notes.append("No score is given for this embryo.")
    else:
        assessment["prediction"] = [
            {
                "outcome": {"text": "Live birth, if this embryo is chosen"},
                "probabilityDecimal": round(100 * entry.viability, 1),  # R4 asks for a percentage.
                "rationale": _rationale(ranking, entry, entry.viability),
            }
        ]
    return assessment | {"note": [{"text": note} for note in notes if note]}


def _rationale(ranking: Ranking, entry: Standing, viability: float) -> str:
    assumed = " (assumed)" if ranking.hours_assumed else ""
    parts = [f"{viability:.1%} at {entry.hours:.1f} h after insemination{assumed}."]
    parts.append(f"The ensemble spans {entry.low:.1%} to {entry.high:.1%}: no confidence interval.")
    if ranking.too_early:
        parts.append("Too early to rank.")
    elif entry.rank:
        tied = entry.tier and sum(other.tier == entry.tier for other in ranking.embryos) > 1
        place = f"{entry.tier}, tied," if tied else entry.rank
        parts.append(f"Rank {place} in its cycle.")
    return " ".join(parts)
