import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, links } from "../core/words.js";
import { card, chip, empty } from "./widgets.js";

const TROUBLES = {
  silent: "Silent",
  stalled: "Not being scored",
  unheard: "Gateway not reporting",
};
const REFRESH_MS = 15_000; // The server's own round of checks sends no event.

/** Give the view of the instruments' card. It lists dishes in trouble, or with `everyDish` all. */
export function instrumentsCard(page, everyDish) {
  let instruments = null;
  const load = async () => (instruments = await get("instruments"));
  page.every(REFRESH_MS, page.keepLoaded(load, "instruments", "alerts"));
  const list = () =>
    h(
      "ul.rows",
      instruments.map((entry) => instrumentRow(entry, everyDish)),
    );
  return () =>
    card(
      "Instruments",
      { id: "instruments" },
      instruments && (instruments.length ? list() : empty("No dish is being imaged.")),
    );
}

function instrumentRow({ instrument, dishes }, everyDish) {
  const troubled = dishes.filter((dish) => dish.state !== "live");
  const states = [...new Set(troubled.map((dish) => dish.state))];
  const newest = dishes
    .map((dish) => dish.last_frame_at)
    .filter(Boolean)
    .sort()
    .at(-1);
  const gateways = [...new Set(dishes.map((dish) => dish.gateway).filter(Boolean))];
  return h(
    "li.instrument",
    { key: instrument },
    h(
      ".line",
      h("strong", instrument ?? "Other dishes"),
      states.map((state) => chip(`⚠ ${TROUBLES[state]}`, "danger")),
      !states.length && chip("✓ Imaging", "good"),
    ),
    h(
      "p.muted",
      `${dishes.length} ${dishes.length === 1 ? "dish" : "dishes"}`,
      newest && ` · last frame ${ago(newest)}`,
      everyDish && gateways.length > 0 && ` · gateway ${gateways.join(", ")}`,
    ),
    (everyDish ? dishes : troubled).map(dishLine),
  );
}

function dishLine({ dish_id, cycle_id, last_frame_at, state }) {
  return h(
    "p.line.small",
    { key: dish_id },
    cycle_id ? h("a", { href: links.cycle(cycle_id) }, dish_id) : dish_id,
    h(
      "span.muted",
      last_frame_at ? ago(last_frame_at) : "no frame",
      TROUBLES[state] && ` · ${TROUBLES[state]}`,
    ),
  );
}
