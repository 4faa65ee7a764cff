// Score curves. Plotly draws them; the cursor lies on top, so scrubbing redraws nothing.

import { h } from "../core/dom.js";
import { capital, scoreName, wellName } from "../core/words.js";
import { isScored } from "./cycle-data.js";

const COLOURS = ["#2589d0", "#dd7500", "#009e73", "#cc62a3", "#8672e0", "#a08c14", "#d64f3c"];
const DASHES = ["solid", "dash", "dot"];
const MARGIN = { l: 52, r: 58, t: 10, b: 42 };
const LABEL_PIXELS = 15;
const REDRAW_MS = 700; // Drawing blocks the page, so new scores go to the tiles first.

let library;

function loadPlotly() {
  library ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), {
      src: "/vendor/plotly.min.js",
    });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => {
      library = null;
      reject(new Error("The chart library did not load."));
    };
    document.head.append(script);
  });
  return library;
}

/** An embryo keeps its line whatever its rank, and neighbours differ in dash as well as colour. */
export function lineOf(embryoId, ranking) {
  const index = ranking.embryos.filter((other) => other.embryo_id < embryoId).length;
  return { color: COLOURS[index % COLOURS.length], dash: DASHES[index % DASHES.length] };
}

export class ScoreChart {
  #plot = Object.assign(document.createElement("div"), { className: "plot" });
  #page;
  #data;
  #stressed = [];
  #drawn = null;
  #timer = null;
  #lastHour = null;

  constructor(page, data) {
    this.#page = page;
    this.#data = data;
    const resizing = new ResizeObserver(() => this.#drawSoon(50));
    resizing.observe(this.#plot);
    page.onLeave(() => {
      resizing.disconnect();
      window.Plotly?.purge(this.#plot);
    });
  }

  /** The `stressed` embryos get a band and a label; their siblings are thin lines behind them. */
  view(stressed, playhead) {
    const same = String(stressed) === String(this.#stressed);
    this.#stressed = stressed;
    this.#drawSoon(same ? REDRAW_MS : 50);
    const { l, r, t, b } = MARGIN;
    const seek = (event) => {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      if (event.buttons === 1) playhead.seek(((event.clientX - left) / width) * this.#lastHour);
    };
    const share = playhead && Math.max(0, Math.min(1, playhead.past / this.#lastHour));
    return h(
      ".chart",
      { role: "img", "aria-label": "Scores against hours after insemination" },
      this.#plot,
      playhead &&
        this.#lastHour != null &&
        h(
          ".seek",
          { style: `inset: ${t}px ${r}px ${b}px ${l}px`, onpointerdown: seek, onpointermove: seek },
          !playhead.live && h(".cursor", { style: `left: ${100 * share}%` }),
        ),
    );
  }

  get #state() {
    const { clientWidth, clientHeight } = this.#plot;
    return [this.#data.version, this.#stressed, clientWidth, clientHeight].join();
  }

  #drawSoon(delay) {
    if (this.#timer && delay === REDRAW_MS) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#draw().catch(console.warn), delay);
  }

  async #draw() {
    this.#timer = null;
    if (!this.#plot.isConnected || this.#state === this.#drawn) return;
    const Plotly = await loadPlotly();
    if (!this.#plot.isConnected) return;
    this.#drawn = this.#state;
    const { ranking, summary } = this.#data.detail;
    const curves = ranking.embryos.map((standing) => ({
      rows: this.#data.history(standing.embryo_id).filter((row) => row.hours != null),
      line: lineOf(standing.embryo_id, ranking),
      label: shortened(wellName(standing, summary.dish_ids)),
      stressed: this.#stressed.includes(standing.embryo_id),
    }));
    this.#lastHour = Math.max(12, ...curves.map(({ rows }) => rows.at(-1)?.hours ?? 0));
    const front = curves.filter((curve) => curve.stressed);
    const traces = [
      ...curves.filter((curve) => !curve.stressed).map(lineTrace),
      ...front.map((curve) => bandTrace(curve, Math.min(0.2, 0.45 / front.length))),
      ...front.map(lineTrace),
    ];
    await Plotly.react(this.#plot, traces, this.#layout(curves, ranking), { staticPlot: true });
    this.#page.draw();
  }

  #layout(curves, { basis, hours_assumed }) {
    const highest = curves.map(({ rows }) => Math.max(0, ...rows.map((row) => row.high ?? 0)));
    const top = Math.min(1, Math.ceil(Math.max(0.1, ...highest) * 10.5) / 10);
    const { clientWidth: width, clientHeight: height } = this.#plot;
    const labelGap = (top * LABEL_PIXELS) / (height - MARGIN.t - MARGIN.b);
    const axis = (text, range) => ({
      title: { text, standoff: 8 },
      range,
      zeroline: false,
      ticklabelstandoff: 4,
    });
    const time = `Hours after insemination${hours_assumed ? " (assumed)" : ""}`;
    return {
      width,
      height,
      margin: MARGIN,
      showlegend: false,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(this.#plot).fontFamily, size: 12 },
      xaxis: { ...axis(time, [0, this.#lastHour]), dtick: this.#lastHour > 60 ? 24 : 6 },
      yaxis: axis(capital(scoreName(basis)), [0, top]),
      annotations: endLabels(
        curves.filter((curve) => curve.stressed),
        labelGap,
        top,
      ),
    };
  }
}

/** "Well 3 of S01234" becomes "3·1234", to fit the margin. */
const shortened = (name) => name.replace(/^Well (\d+) of .*?(.{1,4})$/su, "$1·$2");

function lineTrace({ rows, line, stressed }) {
  return {
    x: rows.map((row) => row.hours),
    y: rows.map((row) => (isScored(row) ? row.viability : null)),
    mode: "lines",
    line: stressed ? { ...line, width: 2.2 } : { color: "#8794a1", width: 1 },
    opacity: stressed ? 1 : 0.55,
  };
}

/** One closed shape for each unbroken stretch, so that no band bridges frames without a score. */
function bandTrace({ rows, line }, opacity) {
  const stretches = [[]];
  for (const row of rows) {
    if (isScored(row)) stretches.at(-1).push(row);
    else if (stretches.at(-1).length) stretches.push([]);
  }
  const outline = (out, back) =>
    stretches.flatMap((part) => [
      ...part.map((row) => row[out]),
      ...part.map((row) => row[back]).reverse(),
      null,
    ]);
  const shape = { x: outline("hours", "hours"), y: outline("high", "low") };
  return { ...shape, mode: "none", fill: "toself", fillcolor: line.color, opacity };
}

/** Each label stands by its line's end, pushed aside only as far as its neighbours need. */
function endLabels(curves, gap, top) {
  const ends = curves
    .map((curve) => ({ ...curve, end: curve.rows.findLast(isScored) }))
    .filter(({ end }) => end)
    .sort((one, other) => one.end.viability - other.end.viability);
  let floor = -Infinity;
  return ends.map(({ label, line, end }, below) => {
    const ceiling = top - (ends.length - 1 - below) * gap;
    floor = Math.min(ceiling, Math.max(end.viability, floor + gap));
    return {
      // Plotly reads tags in text, and a dish's name is anyone's.
      text: label.replaceAll("&", "&amp;").replaceAll("<", "&lt;"),
      x: end.hours,
      y: floor,
      xanchor: "left",
      xshift: 3,
      showarrow: false,
      font: { color: line.color, weight: 600 },
    };
  });
}

/** The curves to stress until the user picks others. Before 48 h, that is all of them. */
export function leadingEmbryos({ embryos, too_early }) {
  const scored = embryos.filter((standing) => standing.viability != null);
  const leading = too_early ? scored : scored.slice(0, Math.max(3, scored.filter(isFirst).length));
  return leading.map((standing) => standing.embryo_id).sort();
}

const isFirst = (standing) => standing.tier === 1;
