// A place in time that the user moves, or that follows the newest frame.

import { h } from "../core/dom.js";
import { hoursText, isOverdue } from "../core/words.js";
import { indexAt } from "./cycle-data.js";
import { picturesPending } from "./picture.js";
import { button } from "./widgets.js";

const TICK_MS = 90;
const MOST_TICKS = 300;

export class Playhead {
  /** Null while live. It is kept as a time, so that new or late frames do not move it. */
  position = null;
  #stops = [];
  #timer = null;
  #changed;

  constructor(page, changed) {
    this.#changed = changed;
    page.onLeave(() => clearInterval(this.#timer));
    document.addEventListener("keydown", (event) => this.#key(event), { signal: page.signal });
  }

  /** Where it can stand: items with `at` and `hours`, in order. */
  set stops(stops) {
    this.#stops = stops;
  }

  get live() {
    return this.position == null;
  }

  get index() {
    return this.live ? this.#stops.length - 1 : Math.max(0, indexAt(this.#stops, this.position));
  }

  get stop() {
    return this.#stops[this.index];
  }

  /** The `at` of its stop; null while live. */
  get past() {
    return this.live ? null : (this.stop?.at ?? this.position);
  }

  get stride() {
    return Math.ceil(this.#stops.length / MOST_TICKS);
  }

  seek = (hours) => this.#scrub(indexAt(this.#stops, hours));

  view(summary) {
    const last = this.#stops.length - 1;
    const disabled = last < 1;
    const hours = hoursText(this.stop?.hours, summary.hours_assumed);
    const newest = summary.finished || isOverdue(summary) ? "Latest" : "Live";
    const step = (label, sign, by) =>
      button(sign, () => this.#scrub(this.index + by), { "aria-label": label, disabled });
    return h(
      ".timebar",
      { class: !this.live && "past" },
      button(this.#timer ? "Pause" : "Play", () => this.#toggle(), { class: "play", disabled }),
      step("Previous frame", "‹", -1),
      step("Next frame", "›", 1),
      h("input", {
        type: "range",
        max: Math.max(0, last),
        value: this.index,
        disabled,
        oninput: (event) => this.#scrub(event.target.valueAsNumber),
        "aria-label": "Time",
        "aria-valuetext": hours,
      }),
      h("span.hour", { id: "hour" }, !this.live && h("small", "Past "), hours),
      button(this.live ? newest : `Go to ${newest.toLowerCase()}`, () => this.#scrub(last), {
        class: "to-live",
        "aria-pressed": this.live,
      }),
    );
  }

  #scrub(index) {
    this.#pause();
    this.#moveTo(index);
  }

  #moveTo(index) {
    const atEnd = Math.max(0, index) >= this.#stops.length - 1;
    this.position = atEnd ? null : this.#stops[Math.max(0, index)].at;
    if (atEnd) this.#pause();
    this.#changed();
  }

  #pause() {
    clearInterval(this.#timer);
    this.#timer = null;
  }

  #toggle() {
    if (this.#timer) return this.#scrub(this.index);
    // Waiting for every picture keeps siblings at the same hour.
    const tick = () => picturesPending() || this.#moveTo(this.index + this.stride);
    this.#timer = setInterval(tick, TICK_MS);
    this.#moveTo(this.live ? 0 : this.index);
  }

  #key(event) {
    if (!isForPlayer(event)) return;
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by && !event.target.matches("input:not(.timebar *)")) {
      this.#scrub(this.index + by * (event.shiftKey ? 10 : 1));
    } else if (event.key === " " && !event.target.matches("button, summary")) this.#toggle();
    else return;
    event.preventDefault();
  }
}

export const isForPlayer = (event) =>
  !(event.altKey || event.ctrlKey || event.metaKey || event.target.closest("dialog, [popover]"));
