import { h } from "../core/dom.js";
import { now } from "../core/live.js";
import { capital, embryoName, isOverdue } from "../core/words.js";
import { isApart, showsRanks } from "../parts/standings.js";
import { actionDialog, field, radios, reasonField, select, wallClock } from "./form.js";

const DISCARD_REASONS = ["arrested", "abnormal", "poor quality", "other"];
const UNDO = "undo";

/** Tiles move as ranks change, so a dialog says in large type which embryo it is about. */
export const heading = (action, detail, { embryo_id }) => ({
  title: `${embryoName(embryo_id, detail)}: ${action[0].toLowerCase()}${action.slice(1)}`,
  about: `${detail.ranking.cycle_id} · ${embryo_id}`,
});

export function setFate(detail, standing, proposed = standing.marks.fate) {
  const { embryo_id, marks } = standing;
  const note = detail.notes[embryo_id] ?? {};
  const fates = ["transfer", "freeze", "discard"].map((fate) => [fate, capital(fate)]);
  if (marks.fate) fates.push([UNDO, "Undo: back in culture"]);
  const reasons = [["", "Choose…"], ...DISCARD_REASONS.map((reason) => [reason, capital(reason)])];
  const today = wallClock(now()).slice(0, 10);
  const date = { type: "date", required: true, value: note.transferred_on ?? today };

  actionDialog(detail.ranking, {
    ...heading("Set fate", detail, standing),
    values: { fate: proposed },
    fields: ({ fate }) => [
      isOverdue(detail.summary) && h("p.caution", "⚠ This cycle's scores are stale."),
      radios("Fate", "fate", fates, proposed),
      fate === "discard" &&
        select("Reason", "discard_reason", reasons, note.discard_reason, { required: true }),
      fate === "transfer" && [
        isApart(standing) && h("p.caution", { role: "alert" }, apartWarning(marks)),
        field("Date of transfer", "transferred_on", date),
        overrideField(detail, standing),
      ],
    ],
    body: ({ fate, override_reason, ...details }) => ({
      kind: "fate",
      embryo_id,
      fate: fate === UNDO ? null : fate,
      override_reason: override_reason?.trim() || null,
      ...details,
    }),
  });
}

function apartWarning(marks) {
  const why = marks.pgt === "aneuploid" ? "aneuploid" : "abnormally fertilised";
  return `⚠ This embryo is marked ${why} and is set apart from the ranking.`;
}

function overrideField(detail, standing) {
  const { leaders } = detail.summary;
  const ask = (label, required) => reasonField(label, "override_reason", required);
  if (isApart(standing)) return ask("Why transfer it?", true);
  if (standing.marks.fate) return ask("Reason, if another embryo scored higher", false);
  if (!showsRanks(detail) || !leaders.length || standing.tier === 1) return null;
  const names = leaders.map((leader) => embryoName(leader.embryo_id, detail)).join(", ");
  return ask(`Reason for overriding the rank (first: ${names})`, true);
}
