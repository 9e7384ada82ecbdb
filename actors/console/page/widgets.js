// The pieces that several views are built from.

import { h } from "./dom.js";
import { count, relative, unknown } from "./format.js";
import { amend } from "./route.js";

const drawings = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  flow: "M3 10h5v4H3zM16 4h5v4h-5zM16 16h5v4h-5zM8 12c5 0 3-6 8-6M8 12c5 0 3 6 8 6",
  groups: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  dead: "M13 19H3V5h18v7M3 6l9 7 9-7M17 16l5 5M22 16l-5 5",
  instances: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.1M8 16.5h.1",
  outbox: "M4 14v6h16v-6M12 15V4M7 9l5-5 5 5",
  schedules: "M12 3a9 9 0 100 18 9 9 0 000-18M12 7v5l3 3",
  critical: "M8 3h8l5 5v8l-5 5H8l-5-5V8zM12 8v5M12 16v.1",
  warning: "M12 4l10 16H2zM12 10v4M12 17v.1",
  notice: "M12 3a9 9 0 100 18 9 9 0 000-18M12 11v5M12 8v.1",
  good: "M12 3a9 9 0 100 18 9 9 0 000-18M8 12l3 3 5-6",
  send: "M21 3L3 10l7 4 4 7zM21 3L10 14",
  onward: "M9 6l6 6-6 6",
  close: "M6 6l12 12M18 6L6 18",
};

/** @param {keyof typeof drawings} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" },
    h("path", { d: drawings[name] }));
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Attributes} attributes
 */
export function button(label, onclick, attributes = {}) {
  return h("button.button", { type: "button", onclick, ...attributes }, label);
}

/**
 * @param {string} label
 * @param {Level | "good" | "idle"} level
 */
export function badge(label, level) {
  return h("span.badge", { class: level }, label);
}

/**
 * @param {Finding | undefined} finding
 * @param {string} otherwise
 */
export function statusBadge(finding, otherwise) {
  return finding ? badge(finding.label, finding.level) : badge(otherwise, "good");
}

/**
 * Greys out what is nil or unknown, so that the rest stands out.
 * @param {Figure} value
 * @param {(value: number) => string} format
 */
export function figure(value, format = count) {
  return h("span", { key: "figure", class: !value && "soft" },
    value === null ? unknown : format(value));
}

export const nothing = h("span.soft", {}, "–");

/**
 * @param {Figure} time
 * @param {number} now
 */
export function moment(time, now) {
  if (time === null) return nothing;
  const date = new Date(time);
  return h("time", { datetime: date.toISOString(), title: date.toString() }, relative(time, now));
}

/**
 * @param {Child} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export function heading(title, subtitle, ...actions) {
  return h("header.heading", {},
    h("div", {}, h("h1", {}, title), h("p.soft", {}, subtitle)),
    h("div.actions", {}, actions));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} body
 */
export function card(title, aside, ...body) {
  return h("section.card", { key: title, "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div.actions", {}, aside)), body);
}

/** @param {Child[]} text */
export function empty(...text) {
  return h("p.empty", {}, text);
}

/**
 * On a phone each row becomes a block, and each cell shows its column's title.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 * @param {Column<Row>[]} columns
 * @param {Child} otherwise Said if there are no rows.
 */
export function table(rows, keyOf, columns, otherwise) {
  if (rows.length === 0) return empty(otherwise);
  return h("div.table", {}, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(({ title, kind, head }) =>
      h("th", { key: title, scope: "col", class: kind },
        head ?? h("span", { class: kind === "actions" && "unseen" }, title))))),
    h("tbody", {}, rows.map((row) =>
      h("tr", { key: keyOf(row), "data-row": true }, columns.map(({ title, kind, cell }) =>
        h("td", { key: title, class: kind, "data-title": title }, cell(row))))))));
}

let typing = 0;

/**
 * Keeps its text in the address, as `search`.
 * @param {string} label
 * @param {Query} query
 */
export function searchBox(label, query) {
  return h("input.search", {
    type: "search", placeholder: label, "aria-label": label, value: query.search ?? "",
    autocomplete: "off", spellcheck: "false",
    oninput: ({ target }) => {
      const box = /** @type {HTMLInputElement} */ (target);
      const apply = () => box.isConnected && amend({ search: box.value, skip: "", show: "" });
      clearTimeout(typing);
      typing = setTimeout(apply, 250);
    },
  });
}

/**
 * @param {Query} query
 * @param {string[]} names
 */
export function matches(query, ...names) {
  const wanted = query.search?.trim().toLowerCase() ?? "";
  return names.some((name) => name.toLowerCase().includes(wanted));
}

/**
 * The start of a long list, and a footer that offers more of it.
 * @template Item
 * @param {Item[]} items
 * @param {number} step
 * @param {Query} query
 * @returns {[Item[], Child]}
 */
export function firstOf(items, step, query) {
  const limit = Math.max(Number(query.show) || 0, step);
  return [items.slice(0, limit), items.length > limit && h("footer", {},
    h("span.soft", {}, `The first ${count(limit)} of ${count(items.length)}`),
    button("Show more", () => amend({ show: String(2 * limit) })))];
}
