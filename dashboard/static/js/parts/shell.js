// What is in view on every page: navigation, the model's basis, and whether the screen is live.

import { may, session } from "../core/api.js";
import { h, render } from "../core/dom.js";
import { doubt, live } from "../core/live.js";
import { momentText } from "../core/words.js";
import { changePassword, logOut, manageTokens, toggleBlind } from "../dialogs/account.js";

const SECTIONS = { Lab: "#/", Alerts: "#/alerts", Operator: "#/operator" };
const THEMES = { system: "System", light: "Light", dark: "Dark" };

let section;
let pageBases = null;

export function enterSection(name) {
  section = name;
  showBases(null);
}

/** Name the bases of the scores on this page, in place of those of the cycles in culture. */
export function showBases(bases) {
  pageBases = bases;
  drawShell();
}

export function drawShell() {
  const why = doubt();
  const alerts = live.status?.open_alerts ?? 0;
  document.body.classList.toggle("not-live", why != null);
  document.title = `${alerts ? `(${alerts}) ` : ""}${section ?? "Connecting"} · embryostream`;
  render(
    document.getElementById("shell"),
    h(
      ".topbar",
      h("a.brand", { href: "#/" }, h("img", { src: "/icon.svg", alt: "" }), "embryostream"),
      h("nav", { "aria-label": "Sections" }, navigation(alerts)),
      session.blind && h("span.chip", "Blind mode"),
      h("span.pulse", { id: "pulse" }, why ? "✕ Not live" : "● Connected"),
      h("button.account", { popovertarget: "account" }, session.user.name, " ▾"),
      accountMenu(),
    ),
    h(".notice", { id: "notice" }, notices()),
    why && h(".outage", { role: "alert" }, outage(why)),
  );
}

function navigation(alerts) {
  return Object.entries(SECTIONS)
    .filter(([name]) => name !== "Operator" || may("admin"))
    .map(([name, href]) =>
      h(
        "a",
        { href, "aria-current": name === section ? "page" : null },
        name,
        name === "Alerts" && alerts > 0 && h("span.count", { id: "alert-count" }, alerts),
      ),
    );
}

function notices() {
  const bases = pageBases ?? live.status?.bases ?? [];
  if (!bases.length) return "For research use only.";
  return bases.map((basis) =>
    h("span", h("strong", `Model basis: ${basis}. `), live.status.notices[basis], " "),
  );
}

function outage(why) {
  const since = live.status ? ` Last heard ${momentText(live.status.now)}.` : "";
  const [title, text] = {
    lost: ["No connection to the server.", `${since} Reconnecting.`],
    behind: ["Catching up.", " This page has not loaded the latest results."],
    problem: ["The server is not up to date:", ` ${live.status?.problem}.`],
  }[why];
  return [h("strong", `⚠ ${title}`), text, " Do not rely on the scores shown."];
}

function accountMenu() {
  const item = (label, onclick, props) => h("button.item", { onclick, ...props }, label);
  const blindLabel = session.blind_for_all
    ? "Blind mode is on for the whole lab"
    : `Turn blind mode ${session.blind ? "off" : "on"}`;
  return h(
    ".menu",
    { id: "account", popover: "auto" },
    h("p.muted", `Role: ${session.user.role}`),
    h(".segments", { role: "group", "aria-label": "Theme" }, Object.keys(THEMES).map(themeButton)),
    may("embryologist") && item(blindLabel, toggleBlind, { disabled: session.blind_for_all }),
    !session.demo && [item("Change password", changePassword), item("API tokens", manageTokens)],
    h("a.item", { href: "/docs.html", target: "_blank" }, "API documentation"),
    !session.demo && item("Log out", logOut),
  );
}

function themeButton(theme) {
  const { dataset } = document.documentElement;
  const onclick = () => {
    localStorage.setItem("theme", (dataset.theme = theme));
    drawShell();
  };
  return h("button", { onclick, "aria-pressed": dataset.theme === theme }, THEMES[theme]);
}
