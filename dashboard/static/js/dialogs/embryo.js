// What can be recorded about one embryo, besides its fate.

import { h } from "../core/dom.js";
import { capital, embryoName } from "../core/words.js";
import { button } from "../parts/widgets.js";
import { heading } from "./fate.js";
import {
  actionDialog,
  field,
  openDialog,
  radios,
  reasonField,
  select,
  timeField,
  withOffset,
} from "./form.js";

const PGT_RESULTS = ["euploid", "mosaic", "aneuploid", "no result"];
const WELL = { type: "number", min: 0, max: 99, required: true };

/** Offer what can be done. Each form is about the ranking that is on screen as it opens. */
export function chooseAction(data, standing) {
  const { marks } = standing;
  const form = (title, build) =>
    button(title, () => {
      dialog.close();
      const { body, ...rest } = build(data.detail, standing, data);
      const bodyOf = (values) => ({ embryo_id: standing.embryo_id, ...body(values) });
      actionDialog(data.detail.ranking, {
        ...heading(title, data.detail, standing),
        body: bodyOf,
        ...rest,
      });
    });
  const buttons = [
    marks.fate === "transfer" && form("Enter outcome", outcome),
    marks.biopsied ? form("Undo biopsy", undoBiopsy) : form("Record biopsy", biopsy),
    form("Record PGT result", pgt),
    form("Record fertilisation", fertilisation),
    form("Note an override", override),
    form("Move to another well", move),
    form("Say which embryo this well holds", identify),
  ];
  const dialog = openDialog({
    ...heading("Actions", data.detail, standing),
    fields: () => h(".action-list", buttons),
  });
}

const biopsy = ({ ranking }) => ({
  fields: () =>
    field(
      "Hours after insemination",
      "hours",
      { type: "number", min: 0, max: 1000, step: "any", placeholder: ranking.hours?.toFixed(1) },
      "Its score is held from this hour on. Leave it blank for the hour on screen.",
    ),
  body: ({ hours }) => ({ kind: "biopsy", hours: hours ? Number(hours) : null }),
});

const undoBiopsy = () => ({
  fields: () => h("p", "Its later frames will be scored again."),
  body: () => ({ kind: "biopsy", biopsied: false }),
});

const pgt = (_, { marks }) => ({
  fields: () => [
    radios(
      "Result",
      "pgt",
      [...PGT_RESULTS.map((result) => [result, capital(result)]), ["none", "Not tested"]],
      marks.pgt,
    ),
    h("p.muted", "An aneuploid embryo is shown apart and never ranked."),
  ],
  body: (values) => ({ kind: "pgt", pgt: values.pgt === "none" ? null : values.pgt }),
});

const fertilisation = (_, { marks }) => ({
  fields: () => [
    radios(
      "Fertilisation",
      "seen",
      [
        ["normal", "Normal"],
        ["abnormal", "Abnormal (such as 1PN or 3PN)"],
      ],
      marks.abnormally_fertilised ? "abnormal" : "normal",
    ),
    h("p.muted", "An abnormally fertilised embryo is shown apart and never ranked."),
  ],
  body: ({ seen }) => ({ kind: "fertilisation", abnormally_fertilised: seen === "abnormal" }),
});

const override = ({ notes }, { embryo_id }) => ({
  fields: () =>
    reasonField("Why you rank it otherwise", "reason", true, notes[embryo_id]?.override_reason),
  body: ({ reason }) => ({ kind: "override", reason }),
});

const outcome = ({ notes }, { embryo_id }) => ({
  fields: () =>
    field(
      "Live births",
      "births",
      { type: "number", min: 0, max: 6, value: notes[embryo_id]?.births ?? "" },
      "Of the whole transfer. Leave it blank while unknown: 0 means no birth.",
    ),
  body: ({ births }) => ({ kind: "outcome", births: births ? Number(births) : null }),
});

const runField = (value) =>
  field(
    "From run",
    "from_run",
    { key: value, type: "number", min: 0, max: 99_999, required: true, value },
    "The first run of that dish in which the well holds this embryo.",
  );

const move = ({ summary }, standing) => ({
  values: { dish_id: standing.dish_id },
  fields: ({ dish_id, first_frame_at }) => [
    field("To dish", "dish_id", { required: true, value: standing.dish_id, list: "dishes" }),
    h(
      "datalist",
      { id: "dishes" },
      summary.dish_ids.map((value) => h("option", { value })),
    ),
    field("To well", "well", WELL),
    // Run 1 of its own dish would give it all of that well's earlier frames too.
    runField(dish_id === standing.dish_id ? standing.run + 1 : 1),
    !summary.dish_ids.includes(dish_id) &&
      timeField(
        "Run 1 of that dish, if its frames carry no times",
        "first_frame_at",
        "",
        first_frame_at,
      ),
  ],
  body: ({ dish_id, well, from_run, first_frame_at }) => ({
    kind: "move",
    dish_id: dish_id.trim(),
    well: Number(well),
    from_run: Number(from_run),
    first_frame_at: withOffset(first_frame_at),
  }),
});

function identify(detail, { embryo_id, dish_id, well, run, unidentified }, data) {
  const options = detail.ranking.embryos.map((other) => [
    other.embryo_id,
    other.embryo_id === embryo_id
      ? `Its own: ${embryo_id}`
      : `From ${embryoName(other.embryo_id, detail).replace("W", "w")}: ${other.embryo_id}`,
  ]);
  const rows = data
    .history(embryo_id)
    .filter((row) => row.dish_id === dish_id && row.well === well);
  const since = unidentified && rows.find((row) => row.status === "ok" && row.reason);
  return {
    fields: () => [
      select("Embryo", "embryo_id", [["", "Choose…"], ...options], "", { required: true }),
      runField(since ? since.run : run),
    ],
    body: (values) => ({
      kind: "move",
      ...values,
      dish_id,
      well,
      from_run: Number(values.from_run),
    }),
  };
}
