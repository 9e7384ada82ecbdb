// Every group, and the pages of one destination and of one group.

import { pauseButton } from "./actions.js";
import { charts } from "./charts.js";
import { errorTable } from "./dead.js";
import { h } from "./dom.js";
import { groupKey, rank, worstOf } from "./findings.js";
import { duration, inflow, rate } from "./format.js";
import { instanceLink, listenerColumns } from "./instances.js";
import { findingList } from "./overview.js";
import { href } from "./route.js";
import {
  card, empty, figure, firstOf, heading, matches, nothing, searchBox, statusBadge, table,
} from "./widgets.js";

/** @typedef {{destination: Destination, group: Group}} Row */

/**
 * @param {string} title
 * @param {(group: Group) => Child} cell
 * @returns {Column<Row>}
 */
function number(title, cell) {
  return { title, kind: "number", cell: ({ group }) => cell(group) };
}

/**
 * @param {Group} group
 * @param {Figure} ms
 */
function handlerTime(group, ms) {
  return ms === null && !group.handled_rate ? nothing : figure(ms, duration);
}

const figures = [
  number("Ready", (group) => figure(group.ready)),
  number("In flight", (group) => figure(group.in_flight)),
  number("Waiting", (group) => figure(group.waiting)),
  number("Oldest", ({ oldest_ms: ms, ready }) =>
    ms === null && ready === 0 ? nothing : figure(ms, duration)),
  number("Workers", (group) => figure(group.listeners)),
  number("Handled", (group) => figure(group.handled_rate, rate)),
  number("Failed", (group) => figure(group.failed_rate, rate)),
  number("Handler p95", (group) => handlerTime(group, group.handler_p95_ms)),
];

/**
 * @param {Destination[]} destinations
 * @param {Scene} scene
 */
function groupTable(destinations, { findings, query }) {
  const worst = worstOf(findings);
  const [rows, more] = firstOf(destinations
    .flatMap((destination) => destination.groups.map((group) => ({ destination, group })))
    .filter(({ destination, group }) => matches(query, destination.name, group.name))
    .sort((a, b) => rank(worst.get(a.group)) - rank(worst.get(b.group))), 50, query);
  return card("Groups, worst first", searchBox("Filter groups", query),
    table(rows, ({ destination, group }) => groupKey(destination, group), [
      { title: "Group", kind: "wide", cell: ({ destination: { name }, group: { name: group } }) => [
        h("a.title", { href: href("groups", { destination: name, group }) }, group),
        h("p.soft", {}, name),
      ] },
      { title: "State", cell: ({ group }) =>
        statusBadge(worst.get(group), group.handled_rate || group.in_flight ? "working" : "idle") },
      ...figures,
      { title: "Actions", kind: "actions", cell: (row) => pauseButton(row.destination, row.group) },
    ], "No group to show."), more);
}

/**
 * @param {Destination} destination
 * @param {Group} group
 * @param {Scene} scene
 */
function groupCards(destination, group, { overview, query }) {
  const [listeners, more] = firstOf(overview.instances.flatMap((instance) => instance.listeners
    .filter((each) => each.destination === destination.name && each.group === group.name)
    .map((listener) => ({ instance, listener }))), 50, query);
  return [
    h("dl.card.facts", {}, figures.map(({ title, cell }) =>
      h("div", {}, h("dt", {}, title), h("dd", {}, cell({ destination, group }))))),
    card("Listeners", null, table(listeners, ({ instance }) => instance.id, [
      { title: "Instance", kind: "wide", cell: ({ instance }) => instanceLink(instance) },
      ...listenerColumns,
    ], [
      "No running instance listens in this group. Start its service, or: ",
      h("code", {}, `mailroom work ${destination.name} --group ${group.name} -- COMMAND`),
    ]), more),
  ];
}

/** @param {Scene} scene */
export function groupsView(scene) {
  const { overview, findings, query } = scene;
  if (!query.destination) {
    return [
      heading("Groups", "Each group gets every message of its destination."),
      groupTable(overview.destinations, scene),
    ];
  }
  const destination = overview.destinations.find(({ name }) => name === query.destination);
  const group = destination?.groups.find(({ name }) => name === query.group);
  if (!destination || (query.group && !group)) {
    return [
      heading(query.group ?? query.destination, null),
      h("div.card", {}, empty(`The broker lists no such ${destination ? "group" : "destination"}. `,
        h("a", { href: href("groups") }, "See all groups"))),
    ];
  }
  const { name } = destination;
  const own = findings.filter((finding) =>
    group ? finding.group === group : finding.destination === destination && finding.group);
  return [
    heading(group?.name ?? name,
      group
        ? ["A group of ", h("a", { href: href("groups", { destination: name }) }, name)]
        : `A destination, with ${inflow(destination, overview.instances)}`,
      group && pauseButton(destination, group)),
    own.length > 0 && card("Needs attention", null, findingList(own.slice(0, 8), !group)),
    charts({ destination: name, group: group?.name }),
    group ? groupCards(destination, group, scene) : groupTable([destination], scene),
    Boolean(destination.dead) && card("Dead letters",
      h("a", { href: href("dead", { destination: name }) }, "Search and read them"),
      errorTable(destination, {}, group?.name)),
  ];
}
