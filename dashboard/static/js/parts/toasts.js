import { h, render } from "../core/dom.js";

const SHOWN_MS = { done: 4000, warning: 10_000 };
const MOST_SHOWN = 3;
let shown = [];

/** Say something briefly, to screen readers too. `tone` is `done` or `warning`. */
export function toast(tone, ...content) {
  const dismiss = () => show(shown.filter((other) => other !== entry));
  const entry = h(
    ".toast",
    { key: performance.now(), class: tone },
    h("span", tone === "done" ? "✓ " : "⚠ ", content),
    h("button.quiet", { onclick: dismiss, "aria-label": "Dismiss" }, "✕"),
  );
  show([...shown, entry].slice(-MOST_SHOWN));
  setTimeout(dismiss, SHOWN_MS[tone]);
}

function show(entries) {
  shown = entries;
  render(document.getElementById("toasts"), shown);
}

/** Wait for a request that has no dialog to show its refusal in. */
export async function attempt(request, done) {
  try {
    await request;
    if (done) toast("done", done);
  } catch (error) {
    toast("warning", error.message);
  }
}
