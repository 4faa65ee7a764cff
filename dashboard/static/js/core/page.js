import { render } from "./dom.js";
import { listen, live, setBehind } from "./live.js";

const RETRY_MS = 2000;

/** One visit to a page. Whatever it listens to or loads ends when the user leaves. */
export class Page {
  #leaving = new AbortController();
  #root;
  #view;

  /** `build(page)` starts the loading and gives a function that describes the page. */
  constructor(root, params, build) {
    this.#root = root;
    this.params = params;
    this.signal = this.#leaving.signal;
    this.#view = build(this);
    this.on("status", this.draw); // Ages grow, and cycles fall overdue, with no other event.
    this.draw();
  }

  draw = () => {
    if (!this.signal.aborted && this.#view) render(this.#root, this.#view());
  };

  on(name, handler) {
    listen(name, handler, this.signal);
  }

  onLeave(handler) {
    this.signal.addEventListener("abort", handler);
  }

  every(milliseconds, handler) {
    const timer = setInterval(() => live.connected && handler(), milliseconds);
    this.onLeave(() => clearInterval(timer));
  }

  leave() {
    render(this.#root);
    this.#leaving.abort();
  }

  /**
   * Run `load` now, after each reconnection and on the named events, and give a function that asks
   * for it again. Only one runs at a time, so replies cannot overtake each other. Until a load has
   * succeeded on the present connection, the screen is marked as not live.
   */
  keepLoaded(load, ...eventNames) {
    let running = false;
    let wanted = false;
    const refresh = async () => {
      wanted = true;
      if (running) return;
      running = true;
      while (wanted && !this.signal.aborted) {
        wanted = false;
        const connection = live.connections;
        try {
          await load();
        } catch (error) {
          console.warn(error);
          setBehind(refresh, !this.signal.aborted);
          await new Promise((resume) => setTimeout(resume, RETRY_MS));
          wanted ||= live.connected;
          continue;
        }
        this.draw();
        if (connection === live.connections) setBehind(refresh, false);
      }
      running = false;
    };
    this.on("connect", () => {
      setBehind(refresh, true);
      refresh();
    });
    for (const name of eventNames) this.on(name, refresh);
    this.onLeave(() => setBehind(refresh, false));
    queueMicrotask(refresh); // Once the page that asks has finished setting itself up.
    return refresh;
  }
}
