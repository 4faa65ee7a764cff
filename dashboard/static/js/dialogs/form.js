// Native dialogs. They live outside the page, so no live update can close or reset one.

import { actionSender } from "../core/api.js";
import { h, render } from "../core/dom.js";
import { toast } from "../parts/toasts.js";
import { button } from "../parts/widgets.js";

/**
 * `fields(values, dialog)` describes the form, again after each keystroke. If `submit(values)`
 * fails, its message is shown and the form stays. Without `submit` the dialog can only be closed.
 */
export function openDialog({ title, about, fields, submit, verb = "Save", done, values = {} }) {
  const element = document.body.appendChild(document.createElement("dialog"));
  let refusal = "";
  let busy = false;

  const oninput = (event) => {
    values = Object.fromEntries(new FormData(event.currentTarget));
    draw();
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (busy || !submit) return;
    busy = true;
    try {
      const stays = await submit(Object.fromEntries(new FormData(event.currentTarget)));
      refusal = "";
      if (stays !== STAY_OPEN) element.close();
      if (done) toast("done", done);
    } catch (error) {
      refusal = error.message;
    }
    busy = false;
    draw();
  };
  const dialog = { close: () => element.close(), draw };
  function draw() {
    render(
      element,
      h(
        "form",
        { oninput, onsubmit },
        h("", h("h2", title), about && h("p.muted", about)),
        fields(values, dialog),
        h("p.refusal", { role: "alert" }, refusal),
        h(
          ".buttons.end",
          button(submit && done ? "Cancel" : "Close", dialog.close),
          submit && h("button.primary", verb),
        ),
      ),
    );
  }

  element.ariaLabel = title;
  element.onclose = () => element.remove();
  draw();
  element.showModal();
  return dialog;
}

export const STAY_OPEN = Symbol("stay open");

/** A dialog whose `body(values)` is an action about the ranking that was on screen as it opened. */
export function actionDialog(ranking, { body, ...form }) {
  const act = actionSender(ranking);
  openDialog({ done: "Saved", ...form, submit: (values) => act(body(values)) });
}

export const field = (label, name, props = {}, hint = null) =>
  h("label.field", { key: name }, label, h("input", { name, ...props }), hint && h("small", hint));

export const reasonField = (label, name, required, text) =>
  h("label.field", { key: name }, label, h("textarea", { name, required, maxlength: 1000 }, text));

/** `options` are pairs of a value and its label. */
export const select = (label, name, options, chosen, props = {}) =>
  h(
    "label.field",
    { key: name },
    label,
    h(
      "select",
      { name, ...props },
      options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
    ),
  );

export const radios = (legend, name, options, chosen) =>
  h(
    "fieldset.choices",
    h("legend", legend),
    options.map(([value, text]) =>
      h(
        "label",
        h("input", { type: "radio", name, value, required: true, checked: value === chosen }),
        text,
      ),
    ),
  );

/** A moment as a `datetime-local` field holds it: on this device's wall clock. */
export function wallClock(moment) {
  const date = new Date(moment);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export const withOffset = (wallTime) => (wallTime ? new Date(wallTime).toISOString() : null);

/** The offset is that of the time typed, which daylight saving can make differ from today's. */
export function timeField(label, name, initial, typed) {
  const format = new Intl.DateTimeFormat("en-GB", { timeZoneName: "longOffset" });
  const time = typed || initial;
  const offset = format.formatToParts(time ? new Date(time) : new Date()).at(-1).value;
  const zone = `In ${format.resolvedOptions().timeZone} time (${offset})`;
  return field(label, name, { type: "datetime-local", value: initial ?? "" }, zone);
}
