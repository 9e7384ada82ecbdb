// The work that no message sets off: relaying outboxes and spools, and schedules.

import { h } from "./dom.js";
import { ofSchedule, ofUnsent, rank } from "./findings.js";
import { duration } from "./format.js";
import { instanceLink } from "./instances.js";
import {
  badge, card, figure, firstOf, heading, matches, moment, nothing, searchBox, statusBadge, table,
} from "./widgets.js";

/** @param {Scene} scene */
export function outboxView({ overview: { unsent, instances }, query }) {
  const [rows, more] =
    firstOf([...unsent].sort((a, b) => rank(ofUnsent(a)) - rank(ofUnsent(b))), 50, query);
  return [
    heading("Outbox", "Messages safe in a database or a spool, but not yet at the broker."),
    card("Unsent", null, table(rows, ({ kind, instance }) => `${kind} ${instance}`, [
      { title: "Instance", kind: "wide", cell: (row) => {
        const instance = instances.find(({ id }) => id === row.instance);
        return instance ? instanceLink(instance) : row.application;
      } },
      { title: "Kind", cell: ({ kind }) => kind },
      { title: "State", cell: (row) => row.depth === null
        ? badge("unknown", "idle")
        : statusBadge(ofUnsent(row), row.depth ? "sending" : "empty") },
      { title: "Unsent", kind: "number", cell: ({ depth }) => figure(depth) },
      { title: "Oldest", kind: "number", cell: ({ depth, oldest_ms: ms }) =>
        depth === 0 ? nothing : figure(ms, duration) },
    ], "No running instance has an outbox or a spool."), more),
    unsent.some(ofUnsent) && h("p.soft", {},
      "They are sent as soon as the broker takes them. The instance's page shows what is down."),
  ];
}

/** @param {Scene} scene */
export function schedulesView({ overview: { schedules, now }, query }) {
  const [rows, more] = firstOf(schedules
    .filter(({ name, application }) => matches(query, name, application))
    .sort((a, b) => rank(ofSchedule(a, now)) - rank(ofSchedule(b, now))), 50, query);
  return [
    heading("Schedules", "Those of every running instance."),
    card("Runs", searchBox("Filter schedules", query),
      table(rows, ({ application, name }) => `${application} ${name}`, [
        { title: "Schedule", kind: "wide", cell: ({ name, application, last_error: error }) => [
          h("span.title", {}, name),
          h("p.soft", {}, application),
          error && h("p.cause", {}, error),
        ] },
        { title: "Timing", cell: ({ timing }) => h("code", {}, timing) },
        { title: "State", cell: (schedule) =>
          statusBadge(ofSchedule(schedule, now), schedule.running ? "running" : "on time") },
        { title: "Last run", kind: "number", cell: ({ last }) => moment(last, now) },
        { title: "Next run", kind: "number", cell: ({ next }) => moment(next, now) },
      ], "No schedule to show."), more),
  ];
}
