// Decides what needs attention, and says it in plain words.

import { count, duration, instanceName, plural, rate, relative } from "./format.js";
import { href } from "./route.js";

const oldBacklogMs = 60_000;
const laggingMs = 10_000;
const laggingDepth = 100;
const trendMs = 60_000;
const shortestTrendMs = 5000;
const failureLooks = 8;
const lateMs = 30_000;
const staleMs = 45_000;

/** @type {Level[]} */
const levels = ["critical", "warning", "notice"];

/**
 * Lower is worse.
 * @param {Finding | undefined} finding
 */
export function rank(finding) {
  return finding ? levels.indexOf(finding.level) : levels.length;
}

/**
 * What the page has seen of each group lately. One look is too noisy to judge by.
 * @type {Map<string, {time: number, group: Group}[]>}
 */
let trails = new Map();

/**
 * @param {Destination} destination
 * @param {Group} group
 */
export function groupKey(destination, group) {
  return JSON.stringify([destination.name, group.name]);
}

/** @param {Overview} overview */
function extendTrails({ destinations, sampled: time }) {
  const before = trails;
  trails = new Map();
  for (const destination of destinations) {
    for (const group of destination.groups) {
      if (time === null) continue;
      const key = groupKey(destination, group);
      const kept = before.get(key)?.filter((at) => at.time < time && at.time > time - trendMs);
      trails.set(key, [...kept ?? [], { time, group }]);
    }
  }
}

/**
 * @param {Destination} destination
 * @param {Group} group
 */
function trailOf(destination, group) {
  return trails.get(groupKey(destination, group)) ?? [];
}

/**
 * Messages a second. The rates stand in until the page has watched for long enough.
 * @param {Destination} destination
 * @param {Group} group
 */
function growth(destination, group) {
  const trail = trailOf(destination, group);
  const [first, last] = [trail.at(0), trail.at(-1)];
  if (first && last && last.time - first.time >= shortestTrendMs) {
    return (1000 * ((last.group.ready ?? 0) - (first.group.ready ?? 0))) / (last.time - first.time);
  }
  if (destination.sent_rate === null || group.handled_rate === null) return 0;
  return destination.sent_rate - group.handled_rate - (group.failed_rate ?? 0);
}

/**
 * The one reason that best explains a group's backlog.
 * @param {Destination} destination
 * @param {Group} group
 * @returns {[Level, string, string, string] | undefined} Level, label, predicate and detail.
 */
function backlogTrouble(destination, group) {
  const { ready, oldest_ms: oldest, listeners, handled_rate: handled } = group;
  const size = ready === null ? "An unknown number" : plural(ready, "message");
  const queue = `${size} ready${oldest ? `, the oldest for ${duration(oldest)}` : ""}.`;
  if (group.paused) return ["warning", "paused", "is paused", queue];
  if (listeners === 0 && (ready || group.waiting)) {
    const held = group.waiting ? ` ${count(group.waiting)} held for a retry or a delay.` : "";
    return ["critical", "no listener", "has no listener", `${queue}${held} Start a worker for it.`];
  }
  const isOld = (oldest ?? 0) >= oldBacklogMs;
  const hasMoved = trailOf(destination, group)
    .some((seen) => seen.group.handled_rate || seen.group.failed_rate);
  if (isOld && ready === 0 && group.in_flight) {
    const detail = `A message that is ${duration(oldest)} old is in flight, and none is ready.`;
    return ["notice", "slow", "is slow to finish", detail];
  }
  if (isOld && handled === 0 && !hasMoved) {
    const busy = group.in_flight ? `${count(group.in_flight)} in flight` : "None is in flight";
    return ["critical", "stuck", "is stuck", `${queue} ${busy}, and none has finished lately.`];
  }
  const gain = growth(destination, group);
  const pace = `${plural(listeners, "worker")} at ${rate(handled)}`;
  const lags = oldest === null ? (ready ?? 0) >= laggingDepth : oldest >= laggingMs;
  if (ready && lags && gain > 0) {
    const detail = `${queue} It grows by ${rate(gain)}, with ${pace}.`;
    return ["warning", "falling behind", "is falling behind", detail];
  }
  if (!isOld) return undefined;
  const end = ready && gain < 0 ? `, and should catch up in ${duration(1000 * ready / -gain)}` : "";
  return ["warning", "behind", "has an old backlog", `${queue} It has ${pace}${end}.`];
}

/**
 * @param {Destination} destination
 * @param {Group} group
 * @returns {ReturnType<typeof backlogTrouble>}
 */
function failureTrouble(destination, group) {
  const looks = trailOf(destination, group).slice(-failureLooks);
  const mean = (/** @type {"failed_rate" | "handled_rate"} */ name) =>
    looks.reduce((total, seen) => total + (seen.group[name] ?? 0), 0) / looks.length;
  const failed = mean("failed_rate");
  if (!failed) return undefined;
  const share = failed / (failed + mean("handled_rate"));
  const level = share >= 0.5 ? "critical" : share >= 0.01 ? "warning" : "notice";
  const percent = share < 0.01 ? "Under 1" : Math.round(100 * share);
  return [level, "failing", "is failing", `${percent}% of its attempts fail, ${rate(failed)}.`];
}

/**
 * @param {Destination} destination
 * @returns {Generator<Finding>}
 */
function* ofDestination(destination) {
  const { name, dead } = destination;
  for (const group of destination.groups) {
    const troubles = [backlogTrouble(destination, group), failureTrouble(destination, group)];
    for (const [index, trouble] of troubles.entries()) {
      if (!trouble) continue;
      const [level, label, predicate, detail] = trouble;
      yield {
        key: `group ${index} ${groupKey(destination, group)}`,
        level, label, detail, destination, group,
        title: `${group.name} on ${name} ${predicate}`,
        href: href("groups", { destination: name, group: group.name }),
      };
    }
  }
  if (dead) {
    yield {
      key: `dead ${name}`, level: "warning", label: "dead letters", destination,
      title: `${name} has ${plural(dead, "dead letter")}`,
      detail: "They stay until they are replayed or purged.",
      href: href("dead", { destination: name }),
    };
  }
}

export const conditions = {
  up: "up",
  restarting: "restarting",
  down: "down",
  needs_repair: "in need of repair",
  failed: "out of restarts",
};

/**
 * @param {Instance} instance
 * @param {number} now
 * @returns {Generator<Finding>}
 */
export function* ofInstance(instance, now) {
  const name = instanceName(instance);
  const page = href("instances", { id: instance.id });
  const broken = instance.components.filter(({ state }) => state !== "up");
  // One outage takes down many components. The deepest is the nearest to its cause.
  const [cause] = broken.sort((a, b) => b.path.split("/").length - a.path.split("/").length);
  if (cause) {
    const others = broken.length > 1 ? `, with ${plural(broken.length - 1, "other")},` : "";
    yield {
      key: `down ${instance.id}`, level: "critical", label: conditions[cause.state], href: page,
      title: `${cause.path}${others} is ${conditions[cause.state]} in ${name}`,
      detail: cause.cause ?? "",
    };
  }
  if (now - instance.reported >= lateMs) {
    yield {
      key: `silent ${instance.id}`, level: "warning", label: "silent", href: page,
      title: `${name} has gone silent`,
      detail: `It last reported ${relative(instance.reported, now)}.`,
    };
  }
  const [restarted] = instance.components
    .filter(({ state, restarts }) => state === "up" && restarts > 0)
    .sort((a, b) => b.restarts - a.restarts);
  if (restarted) {
    yield {
      key: `restarts ${instance.id}`, level: "notice", label: "restarted", href: page,
      title: `${restarted.path} has restarted ${plural(restarted.restarts, "time")} in ${name}`,
      detail: restarted.cause ? `The last time: ${restarted.cause}` : "",
    };
  }
}

/**
 * @param {Unsent} unsent
 * @returns {Finding | undefined}
 */
export function ofUnsent({ kind, instance, application, depth, oldest_ms: oldest }) {
  if (!depth || (oldest ?? 0) < lateMs) return undefined;
  return {
    key: `${kind} ${instance}`, level: "critical", label: "stuck", href: href("outbox"),
    title: `The ${kind} of ${application} is stuck`,
    detail: `${plural(depth, "message")} unsent, the oldest for ${duration(oldest)}.`,
  };
}

/**
 * @param {Schedule} schedule
 * @param {number} now
 * @returns {Finding | undefined}
 */
export function ofSchedule({ name, application, running, next, last_error: error }, now) {
  const overdue = !running && next !== null && now - next >= lateMs;
  if (!overdue && !error) return undefined;
  const label = overdue ? "overdue" : "failing";
  return {
    key: `schedule ${application} ${name}`, level: "warning", label, href: href("schedules"),
    title: `The schedule ${name} is ${label}`,
    detail: overdue ? `It was due ${relative(next, now)}.` : `Its last run failed: ${error}`,
  };
}

/**
 * @param {Overview} overview
 * @returns {Finding | undefined}
 */
function ofBroker({ error, broker, sampled, now, served_by: id }) {
  if (!error && now - (sampled ?? now) < staleMs) return undefined;
  const age = sampled === null ? "" : ` (its figures are from ${relative(sampled, now)})`;
  return {
    key: "broker", level: "critical", label: "down", href: href("instances", { id }),
    title: `The broker at ${broker} cannot be seen${age}`,
    detail: error ?? "It has not answered yet.",
  };
}

/** @type {WeakMap<Overview, Finding[]>} */
const found = new WeakMap();

/**
 * Worst first. Within a level, causes come before their effects, and nothing moves with a figure.
 * @param {Overview} overview
 */
export function findingsOf(overview) {
  let findings = found.get(overview);
  if (!findings) {
    extendTrails(overview);
    findings = [
      ofBroker(overview),
      ...overview.instances.flatMap((instance) => [...ofInstance(instance, overview.now)]),
      ...overview.unsent.map(ofUnsent),
      ...overview.destinations.flatMap((destination) => [...ofDestination(destination)]),
      ...overview.schedules.map((schedule) => ofSchedule(schedule, overview.now)),
    ].filter((finding) => finding !== undefined).sort((a, b) => rank(a) - rank(b));
    found.set(overview, findings);
  }
  return findings;
}

/**
 * The worst finding of each destination and group that has one.
 * @param {Finding[]} findings
 */
export function worstOf(findings) {
  /** @type {Map<Destination | Group | undefined, Finding>} */
  const worst = new Map();
  for (const finding of [...findings].reverse()) {
    worst.set(finding.destination, finding).set(finding.group, finding);
  }
  return worst;
}
