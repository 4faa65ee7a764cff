// What a ranking says about one embryo, in words.

import { h } from "../core/dom.js";
import { FATES, STATUSES, capital, count, hoursText, isOverdue } from "../core/words.js";
import { chip, score } from "./widgets.js";

export const isApart = ({ marks }) => marks.pgt === "aneuploid" || marks.abnormally_fertilised;

export const showsRanks = ({ ranking, summary }) => !ranking.too_early && !summary.hidden;

const GROUPS = [
  ["Set apart, never ranked", isApart],
  ["Fate decided", (standing) => standing.marks.fate],
  ["Unidentified: say which embryo each well holds", (standing) => standing.unidentified],
  ["Empty wells", (standing) => standing.status === "empty" && !standing.rank],
];

/** Give `[title, standings]` for each group that has any, the embryos in the running first. */
export function groups(detail) {
  const ranked = showsRanks(detail);
  const first = ranked ? "Ranked" : "In culture, by well";
  const titleOf = (standing) =>
    GROUPS.find(([, holds]) => holds(standing))?.[0] ??
    (ranked && !standing.rank ? "Not ranked: no recent score" : first);
  const byWell = (one, other) => one.dish_id.localeCompare(other.dish_id) || one.well - other.well;
  // Before it is time to rank, the order itself would be a ranking.
  const embryos = ranked ? detail.ranking.embryos : detail.ranking.embryos.toSorted(byWell);
  const found = Map.groupBy(embryos, titleOf);
  return [first, "Not ranked: no recent score", ...GROUPS.map(([title]) => title)]
    .filter((title) => found.has(title))
    .map((title) => [title, found.get(title)]);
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
  return h("span.rank", { class: classes, title }, `${tied ? "Tied" : "Rank"} ${standing.tier}`);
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
  const chosen = own_choice?.indexOf(embryo_id) ?? -1;
  const fate = [FATES[marks.fate], note.transferred_on ?? note.discard_reason];
  return [
    marks.fate && chip(fate.filter(Boolean).join(": "), "accent"),
    note.births != null && chip(count(note.births, "birth")),
    marks.abnormally_fertilised && chip("⚠ Abnormally fertilised", "danger"),
    marks.pgt === "aneuploid" ? chip("⚠ Aneuploid", "danger") : marks.pgt && chip(`PGT: ${marks.pgt}`),
    marks.biopsied && !marks.pgt && chip("Biopsied, PGT awaited"),
    embryo_id !== `${dish_id}-${well}` && chip(`Moved from well ${embryo_id.split("-").at(-1)}`),
    note.override_reason && chip("Override noted"),
    chosen >= 0 && chip(`Your choice ${chosen + 1}`, "accent"),
  ];
}
