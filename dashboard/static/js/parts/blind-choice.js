// Blind mode: the embryologist picks first, and the model's ranks are shown afterwards.

import { may } from "../core/api.js";
import { h } from "../core/dom.js";
import { embryoName } from "../core/words.js";
import { actionDialog } from "../dialogs/form.js";
import { rankBadge } from "./standings.js";
import { banner, button } from "./widgets.js";

export function blindChoice(page, data) {
  let picked = [];
  const choosing = () => data.detail.summary.hidden && may("embryologist");

  function pickButton({ embryo_id, marks }) {
    if (!choosing() || marks.fate) return null;
    const place = picked.indexOf(embryo_id);
    const toggle = () => {
      picked = place < 0 ? [...picked, embryo_id] : picked.toSpliced(place, 1);
      page.draw();
    };
    return button(place < 0 ? "Pick" : `Pick ${place + 1}`, toggle, { "aria-pressed": place >= 0 });
  }

  function confirm() {
    const embryo_ids = picked;
    const names = embryo_ids.map((id) => h("li", embryoName(id, data.detail)));
    actionDialog(data.detail.ranking, {
      title: "Enter your choice",
      about: data.id,
      verb: "Save and show scores",
      fields: () => (names.length ? h("ol.picked", names) : h("p", "No embryo is fit.")),
      body: () => ({ kind: "choice", embryo_ids }),
    });
  }

  function view() {
    const { detail } = data;
    if (!detail.summary.hidden) return detail.own_choice && comparison(detail);
    const title = h("strong", "Blind mode. ");
    if (!choosing()) return banner("info", [title, "Scores show once an embryologist has chosen."]);
    return banner(
      "info",
      [title, "Pick the embryos you would choose, best first. Scores show afterwards."],
      button(picked.length ? "Enter my choice" : "None is fit", confirm, {
        class: picked.length > 0 && "primary",
      }),
    );
  }

  return { view, pickButton };
}

function comparison(detail) {
  const entry = (embryoId, index) => {
    const standing = detail.ranking.embryos.find((other) => other.embryo_id === embryoId);
    const rank = (standing && rankBadge(standing, detail)) ?? "not ranked";
    return h("span.chosen", `${index + 1}. ${embryoName(embryoId, detail)}, model: `, rank);
  };
  const choices = detail.own_choice.length ? detail.own_choice.map(entry) : "no embryo is fit";
  return h(".banner.info", { id: "own-choice" }, h("span", h("strong", "Your choice: "), choices));
}
