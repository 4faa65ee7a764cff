// What a ranking says about one embryo, in words.

import { h } from "../core/dom.js";
import {
  FATES,
  STATUSES,
  byWell,
  capital,
  count,
  hoursText,
  isOverdue,
  ordinal,
} from "../core/words.js";
import { chip, score } from "./widgets.js";

export const isApart = ({ marks }) => marks.pgt === "aneuploid" || marks.abnormally_fertilised;

export const showsRanks = ({ ranking, summary }) => !ranking.too_early && !summary.hidden;

const GROUPS = [
  ["Set apart", isApart],
  ["Fate decided", (standing) => standing.marks.fate],
  ["Unidentified", (standing) => standing.unidentified],
  ["Empty", (standing) => standing.status === "empty" && !standing.rank],
  ["No recent score", (standing, detail) => showsRanks(detail) && !standing.rank],
];

/** Give each standing with its `group`: first those in the running, which have none. */
export function grouped(detail) {
  // Ties go by well: their order would mean nothing, and would change under a finger.
  const tier = (standing) => (showsRanks(detail) && standing.tier) || 0;
  const group = (standing) => GROUPS.findIndex(([, holds]) => holds(standing, detail));
  return detail.ranking.embryos
    .toSorted((a, b) => group(a) - group(b) || tier(a) - tier(b) || byWell(a, b))
    .map((standing) => ({ standing, group: GROUPS[group(standing)]?.[0] }));
}

/** A score that was held on purpose, by a fate or a biopsy, does not age. */
export function isStale(standing, summary) {
  const held = standing.marks.fate || standing.marks.biopsied;
  return !held && (standing.stale || isOverdue(summary));
}

export function rankBadge(standing, detail) {
  if (!showsRanks(detail) || !standing.tier) return null;
  const tied = detail.ranking.embryos.filter((other) => other.tier === standing.tier).length - 1;
  const title = tied ? `Cannot be told apart from ${count(tied, "other")}` : null;
  const classes = [standing.tier === 1 && "first", isStale(standing, detail.summary) && "stale"];
  return h("span.rank", { class: classes, title }, tied > 0 && "Tied ", ordinal(standing.tier));
}

export const statusText = ({ status, reason }) =>
  [STATUSES[status], status !== "empty" && reason && capital(reason)].filter(Boolean).join(". ");

/** The standing's score, with the hour that it is from whenever that is not the ranking's. */
export function standingScore(standing, { ranking, summary }) {
  const scored = standing.viability != null;
  const old = standing.status !== "ok" || standing.stale || standing.marks.fate;
  const from = hoursText(standing.hours, ranking.hours_assumed);
  return [
    scored && score(standing, isStale(standing, summary)),
    scored && (old || ranking.hours - standing.hours > 1) && h("p.note", `Score from ${from}`),
    !standing.marks.fate && statusText(standing) && h("p.note", statusText(standing)),
  ];
}

export function markChips(standing, { notes, own_choice }) {
  const { marks, embryo_id, dish_id, well } = standing;
  const note = notes?.[embryo_id] ?? {};
  const fateDetail = note.transferred_on ?? note.discard_reason;
  const chosen = own_choice?.indexOf(embryo_id) ?? -1;
  return [
    marks.fate && chip(FATES[marks.fate], "accent"),
    marks.fate && fateDetail && chip(fateDetail),
    note.births != null && chip(count(note.births, "birth")),
    marks.abnormally_fertilised && chip("⚠ Abnormally fertilised", "danger"),
    marks.pgt === "aneuploid"
      ? chip("⚠ Aneuploid", "danger")
      : marks.pgt && chip(`PGT: ${marks.pgt}`),
    marks.biopsied && !marks.pgt && chip("Biopsied, PGT awaited"),
    embryo_id !== `${dish_id}-${well}` && chip(`Moved from well ${embryo_id.split("-").at(-1)}`),
    note.override_reason && chip("Override noted"),
    chosen >= 0 && chip(`Your choice ${chosen + 1}`, "accent"),
  ];
}
