// The frame around the views, and the loop that draws it.

import { openSendDialog } from "./actions.js";
import { dropUnwatched, isUnfinished, watch } from "./api.js";
import { outboxView, schedulesView } from "./background.js";
import { deadView } from "./dead.js";
import { overlays } from "./dialogs.js";
import { h, patch, redraw } from "./dom.js";
import { findingsOf } from "./findings.js";
import { flowView } from "./flow.js";
import { clock, short, sum } from "./format.js";
import { groupsView } from "./groups.js";
import { instancesView } from "./instances.js";
import { overviewView } from "./overview.js";
import { href, route } from "./route.js";
import { listenForShortcuts, openHelp } from "./shortcuts.js";
import { button, empty, icon } from "./widgets.js";

/** @type {{name: Parameters<typeof icon>[0], title: string, draw: (scene: Scene) => Child}[]} */
const views = [
  { name: "overview", title: "Overview", draw: overviewView },
  { name: "flow", title: "Flow", draw: flowView },
  { name: "groups", title: "Groups", draw: groupsView },
  { name: "dead", title: "Dead letters", draw: deadView },
  { name: "instances", title: "Instances", draw: instancesView },
  { name: "outbox", title: "Outbox", draw: outboxView },
  { name: "schedules", title: "Schedules", draw: schedulesView },
];

/** @returns {ReturnType<typeof watch<Overview>>} */
function latest() {
  return watch("overview");
}

function send() {
  openSendDialog(latest().value?.destinations ?? [], route().query.destination);
}

function focusMain() {
  document.querySelector("main")?.focus({ preventScroll: true });
}

/**
 * How many things need attention in a view.
 * @param {string} view
 * @param {Scene} scene
 */
function tally(view, { overview, findings }) {
  const own = findings.filter((finding) =>
    view === "overview" || finding.href.startsWith(href(view)));
  const size = view === "dead" ? sum(overview.destinations.map(({ dead }) => dead)) : own.length;
  return own.length > 0 && h("span.tally", { class: own[0].level }, short(size ?? 0));
}

/**
 * @param {string} current
 * @param {Scene | undefined} scene
 * @param {boolean} lost
 */
function sidebar(current, scene, lost) {
  const [level, state] = lost ? ["critical", "Not live"] : ["good", "Live"];
  return h("aside", {},
    h("a.brand", { href: href("overview") }, h("img", { src: "icon.svg", alt: "" }), "mailroom"),
    h("nav", { "aria-label": "Views" }, views.map(({ name, title }) =>
      h("a", { href: href(name), "aria-current": name === current && "page" },
        icon(name), h("span", {}, title), scene && tally(name, scene)))),
    h("button.button.send", { type: "button", onclick: send }, icon("send"), "Send a message"),
    h("div.source", {},
      scene && [h("p.pulse", { class: level }, state), h("p.soft", {}, scene.overview.broker)],
      h("button.plain", { type: "button", onclick: openHelp }, h("kbd", {}, "?"), "Shortcuts")));
}

/** @param {ReturnType<typeof latest>} answer */
function connectionBanner({ value, error }) {
  if (!error) return null;
  const age = value ? ` What you see is from ${clock(value.now)}.` : "";
  return h("div.banner.critical", { role: "alert" }, icon("critical"), error.status === 401
    ? [h("span", {}, `Your sign-in has expired.${age}`), button("Sign in", () => location.reload())]
    : h("span", {}, `The connection is lost: ${error.message}.${age} Trying again…`));
}

let drawnPage = "";

function draw() {
  const { view: name, query } = route();
  const view = views.find((each) => each.name === name) ?? views[0];
  const answer = latest();
  const { value: overview, error } = answer;
  const scene = overview && !isUnfinished(overview)
    ? { overview, findings: findingsOf(overview), query }
    : undefined;
  // The id and group of a dead letter open a dialog, and not another page.
  const page = JSON.stringify([view.name, query.destination,
    view.name !== "dead" && [query.group, query.id]]);
  const focused = document.activeElement;

  patch(/** @type {Element} */ (document.getElementById("console")), [
    button("Skip to the content", focusMain, { class: "skip" }),
    sidebar(view.name, scene, Boolean(error)),
    h("main", { tabindex: -1 }, connectionBanner(answer),
      h("div.view", { key: page, class: error && "stale" },
        scene ? view.draw(scene) : !error && empty("Asking the broker…"))),
    overlays(),
  ]);
  dropUnwatched();

  const alarms = scene?.findings.filter(({ level }) => level !== "notice").length;
  const alarm = error ? "not live" : alarms;
  document.title = `${alarm ? `(${alarm}) ` : ""}${view.title} · mailroom`;
  if (drawnPage && page !== drawnPage) {
    scrollTo(0, 0);
    focusMain();
  } else if (focused && (!focused.isConnected || focused.matches(":disabled"))) {
    focusMain();
  }
  drawnPage = page;
}

// However many changes one event makes, they are drawn once.
let due = false;
addEventListener("redraw", () => {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
});
addEventListener("hashchange", redraw);
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
listenForShortcuts([
  ...views.map(({ name, title }, index) =>
    ({ key: String(index + 1), does: title, run: () => location.assign(href(name)) })),
  { key: "s", does: "Send a message", run: send },
]);
redraw();
