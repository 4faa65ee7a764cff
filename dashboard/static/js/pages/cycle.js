import { apiUrl, send } from "../core/api.js";
import { h } from "../core/dom.js";
import {
  SPREAD_NOTE,
  ago,
  awaitsFrames,
  byWell,
  capital,
  count,
  dayOf,
  hoursText,
  links,
  scoreName,
  wellName,
} from "../core/words.js";
import { auditCard } from "../parts/audit.js";
import { blindChoice } from "../parts/blind-choice.js";
import { ScoreChart, leadingEmbryos, lineOf } from "../parts/chart.js";
import { CycleData } from "../parts/cycle-data.js";
import { morphologyNote } from "../parts/development.js";
import { embryoGrid, rowAt } from "../parts/grid.js";
import { around, imageUrl, prefetcher } from "../parts/picture.js";
import { Playhead } from "../parts/playhead.js";
import { dayOneGrid, hasDayOne } from "../parts/pronuclei.js";
import { cycleWarnings, recordCard } from "../parts/record.js";
import { timeline } from "../parts/timeline.js";
import { warmList } from "../parts/warm-list.js";
import { button, card, chip, empty } from "../parts/widgets.js";

const PREFETCHED_STOPS = 20;
const DAY_ONE_CAPTION = [
  h("strong", "Day 1 check. "),
  "The frame that shows each embryo's pronuclei best. Open one to go through time and focus.",
];

export function cyclePage(page) {
  let stops = [];
  let stressed = null;
  let dayOne = false;
  const data = new CycleData(page, page.params.get("id"), () => {
    playhead.stops = stops = rounds(data);
  });
  const prefetch = prefetcher(page);
  const playhead = new Playhead(page, () => {
    dayOne = false; // Its frames are each from another hour, so it has no place in time.
    page.draw();
    prefetch(playhead.live ? [] : nearbyImages());
  });
  const chart = new ScoreChart(page, data);
  const history = timeline(page, data, (hours) => {
    playhead.seek(hours);
    scrollTo({ top: 0 });
  });
  const audit = auditCard(page, data);
  const toWarm = warmList(page, data);
  const choice = blindChoice(page, data);

  function nearbyImages() {
    const { index, stride } = playhead;
    const played = stops.filter((_, other) => (other - index) % stride === 0);
    return around(played, Math.floor(index / stride), PREFETCHED_STOPS)
      .flatMap(({ at }) => data.detail.ranking.embryos.map((s) => rowAt(data, s.embryo_id, at)))
      .filter(Boolean)
      .map((row) => imageUrl(row));
  }

  data.whenChanged(
    ({ summary }) => [summary.hours, summary.leaders.map((l) => l.embryo_id), summary.open_alerts],
    () => send("POST", "cycle/visit", undefined, { cycle_id: data.id }).catch(console.warn),
  );

  function curvesCard() {
    const { ranking, summary } = data.detail;
    const shown = stressed ?? leadingEmbryos(ranking);
    const key = (standing) => {
      const { embryo_id } = standing;
      const on = shown.includes(embryo_id);
      const { color, dash } = lineOf(embryo_id, ranking);
      const toggle = () => {
        stressed = on ? shown.filter((other) => other !== embryo_id) : [...shown, embryo_id];
        page.draw();
      };
      const sample = h("span.sample", { class: dash, style: `color: ${color}` });
      const name = wellName(standing, summary.dish_ids);
      return button([sample, name], toggle, { key: embryo_id, "aria-pressed": on });
    };
    const drawn = ranking.embryos.filter((standing) => standing.viability != null).sort(byWell);
    return card(
      "Score curves",
      { id: "curves" },
      chart.view(shown, playhead),
      h(".legend", { role: "group", "aria-label": "Curves with a band" }, drawn.map(key)),
    );
  }

  function viewSwitch() {
    const view = (label, value) => {
      const choose = () => {
        playhead.seek(Infinity);
        dayOne = value;
        page.draw();
      };
      return button(label, choose, { "aria-pressed": dayOne === value });
    };
    if (!dayOne && !hasDayOne(data)) return null;
    return h(".segments", view("Embryos", false), view("Day 1 check", true));
  }

  function embryos(detail) {
    if (awaitsFrames(detail.summary)) return empty("No frame has arrived yet.");
    return h(
      "section.stage",
      { "aria-label": "Embryos" },
      h(
        "",
        h("p.caption", { id: "caption" }, dayOne ? DAY_ONE_CAPTION : caption(detail, playhead)),
        morphologyNote(),
      ),
      dayOne
        ? dayOneGrid(data)
        : [embryoGrid(data, playhead.past, choice.pickButton), playhead.view(detail.summary)],
    );
  }

  return () => {
    const { detail } = data;
    if (!detail) return data.placeholder();
    const { summary } = detail;
    const hasCurves = !summary.hidden && !awaitsFrames(summary);
    return [
      cycleHead(detail, viewSwitch()),
      cycleWarnings(detail),
      history.openAlerts(),
      choice.view(),
      h(
        ".columns.cycle",
        embryos(detail),
        h(".stack", hasCurves && curvesCard(), toWarm(), recordCard(detail)),
      ),
      h(".columns.halves", history.view(), audit()),
    ];
  };
}

/** The hours at which each run was complete, up to the one that the ranking compares at. */
function rounds(data) {
  const { ranking } = data.detail;
  if (ranking.hours == null) return [];
  const ends = new Map();
  for (const { embryo_id } of ranking.embryos) {
    for (const { dish_id, run, at } of data.history(embryo_id)) {
      const key = `${run} ${dish_id}`;
      if (at <= ranking.hours) ends.set(key, Math.max(at, ends.get(key) ?? at));
    }
  }
  const hours = [...new Set([...ends.values(), ranking.hours])].sort((one, other) => one - other);
  return hours.map((at) => ({ at, hours: at }));
}

function cycleHead({ ranking, summary }, viewSwitch) {
  const { cycle_id, hours, last_frame_at } = summary;
  const about = [
    hours != null && `Day ${dayOf(hours)}`,
    hoursText(hours, ranking.hours_assumed),
    count(summary.embryos, "embryo"),
    last_frame_at && `last frame ${ago(last_frame_at)}`,
  ];
  const state = awaitsFrames(summary) ? "Awaiting frames" : about.filter(Boolean).join(" · ");
  const csv = apiUrl("cycle/scores.csv", { cycle_id });
  return h(
    ".page-head",
    h(
      ".title",
      h("h1", h("a.crumb", { href: "#/" }, "Lab"), cycle_id),
      h("p.muted", state, " ", summary.finished && chip("Finished")),
    ),
    h(
      ".buttons",
      viewSwitch,
      h("a.button", { href: links.report(cycle_id) }, "Report"),
      h("a.button", { href: csv, download: true }, "Export CSV"),
    ),
  );
}

function caption({ ranking, summary }, playhead) {
  const name = scoreName(ranking.basis);
  if (!playhead.live) {
    const title = `Looking back at ${hoursText(playhead.past, ranking.hours_assumed)}. `;
    return [h("strong", title), "Tiles keep their present places, so this is no ranking."];
  }
  if (summary.hidden) return h("strong", "In order of well.");
  if (ranking.too_early) {
    return [
      h("strong", "Too early to rank. "),
      `${capital(name)}s, in order of well. ${SPREAD_NOTE}`,
    ];
  }
  if (summary.ranked) return [h("strong", `Ranked by ${name}. `), SPREAD_NOTE];
  return [h("strong", "No embryo is ranked. "), `Any number is its last ${name}. ${SPREAD_NOTE}`];
}
