// How numbers, times and embryos are written, the same on every page.

import { queryString } from "./api.js";
import { now } from "./live.js";

export const links = {
  cycle: (id) => `#/cycle${queryString({ id })}`,
  report: (id) => `#/report${queryString({ id })}`,
  model: (id) => `#/model${queryString({ id })}`,
  embryo: (cycle, id, at) => `#/embryo${queryString({ cycle, id, at })}`,
};

/** A model that has seen no real birth gives no chance of one, so its number has another name. */
export const scoreName = (basis) => (basis === "simulation" ? "demonstration score" : "viability");

export const SPREAD_NOTE = "Ranges are the spread of the ensemble, not a confidence interval.";

export const number = (score) => score.toFixed(2);

export const signed = (change) => `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(3)}`;

export const capital = (text) => text[0].toUpperCase() + text.slice(1);

export const count = (amount, noun) => `${amount} ${noun}${amount === 1 ? "" : "s"}`;

export function hoursText(hours, assumed = false) {
  if (hours == null) return "time unknown";
  return `${hours.toFixed(1)}\u00a0h${assumed ? " (assumed)" : ""}`;
}

/** Labs count calendar days from an insemination near noon: 17 h is day 1, and 116 h is day 5. */
export const dayOf = (hours) => Math.max(0, Math.round(hours / 24));

const ORDINALS = new Intl.PluralRules("en", { type: "ordinal" });

export const ordinal = (place) =>
  place + ({ one: "st", two: "nd", few: "rd" }[ORDINALS.select(place)] ?? "th");

export function ago(moment) {
  const minutes = Math.floor((now() - Date.parse(moment)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 120) return `${minutes} min ago`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ago` : `${Math.floor(hours / 24)} days ago`;
}

const MOMENT = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  year: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  timeZoneName: "short",
});

export const momentText = (moment) => MOMENT.format(new Date(moment));

export const awaitsFrames = ({ hours, last_frame_at, embryos }) =>
  hours == null && !last_frame_at && !embryos;

export const isOverdue = ({ overdue_at }) => overdue_at != null && Date.parse(overdue_at) < now();

/** Where an embryo is now. The dish is named, by its slide, only if there is more than one. */
export function wellName({ dish_id, well }, dishIds) {
  if (new Set(dishIds).size < 2) return `Well ${well}`;
  const slideOf = (dish) => dish.match(/_(S\d{4,5})_I/)?.[1] ?? dish;
  const shared = dishIds.some((other) => other !== dish_id && slideOf(other) === slideOf(dish_id));
  return `Well ${well} of ${shared ? dish_id : slideOf(dish_id)}`;
}

export const byWell = (one, other) =>
  one.dish_id.localeCompare(other.dish_id) || one.well - other.well;

export function embryoName(embryoId, { ranking, summary }) {
  const standing = ranking.embryos.find((entry) => entry.embryo_id === embryoId);
  return standing ? wellName(standing, summary.dish_ids) : embryoId;
}

export const FATES = { transfer: "Transferred", freeze: "Frozen", discard: "Discarded" };

export const STATUSES = {
  empty: "Empty well",
  unusable: "Unusable frame",
  unfamiliar: "Unfamiliar image",
  unscored: "Not scored",
};
