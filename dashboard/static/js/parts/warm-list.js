import { get, may } from "../core/api.js";
import { h } from "../core/dom.js";
import { hoursText, links, scoreName } from "../core/words.js";
import { setFate } from "../dialogs/fate.js";
import { cautionFor } from "./model-notice.js";
import { isApart, markChips } from "./standings.js";
import { attempt } from "./toasts.js";
import { button, card, score } from "./widgets.js";

/** The patient's frozen embryos from all cycles. */
export function warmList(page, data) {
  let frozen = [];
  const refresh = page.keepLoaded(async () => {
    frozen = await get("cycle/to-warm", { cycle_id: data.id });
  });
  data.whenChanged(
    ({ ranking }) => ranking.embryos.filter((s) => s.marks.fate === "freeze"),
    refresh,
  );
  page.on("cycle", ({ cycle_id }) => {
    if (cycle_id !== data.id && frozen.some((entry) => entry.cycle_id === cycle_id)) refresh();
  });
  return () =>
    frozen.length > 0 &&
    card(
      "Which to warm next",
      { id: "to-warm" },
      h("p.muted", "This patient's frozen embryos from all cycles, by their last score."),
      listsByModel(frozen, data.detail.ranking.model),
    );
}

function listsByModel(frozen, pageModel) {
  const list = (entries) => h("ol.rows", entries.map((entry) => frozenRow(entry, pageModel)));
  const models = [...new Set(frozen.map((entry) => entry.model))];
  if (models.length === 1) return list(frozen);
  return [
    h("p.caution", "⚠ Different models gave these scores. Compare them only within a list."),
    models.map((model) => [
      h("h3", `Model ${model}`),
      list(frozen.filter((entry) => entry.model === model)),
    ]),
  ];
}

function frozenRow({ cycle_id, standing, model, basis, hidden }, pageModel) {
  const caution = model !== pageModel && cautionFor(model);
  const transfer = async () => setFate(await get("cycle", { cycle_id }), standing, "transfer");
  const unfrozen = { ...standing, marks: { ...standing.marks, fate: null } };
  return h(
    "li.frozen",
    { key: standing.embryo_id, class: isApart(standing) && "apart" },
    h(
      ".what",
      h("a", { href: links.embryo(cycle_id, standing.embryo_id) }, `Well ${standing.well}`),
      h("p.note", `${cycle_id} · ${standing.dish_id}`),
      h(".chips", markChips(unfrozen, {})),
      caution && h("p.caution.small", `⚠ ${caution}`),
    ),
    standing.viability == null
      ? h("span.muted", hidden ? "Hidden in blind mode" : "No score")
      : h("", score(standing), h("p.note", `${scoreName(basis)} at ${hoursText(standing.hours)}`)),
    may("embryologist") && button("Transfer", () => attempt(transfer())),
  );
}
