// The running processes, and each one's supervision tree.

import { h } from "./dom.js";
import { conditions, ofInstance, rank } from "./findings.js";
import { instanceName, plural, sum } from "./format.js";
import { href } from "./route.js";
import {
  badge, card, empty, figure, firstOf, heading, matches, moment, searchBox, statusBadge, table,
} from "./widgets.js";

/** @param {Instance} instance */
export function instanceLink(instance) {
  return [
    h("a.title", { href: href("instances", { id: instance.id }) }, instance.application),
    h("p.soft", {}, `${instance.host} · pid ${instance.pid}`),
  ];
}

/** @type {Column<{listener: Listener}>[]} */
export const listenerColumns = [
  { title: "State", cell: ({ listener: { paused, concurrency } }) => {
    if (concurrency === 0) return badge("stopped", "idle");
    return paused ? badge("paused", "warning") : badge("listening", "good");
  } },
  { title: "Workers", kind: "number", cell: ({ listener }) => figure(listener.concurrency) },
  { title: "Running", kind: "number", cell: ({ listener }) => figure(listener.running) },
  { title: "Handled", kind: "number", cell: ({ listener }) => figure(listener.handled) },
  { title: "Retried", kind: "number", cell: ({ listener }) => figure(listener.retried) },
  { title: "Dead", kind: "number", cell: ({ listener }) => figure(listener.dead) },
];

/** @typedef {{component?: Component, children: Map<string, Branch>}} Branch */

/** @param {Component[]} components */
function growTree(components) {
  /** @type {Branch} */
  const root = { children: new Map() };
  for (const component of components) {
    let branch = root;
    for (const id of component.path.split("/")) {
      const child = branch.children.get(id) ?? { children: new Map() };
      branch.children.set(id, child);
      branch = child;
    }
    branch.component = component;
  }
  return root;
}

/** @param {Component} component */
function condition({ state, restarts, cause }) {
  return [
    badge(conditions[state], state === "up" ? "good" : "critical"),
    restarts > 0 && badge(plural(restarts, "restart"), "notice"),
    cause && h("span.cause", {}, state === "up" ? `The last time: ${cause}` : cause),
  ];
}

/**
 * @param {Branch} branch
 * @returns {Child}
 */
function tree({ children }) {
  return children.size > 0 && h("ul", {}, [...children].map(([id, child]) =>
    h("li", { key: id },
      h("div", {}, h("code", {}, id), child.component && condition(child.component)),
      tree(child))));
}

/**
 * @param {Instance} instance
 * @param {number} now
 */
function state(instance, now) {
  const [worst] = ofInstance(instance, now);
  if (instance.phase !== "running" && rank(worst) > 0) return badge(instance.phase, "notice");
  return statusBadge(worst, "up");
}

/**
 * @param {Instance} instance
 * @param {number} now
 */
function instancePage(instance, now) {
  /** @type {[string, Child][]} */
  const facts = [
    ["State", state(instance, now)],
    ["Started", moment(instance.started, now)],
    ["Reported", moment(instance.reported, now)],
    ["Version", instance.version],
  ];
  const listeners = instance.listeners.map((listener) => ({ listener }));
  return [
    heading(instanceName(instance), instance.id),
    h("dl.card.facts", {}, facts.map(([title, value]) =>
      h("div", {}, h("dt", {}, title), h("dd", {}, value)))),
    card("Supervision tree", null, instance.components.length > 0
      ? h("div.tree", {}, tree(growTree(instance.components)))
      : empty("It has started nothing yet.")),
    card("Listeners", null,
      table(listeners, ({ listener }) => `${listener.destination} ${listener.group}`, [
        { title: "Group", kind: "wide", cell: ({ listener: { destination, group } }) => [
          h("a.title", { href: href("groups", { destination, group }) }, group),
          h("p.soft", {}, destination),
        ] },
        ...listenerColumns,
      ], "It listens to nothing.")),
    card("Sends", null, table(instance.senders, ({ destination }) => destination, [
      { title: "Destination", kind: "wide", cell: ({ destination }) =>
        h("a.title", { href: href("groups", { destination }) }, destination) },
      { title: "Sent", kind: "number", cell: ({ sent }) => figure(sent) },
      { title: "Failed", kind: "number", cell: ({ failed }) => figure(failed) },
    ], "It has sent nothing.")),
  ];
}

/** @param {Scene} scene */
export function instancesView({ overview: { instances, now, served_by: server }, query }) {
  if (query.id) {
    const instance = instances.find(({ id }) => id === query.id);
    return instance ? instancePage(instance, now) : [
      heading("Instance", query.id),
      h("div.card", {}, empty("It has stopped, or no longer reports. ",
        h("a", { href: href("instances") }, "See those that run"))),
    ];
  }
  const trouble = (/** @type {Instance} */ instance) => rank([...ofInstance(instance, now)][0]);
  const [rows, more] = firstOf(instances
    .filter((instance) => matches(query, instanceName(instance), instance.id))
    .sort((a, b) => trouble(a) - trouble(b) || a.application.localeCompare(b.application)),
  50, query);
  return [
    heading("Instances", "Every process that uses this broker. Open one for its supervision tree."),
    card("Running", searchBox("Filter instances", query), table(rows, ({ id }) => id, [
      { title: "Instance", kind: "wide", cell: instanceLink },
      { title: "State", cell: (instance) =>
        [state(instance, now), instance.id === server && badge("serves this page", "idle")] },
      { title: "Workers", kind: "number", cell: ({ listeners }) =>
        figure(sum(listeners.map(({ concurrency }) => concurrency))) },
      { title: "Handled", kind: "number", cell: ({ listeners }) =>
        figure(sum(listeners.map(({ handled }) => handled))) },
      { title: "Restarts", kind: "number", cell: ({ components }) =>
        figure(sum(components.map(({ restarts }) => restarts))) },
      { title: "Started", kind: "number", cell: ({ started }) => moment(started, now) },
      { title: "Version", kind: "number", cell: ({ version }) => version },
    ], "No instance to show."), more),
  ];
}
