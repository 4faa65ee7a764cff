import { h } from "../core/dom.js";
import { capital, momentText } from "../core/words.js";
import { actionDialog, field, select, timeField, wallClock, withOffset } from "./form.js";

export const RECORD_FIELDS = [
  { name: "inseminated_at", label: "Inseminated", type: "time" },
  { name: "age", label: "Egg provider's age", type: "number" },
  { name: "egg_source", label: "Eggs", options: { own: "Own", donor: "Donor" } },
  { name: "method", label: "Method", options: { ivf: "IVF", icsi: "ICSI" } },
  { name: "oocytes", label: "Oocytes", type: "number" },
  { name: "bmi", label: "BMI", type: "number" },
  { name: "amh", label: "AMH (ng/mL)", type: "number" },
  { name: "cycle_id", label: "Cycle (a change moves the dish)", type: "text", rare: true },
  {
    name: "first_frame_at",
    label: "First frame, if frames carry no times",
    type: "time",
    rare: true,
  },
  { name: "interval_minutes", label: "Minutes between runs", type: "number", rare: true },
];

export function correctRecord({ ranking }, { dish_id, record }) {
  const shown = ({ name, type }) => {
    if (record[name] == null) return "";
    return type === "time" ? wallClock(record[name]) : String(record[name]);
  };
  const input = (entry, values) => {
    const { name, label, type, options } = entry;
    if (type === "time") return timeField(label, name, shown(entry), values[name]);
    if (options)
      return select(label, name, [["", "Missing"], ...Object.entries(options)], shown(entry));
    return field(label, name, { type, step: "any", value: shown(entry), placeholder: "Missing" });
  };
  const parsed = ({ type }, text) => {
    if (text === "") return null;
    return { time: withOffset, number: Number }[type]?.(text) ?? text;
  };
  const scopes = [
    [dish_id, "This dish"],
    ["", "Every dish of the cycle"],
  ];

  actionDialog(ranking, {
    title: "Correct record",
    about: `${ranking.cycle_id} · ${dish_id}`,
    fields: (values) => [
      h(
        ".field-grid",
        RECORD_FIELDS.map((entry) => input(entry, values)),
      ),
      ranking.dishes.length > 1 && select("Apply to", "scope", scopes, dish_id),
      h("p.muted", "The cycle is scored again. Earlier scores stay in the archive."),
    ],
    body(values) {
      // A person's value outranks the lab's file for good, so send only what was changed.
      const changed = RECORD_FIELDS.filter((entry) => values[entry.name] !== shown(entry));
      if (!changed.length) throw new Error("Nothing has been changed.");
      const pairs = changed.map((entry) => [entry.name, parsed(entry, values[entry.name])]);
      const scope = (values.scope ?? dish_id) || null;
      return { kind: "record", dish_id: scope, values: Object.fromEntries(pairs) };
    },
  });
}

export function confirmTime({ ranking }, { dish_id, record, time_problem }) {
  actionDialog(ranking, {
    title: "Confirm insemination time",
    about: `${ranking.cycle_id} · ${dish_id}`,
    verb: "This time is right",
    fields: () => [
      h("p", `${capital(time_problem)}.`),
      h("p", "The record says ", h("strong", momentText(record.inseminated_at)), "."),
    ],
    body: () => ({ kind: "confirm_time", dish_id }),
  });
}

export function finishDish({ ranking }, { dish_id, state }) {
  const finished = state !== "finished";
  const title = finished ? "Finish dish" : "Reopen dish";
  const effect = finished
    ? "No more frames are expected, so it raises no more alerts. Its scores and history are kept."
    : "It stays finished if it has passed 168 h or every embryo has a fate.";
  actionDialog(ranking, {
    title,
    about: `${ranking.cycle_id} · ${dish_id}`,
    verb: title,
    fields: () => h("p", effect),
    body: () => ({ kind: "finish", dish_id, finished }),
  });
}
