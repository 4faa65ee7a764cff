import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/words.js";

export const button = (label, onclick, props) =>
  h("button", { type: "button", onclick, ...props }, label);

export const chip = (text, tone) => h("span.chip", { class: tone }, text);

export const empty = (text) => h("p.empty", text);

export const card = (title, props, ...content) =>
  h(
    "section.card",
    { key: title, id: props.id, "aria-label": title },
    h(".card-head", h("h2", title), props.aside),
    content,
  );

export const banner = (tone, text, ...controls) =>
  h(".banner", { class: tone }, h("span", text), controls);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("", h("dt", name), h("dd", value))),
  );

export const table = (headings, rows) =>
  h(
    ".scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((heading) => h("th", heading)),
        ),
      ),
      h(
        "tbody",
        rows.map(([key, ...cells]) =>
          h(
            "tr",
            { key },
            cells.map((c) => h("td", c)),
          ),
        ),
      ),
    ),
  );

/** Every score is drawn here, so that a stale one is always struck out and says so. */
export const score = ({ viability, low, high }, stale = false) =>
  h(
    "span.score",
    { class: stale && "stale" },
    h("b", number(viability)),
    h("span.spread", `${number(low)}–${number(high)}`),
    stale && h("span.stale-word", "stale"),
  );

/** A list that the API gives a page at a time. `query()` is asked before each load. */
export function pagedList(page, path, size, query, ...eventNames) {
  let offset = 0;
  const turnTo = (start) => {
    offset = start;
    list.refresh();
  };
  const list = {
    items: null,
    total: 0,
    restart: () => turnTo(0),
    refresh: page.keepLoaded(
      async () => {
        Object.assign(list, await get(path, { ...query(), offset, limit: size }));
        if (offset && offset >= list.total) turnTo(offset - size);
      },
      ...eventNames,
    ),
    view: (nothing, show) =>
      list.items && (list.total ? [show(list.items), pager()] : empty(nothing)),
  };
  const pager = () =>
    list.total > size &&
    h(
      ".pager",
      h("span.muted", `${offset + 1}–${Math.min(offset + size, list.total)} of ${list.total}`),
      button("Previous", () => turnTo(offset - size), { disabled: !offset }),
      button("Next", () => turnTo(offset + size), { disabled: offset + size >= list.total }),
    );
  return list;
}
