import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { capital, momentText } from "../core/words.js";
import { basisNotice } from "../parts/model-notice.js";
import { showModels } from "../parts/shell.js";
import { card, chip, empty, facts } from "../parts/widgets.js";

const REFRESH_MS = 5000; // No event says that a card has arrived.

export function modelPage(page) {
  const only = page.params.get("id");
  let models = null;
  const refresh = page.keepLoaded(async () => {
    models = (await get("models")).filter(({ model }) => only == null || model === only);
    if (!page.signal.aborted) showModels(models);
  });
  page.every(REFRESH_MS, refresh);
  const nothing = only ? "No cycle has its scores from this model." : "Nothing has been scored.";
  return () => [
    h(".page-head", h("h1", "Model"), only && h("a.button", { href: "#/model" }, "All models")),
    models && (models.length ? models.map(modelCard) : empty(nothing)),
  ];
}

function modelCard({ model, basis, card: evaluation, caution }) {
  const inCulture = live.status.models.some((other) => other.model === model);
  return card(
    `Model ${model}`,
    { aside: chip(inCulture ? "Scores cycles in culture" : "Finished cycles only") },
    h("p", basisNotice(basis)),
    caution && h("p.caution", `⚠ ${caution}`),
    evaluation
      ? h(
          ".columns.halves.model-card",
          h(
            ".stack",
            h("h3", `Verdict of ${momentText(evaluation.evaluated_at)}`),
            evaluation.verdict.map((sentence) => h("p", sentence)),
          ),
          h(".stack", h("h3", "Figures"), facts(Object.entries(evaluation.figures).map(figure))),
        )
      : h("p.muted", "It has no model card. ", h("code", "embryostream evaluate"), " writes one."),
  );
}

function figure([name, value]) {
  const label = capital(name.replaceAll("_", " ").replace(/\b(auc|f1)\b/g, (s) => s.toUpperCase()));
  if (value == null) return [label, h("span.muted", "Not measured")];
  // Births can be fractional, where only one embryo of a double transfer was filmed.
  const isCount = Number.isInteger(value) || name === "births";
  return [label, isCount ? Number(value.toFixed(1)) : value.toFixed(3)];
}
