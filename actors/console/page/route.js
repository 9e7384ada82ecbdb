// Where the reader is, as `#/view?name=value`, so that any page can be linked to.

import { redraw } from "./dom.js";

/**
 * @param {string} path
 * @param {Query} query Empty values are left out.
 */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => value ? [[name, value]] : []);
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * @param {string} view
 * @param {Query} query
 */
export function href(view, query = {}) {
  return withQuery(`#/${view}`, query);
}

/** @returns {{view: string, query: Query}} */
export function route() {
  const [view, ...query] = location.hash.slice(2).split("?");
  return { view, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/**
 * The current address with some values changed.
 * @param {Query} changes
 */
export function amended(changes) {
  const { view, query } = route();
  return href(view, { ...query, ...changes });
}

/**
 * Goes there without adding to the browser's history.
 * @param {Query} changes
 */
export function amend(changes) {
  history.replaceState(null, "", amended(changes));
  redraw();
}
