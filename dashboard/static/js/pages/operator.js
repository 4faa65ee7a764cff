import { actionSender, apiUrl, get, session } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, capital, links, momentText } from "../core/words.js";
import { addUser, changeUser } from "../dialogs/account.js";
import { auditCard } from "../parts/audit.js";
import { instrumentsCard } from "../parts/instruments.js";
import { attempt } from "../parts/toasts.js";
import { button, card, chip, empty, pagedList, table } from "../parts/widgets.js";

export function operatorPage(page) {
  const refusals = pagedList(page, "refusals", 10, () => ({}), "refusals");
  const instruments = instrumentsCard(page, true);
  const audit = auditCard(page);
  let users = [];
  const refreshUsers = page.keepLoaded(async () => (users = await get("users")));

  const userRow = (user) => [
    user.name,
    [user.name, " ", !user.enabled && chip("Disabled")],
    capital(user.role),
    button("Change", () => changeUser(user, refreshUsers), { "aria-label": `Change ${user.name}` }),
  ];
  return () => [
    h(
      ".page-head",
      h("h1", "Operator"),
      h("a.button", { href: apiUrl("outcomes.csv"), download: true }, "Export outcomes"),
    ),
    h(
      ".columns",
      h(
        ".stack",
        card(
          "Refused inputs",
          { id: "refusals" },
          refusals.view("Nothing has been refused.", (items) =>
            table(["Input", "Cause", "Refused", ""], items.map(refusalRow)),
          ),
        ),
        audit(),
      ),
      h(
        ".stack",
        instruments(),
        card(
          "Users",
          { id: "users", aside: !session.demo && button("Add user", () => addUser(refreshUsers)) },
          session.demo
            ? empty("The demo has no login.")
            : table(["Name", "Role", ""], users.map(userRow)),
        ),
      ),
    ),
  ];
}

function refusalRow({ id, letter, retried_at }) {
  const retry = () => attempt(actionSender()({ kind: "retry", refusal_id: id }), "Retry requested");
  return [
    id,
    [
      h("p", letter.reference),
      letter.cycle_id && h("a", { href: links.cycle(letter.cycle_id) }, letter.cycle_id),
    ],
    letter.cause,
    [momentText(letter.refused_at), h("p.muted", `by the ${letter.refused_by}`)],
    [button("Retry", retry), retried_at && h("p.note", `Retried ${ago(retried_at)}`)],
  ];
}
