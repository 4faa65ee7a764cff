// The one event stream, the server's clock, and whether what is on screen can be trusted.

import { apiUrl, loadSession, session } from "./api.js";

const SILENCE_MS = 8000;
const RECONNECT_MS = 1500;

const events = new EventTarget();
const loadersBehind = new Set();
let source, timer, heardAt;

export const live = { status: null, connected: false, connections: 0 };

/** The stream's own events, and `connect` and `trust`. */
export function listen(name, handler, signal) {
  events.addEventListener(name, (event) => handler(event.detail), { signal });
}

const tell = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

/** The server's time in milliseconds. The browser's own clock may be anything. */
export const now = () => Date.parse(live.status.now) + Date.now() - heardAt;

export function setBehind(loader, behind) {
  if (behind === loadersBehind.has(loader)) return;
  loadersBehind[behind ? "add" : "delete"](loader);
  tell("trust");
}

/** Why the screen may be out of date: `lost`, `behind` or `problem`; null if it is live. */
export function doubt() {
  if (!live.connected) return "lost";
  if (live.status.problem) return "problem";
  return loadersBehind.size ? "behind" : null;
}

export function startListening() {
  // Browsers allow six connections to a server, so hidden tabs must not hold one each.
  document.addEventListener("visibilitychange", () => (document.hidden ? drop() : open()));
  if (!document.hidden) open();
}

function open() {
  source?.close();
  source = new EventSource(apiUrl("events"));
  source.onerror = reconnect;
  source.addEventListener("status", (event) => hearStatus(JSON.parse(event.data)));
  for (const name of ["cycle", "alerts", "refusals", "instruments"]) {
    source.addEventListener(name, (event) => tell(name, JSON.parse(event.data)));
  }
  after(SILENCE_MS, reconnect);
}

function hearStatus(status) {
  after(SILENCE_MS, reconnect);
  heardAt = Date.now();
  live.status = status;
  if (!live.connected) {
    live.connected = true;
    live.connections += 1;
    tell("connect");
  }
  tell("status");
}

function drop() {
  clearTimeout(timer);
  source?.close();
  live.connected = false;
  tell("trust");
}

function reconnect() {
  drop();
  after(RECONNECT_MS, async () => {
    // A stream does not say why it failed. This goes to the login page if the session has ended.
    const user = JSON.stringify(session.user);
    await loadSession().catch(() => {});
    if (user !== JSON.stringify(session.user)) location.reload();
    else if (!document.hidden) open();
  });
}

function after(milliseconds, then) {
  clearTimeout(timer);
  timer = setTimeout(then, milliseconds);
}
