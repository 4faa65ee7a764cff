// A cycle's changes of order and its alerts, in one list.

import { LARGEST_PAGE, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { embryoName, hoursText, momentText } from "../core/words.js";
import { alertRow, alertText, alertTitle, isOpen, momentLinks } from "./alerts.js";
import { button, card, empty } from "./widgets.js";

const FIRST_SHOWN = 8;
const MORE_SHOWN = 30;
const EARLIEST_RANKING_HOURS = 48;

export function timeline(page, data, seek) {
  let shown = FIRST_SHOWN;
  let changes = [];
  let alerts = [];
  let total = 0;
  const query = { cycle_id: data.id };
  const refresh = page.keepLoaded(async () => {
    const loaded = [];
    do {
      // One more than is shown, to tell what the oldest changed from.
      const limit = Math.min(LARGEST_PAGE, shown + 1 - loaded.length);
      const reply = await get("cycle/rank-changes", { ...query, offset: loaded.length, limit });
      loaded.push(...reply.items);
      total = reply.total;
    } while (loaded.length < Math.min(total, shown + 1));
    changes = loaded;
  });
  const refreshAlerts = page.keepLoaded(async () => {
    alerts = (await get("alerts", { ...query, state: "all", limit: LARGEST_PAGE })).items;
  }, "alerts");

  const order = ({ ranking }) => [ranking.model, ranking.embryos.map((s) => s.rank && s.embryo_id)];
  data.whenChanged(order, refresh);
  data.whenChanged(({ summary }) => summary.dish_ids, refreshAlerts);

  const showMore = () => {
    shown += MORE_SHOWN;
    refresh();
  };
  const entry = ({ at, hours, content, tone }) =>
    h(
      "li.moment",
      { class: tone },
      button(hoursText(hours), () => seek(hours), {
        class: "link",
        title: momentText(at),
        disabled: hours == null,
      }),
      h("", content),
    );

  function view() {
    const moments = [
      ...changes.slice(0, shown).map((change, index) => ({
        ...change,
        content: changeText(change, changes[index + 1], data.detail),
      })),
      ...alerts.map((item) => ({
        at: item.alert.raised_at,
        hours: item.alert.raised_hours,
        tone: "alerted",
        content: [h("strong", `⚠ ${alertTitle(item)}`), h("p", alertText(item)), momentLinks(item)],
      })),
    ].sort((one, other) => Date.parse(other.at) - Date.parse(one.at));
    const nothing = data.detail.summary.hidden ? "Hidden in blind mode." : "Nothing has changed.";
    return card(
      "Timeline",
      { id: "timeline" },
      moments.length ? h("ol.rows", moments.map(entry)) : empty(nothing),
      total > shown && h(".pager", button("Show earlier changes", showMore)),
    );
  }

  function openAlerts() {
    const open = alerts.filter(isOpen).map((item) => alertRow(item, data.detail.ranking));
    return open.length > 0 && h("ul.open-alerts.brief", open);
  }

  return { view, openAlerts };
}

function changeText({ embryos, cause, hours }, before, detail) {
  const name = (embryoId) => embryoName(embryoId, detail);
  const was = before?.embryos ?? [];
  const left = was.filter((embryoId) => !embryos.includes(embryoId));
  const joined = embryos.filter((embryoId) => !was.includes(embryoId));
  const stayed = was.filter((embryoId) => embryos.includes(embryoId));
  const rose = embryos
    .filter((embryoId) => stayed.includes(embryoId))
    .filter((embryoId, place) => place < stayed.indexOf(embryoId));
  const told = (ids, what) => ids.length > 0 && `${ids.map(name).join(", ")} ${what}. `;
  return [
    cause === "model" && h("strong", "Another model rescored every frame. "),
    before
      ? [told(rose, "moved up"), told(left, "left the ranking"), told(joined, "joined")]
      : "First order.",
    h(
      "p.note",
      embryos.length > 0 &&
        `Wells by score: ${embryos.map(name).join(", ").replaceAll("Well ", "")}`,
      cause === "correction" && " · after an action or correction",
      hours < EARLIEST_RANKING_HOURS && " · too early to rank",
    ),
  ];
}
