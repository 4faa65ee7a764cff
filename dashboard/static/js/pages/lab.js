import { LARGEST_PAGE, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import {
  ago,
  awaitsFrames,
  byWell,
  count,
  dayOf,
  hoursText,
  isOverdue,
  links,
  scoreName,
  wellName,
} from "../core/words.js";
import { instrumentsCard } from "../parts/instruments.js";
import { picture } from "../parts/picture.js";
import { showModels } from "../parts/shell.js";
import { card, chip, empty, pagedList, score } from "../parts/widgets.js";

const MOST_PICTURED = 3;
const MOST_NAMED = 4;
const REFRESH_MS = 300_000; // A dish that passes 168 h in silence finishes with no event.
const byName = new Intl.Collator("en", { numeric: true }).compare;

export function labPage(page) {
  let cycles = null;
  let heardWhileLoading = new Map();
  let search = "";
  const instruments = instrumentsCard(page, false);
  const finished = pagedList(page, "cycles", 10, () => ({ state: "finished", search }));

  const apply = (summary, id) =>
    summary && !summary.finished ? cycles.set(id, summary) : cycles.delete(id);
  const refresh = page.keepLoaded(async () => {
    heardWhileLoading = new Map();
    const loaded = [];
    for (let total = 1, offset = 0; offset < total; offset += LARGEST_PAGE) {
      const reply = await get("cycles", { offset, limit: LARGEST_PAGE });
      loaded.push(...reply.items);
      total = reply.total;
    }
    cycles = new Map(loaded.map((summary) => [summary.cycle_id, summary]));
    heardWhileLoading.forEach(apply);
  });
  page.every(REFRESH_MS, refresh);
  page.every(REFRESH_MS, finished.refresh);

  page.on("cycle", ({ cycle_id, summary }) => {
    heardWhileLoading.set(cycle_id, summary);
    if (!cycles) return;
    const listed = finished.items?.some((other) => other.cycle_id === cycle_id);
    if (summary?.finished || listed) finished.refresh();
    apply(summary, cycle_id);
    page.draw();
  });

  const oninput = (event) => {
    search = event.target.value.trim().toLowerCase();
    finished.restart();
    page.draw();
  };
  const matches = ({ cycle_id, dish_ids }) =>
    [cycle_id, ...dish_ids].some((name) => name.toLowerCase().includes(search));

  return () => {
    const all = [...(cycles?.values() ?? [])];
    showModels([...live.status.models, ...all, ...(finished.items ?? [])]);
    const shown = all.filter(matches);
    const nothing = search ? "No cycle in culture matches." : "No cycle is in culture.";
    return [
      h(
        ".page-head",
        h("", h("h1", "Lab"), cycles && h("p.muted", overview(all))),
        h("input.search", {
          type: "search",
          maxlength: 200,
          placeholder: "Search cycles and dishes",
          "aria-label": "Search cycles and dishes",
          oninput,
        }),
      ),
      h(
        ".columns.lab",
        h(".stack", { id: "culture" }, cycles && (shown.length ? days(shown) : empty(nothing))),
        h(
          ".stack",
          instruments(),
          card(
            "Finished cycles",
            { id: "finished" },
            finished.view(search ? "None matches." : "None yet.", (items) =>
              h("ul.rows", items.map(finishedRow)),
            ),
          ),
        ),
      ),
    ];
  };
}

function overview(cycles) {
  const stale = cycles.filter(isOverdue).length;
  const embryos = cycles.reduce((sum, summary) => sum + summary.embryos, 0);
  const waiting = cycles.filter(awaitsFrames).length;
  return [
    `${count(cycles.length - waiting, "cycle")} in culture · ${count(embryos, "embryo")}`,
    waiting > 0 && ` · ${count(waiting, "cycle")} awaiting frames`,
    stale > 0 && [" ", chip(`⚠ ${stale} stale`, "danger")],
  ];
}

const UNTIMED = new Map([
  [Infinity, "Time unknown"],
  [-Infinity, "Awaiting frames"],
]);

function days(cycles) {
  const day = (summary) =>
    awaitsFrames(summary) ? -Infinity : summary.hours == null ? Infinity : dayOf(summary.hours);
  cycles.sort((one, other) => day(other) - day(one) || byName(one.cycle_id, other.cycle_id));
  // One flat list, so that a row keeps its pictures and focus as it passes into the next day.
  return h(
    ".cycle-list",
    [...Map.groupBy(cycles, day)].map(([number, members]) => [
      h(
        "h2.group",
        { key: number },
        UNTIMED.get(number) ?? `Day ${number}`,
        h("span.muted", count(members.length, "cycle")),
      ),
      members.map(rememberedRow),
    ]),
  );
}

const rows = new WeakMap();

/** The same description is not compared again, so one event costs one row however many there are. */
function rememberedRow(summary) {
  const moments = [summary.last_frame_at, summary.since_visit?.at].filter(Boolean);
  const clock = [isOverdue(summary), ...moments.map(ago)].join();
  if (rows.get(summary)?.clock !== clock) rows.set(summary, { clock, row: cycleRow(summary) });
  return rows.get(summary).row;
}

function cycleRow(summary) {
  const { cycle_id, hours, last_frame_at, open_alerts } = summary;
  const stale = isOverdue(summary);
  return h(
    "a.cycle-row",
    {
      key: cycle_id,
      href: links.cycle(cycle_id),
      class: stale && "overdue",
      "data-cycle": cycle_id,
      "data-hours": hours,
    },
    h(
      ".who",
      h("strong", cycle_id),
      !awaitsFrames(summary) &&
        h("p", hoursText(hours, summary.hours_assumed), " · ", count(summary.embryos, "embryo")),
      h("p.note", summary.dish_ids.filter((dish) => dish !== cycle_id).join(", ")),
    ),
    h(".leader", leader(summary, stale)),
    h(
      ".news",
      h(
        ".chips",
        open_alerts > 0 && chip(`⚠ ${count(open_alerts, "open alert")}`, "warning"),
        summary.time_problem && chip("⚠ Check the time", "warning"),
        summary.since_visit?.leader_changed && chip("⇅ New leader", "accent"),
        stale && chip("⚠ Stale", "danger"),
      ),
      h("p", last_frame_at ? `Last frame ${ago(last_frame_at)}` : "No frame yet"),
      h("p.note", sinceVisit(summary)),
    ),
  );
}

function leader(summary, stale) {
  const { dish_ids } = summary;
  const leaders = summary.leaders.toSorted(byWell);
  if (awaitsFrames(summary)) return h("span.muted", "Only its record has arrived");
  if (summary.hidden) return h("span.muted", "Scores hidden until you choose");
  if (summary.too_early) return h("span.muted", "Too early to rank");
  if (!leaders.length) return h("span.muted", "No embryo is ranked");
  const names = leaders.map((entry) => wellName(entry, dish_ids));
  const tie = leaders.length > 1;
  const wells = names.join(", ").replaceAll("Well ", "");
  const tied =
    names.length > MOST_NAMED ? `${names.length} tied for first` : `Tied: wells ${wells}`;
  const title = tie ? tied : `${names[0]} leads`;
  const pictured = leaders.slice(0, MOST_PICTURED);
  return [
    h(
      ".thumbs",
      pictured.map((entry, index) => picture(entry, names[index], { lazy: true })),
    ),
    h(
      "",
      h("strong", title),
      score(summary.leaders[0], stale),
      h("p.note", tie && "highest ", scoreName(summary.basis)),
    ),
  ];
}

function sinceVisit({ since_visit: since, hours }) {
  if (!since) return "You have not opened it yet";
  const gained = since.hours == null ? 0 : hours - since.hours;
  const news = [
    gained >= 0.1 && `+${hoursText(gained)}`,
    since.new_alerts > 0 && count(since.new_alerts, "new alert"),
    since.leader_changed && "new leader",
  ];
  return `Since you looked ${ago(since.at)}: ${news.filter(Boolean).join(", ") || "nothing new"}`;
}

function finishedRow({ cycle_id, embryos, hours, hours_assumed, last_frame_at }) {
  return h(
    "li",
    { key: cycle_id },
    h(
      "a.finished-row",
      { href: links.cycle(cycle_id), "data-cycle": cycle_id, "data-hours": hours },
      h("strong", cycle_id),
      h(
        "p.note",
        `${count(embryos, "embryo")} · ${hoursText(hours, hours_assumed)}`,
        last_frame_at && ` · ${ago(last_frame_at)}`,
      ),
    ),
  );
}
