// The map of who sends to each destination, and which groups take from it.

import { h } from "./dom.js";
import { rank, worstOf } from "./findings.js";
import { backlog, count, inflow, plural, rate } from "./format.js";
import { href } from "./route.js";
import { card, empty, firstOf, heading, matches, searchBox } from "./widgets.js";

const boxHeight = 46;
const rowHeight = 54;
const bandGap = 10;
const mostGroups = 8;
const mostSenders = 12;
const letterWidth = 7.2;

/** @typedef {{x: number, y: number, width: number}} Box */

/**
 * Three columns, or on a narrow screen each destination with its groups indented below.
 * @param {number} width
 */
function columnsFor(width) {
  const column = (/** @type {number} */ from, /** @type {number} */ to) =>
    ({ x: Math.round(from * width) + 1, width: Math.round((to - from) * width) - 2 });
  return width < 720
    ? { sender: undefined, destination: column(0, 1), group: column(0.1, 1) }
    : { sender: column(0, 0.16), destination: column(0.26, 0.51), group: column(0.64, 1) };
}

/**
 * @param {string} text
 * @param {number} width
 */
function clip(text, width) {
  const letters = [...text];
  const room = Math.max(Math.floor(width / letterWidth), 2);
  return letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : text;
}

/**
 * @param {Box} box
 * @param {{name: string, link: string, line: string, tag?: string, level?: Level}} content
 */
function node({ x, y, width }, { name, link, line, tag = "", level }) {
  const label = [name, tag, line].filter(Boolean).join(", ");
  return h("a.node", { key: link, href: link, class: level, "aria-label": label },
    h("title", {}, label),
    h("rect", { x, y, width, height: boxHeight, rx: 8 }),
    h("text.name", { x: x + 12, y: y + 19 }, clip(name, width - 24 - tag.length * letterWidth)),
    h("text.tag", { x: x + width - 12, y: y + 19 }, tag),
    h("text.line", { x: x + 12, y: y + 36 }, clip(line, (width - 24) * 1.15)));
}

/**
 * Thicker for a higher rate, and moving while there is one.
 * @param {Box} from
 * @param {Box} to
 * @param {Figure} perSecond
 * @param {{level?: Level, labelled?: boolean}} look
 */
function edge(from, to, perSecond, { level, labelled }) {
  const [x1, y1] = [from.x + from.width, from.y + boxHeight / 2];
  const [x2, y2] = [to.x, to.y + boxHeight / 2];
  const bend = (x1 + x2) / 2 - (labelled ? 20 : 0);
  const d = x2 < x1
    ? `M${from.x + 14} ${from.y + boxHeight}V${y2 - 8}q0 8 8 8H${x2}`
    : `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${2 * bend - x1} ${y2}H${x2}`;
  const thickness = Math.min(1.5 + 1.6 * Math.log10(1 + (perSecond ?? 0)), 8).toFixed(1);
  return h("g.edge", { class: [level, !perSecond && "still"].filter(Boolean).join(" ") },
    h("path.track", { d, "stroke-width": thickness }),
    Boolean(perSecond) && h("path.traffic", { d, "stroke-width": thickness }),
    labelled && x2 > x1 && h("text", { x: x2 - 8, y: y2 - 8 }, rate(perSecond)));
}

/**
 * The applications that send to what is shown, each level with the middle of its destinations.
 * @param {Instance[]} instances
 * @param {Map<string, {box: Box, destination: Destination}>} placed
 * @param {{x: number, width: number}} column
 */
function placeSenders(instances, placed, column) {
  /** @type {Map<string, {ids: Set<string>, targets: Set<{box: Box, destination: Destination}>}>} */
  const applications = new Map();
  for (const { application, id, senders } of instances) {
    for (const target of senders.flatMap(({ destination }) => placed.get(destination) ?? [])) {
      const entry = applications.get(application) ?? { ids: new Set(), targets: new Set() };
      entry.ids.add(id);
      entry.targets.add(target);
      applications.set(application, entry);
    }
  }
  let free = 0;
  return [...applications].slice(0, mostSenders)
    .map(([name, { ids, targets }]) => {
      const middle = [...targets].reduce((total, { box }) => total + box.y, 0) / targets.size;
      return { name, size: ids.size, targets: [...targets], box: { ...column, y: middle } };
    })
    .sort((a, b) => a.box.y - b.box.y)
    .map((sender) => {
      sender.box.y = Math.round(Math.max(sender.box.y, free));
      free = sender.box.y + rowHeight;
      return sender;
    });
}

/**
 * @param {Destination[]} destinations
 * @param {Scene} scene
 */
export function flowMap(destinations, { overview, findings }) {
  // The frame's padding and border, and the page's.
  const margins = innerWidth > 860 ? 2 * (16 + 1 + 28) : 2 * (16 + 1 + 12);
  const width = (document.querySelector("main")?.clientWidth ?? innerWidth) - margins;
  const columns = columnsFor(width);
  const worst = worstOf(findings);
  /** @type {Parameters<typeof placeSenders>[1]} */
  const placed = new Map();
  /** @type {Markup[]} */
  const edges = [];
  /** @type {Markup[]} */
  const nodes = [];

  let top = columns.sender ? 26 : 1;
  for (const destination of destinations) {
    const { name, dead } = destination;
    const page = href("groups", { destination: name });
    const groups = [...destination.groups].sort((a, b) => rank(worst.get(a)) - rank(worst.get(b)));
    const rows = Math.max(Math.min(groups.length, mostGroups + 1), columns.sender ? 1 : 0);
    const y = columns.sender ? top + ((rows - 1) * rowHeight) / 2 : top;
    const box = { ...columns.destination, y };
    placed.set(name, { box, destination });
    nodes.push(node(box, {
      name, link: page,
      line: `${inflow(destination, overview.instances)}${groups.length ? "" : " · no group"}`,
      tag: dead ? `${count(dead)} dead` : "", level: dead ? "warning" : undefined,
    }));
    if (!columns.sender) top += rowHeight;

    for (const [row, group] of groups.slice(0, mostGroups + 1).entries()) {
      const to = { ...columns.group, y: top + row * rowHeight };
      if (row === mostGroups) {
        const rest = plural(groups.length - mostGroups, "more group");
        nodes.push(node(to, { name: rest, link: page, line: `of ${name}` }));
        break;
      }
      const { level, label: tag } = worst.get(group) ?? {};
      const line = [`backlog ${count(backlog(group))}`, plural(group.listeners, "worker")];
      if (!columns.sender) line.push(rate(group.handled_rate));
      if (group.failed_rate) line.push(`${rate(group.failed_rate)} failing`);
      edges.push(edge(box, to, group.handled_rate, { level, labelled: true }));
      nodes.push(node(to, {
        name: group.name, line: line.join(" · "), tag, level,
        link: href("groups", { destination: name, group: group.name }),
      }));
    }
    top += rows * rowHeight + bandGap;
  }

  const senders = columns.sender ? placeSenders(overview.instances, placed, columns.sender) : [];
  for (const { name, size, targets, box } of senders) {
    edges.push(...targets.map((to) => edge(box, to.box, to.destination.sent_rate, {})));
    const link = href("instances", { search: name });
    nodes.push(node(box, { name, link, line: plural(size, "instance") }));
    top = Math.max(top, box.y + rowHeight + bandGap);
  }

  const titles = columns.sender && Object.entries(columns).map(([title, column]) =>
    h("text.column", { x: column?.x, y: 12 }, `${title}s`));
  return h("div.flow", {}, h("svg", {
    viewBox: `0 0 ${width} ${top - bandGap - 6}`, role: "group", "aria-label": "Flow of messages",
  }, titles, h("g.edges", { "aria-hidden": "true" }, edges), h("g.nodes", {}, nodes)));
}

/** @param {Scene} scene */
export function worstFirst({ overview, findings }) {
  const worst = worstOf(findings);
  return [...overview.destinations].sort((a, b) => rank(worst.get(a)) - rank(worst.get(b)));
}

/** @param {Scene} scene */
export function flowView(scene) {
  const { query } = scene;
  const found = worstFirst(scene)
    .filter(({ name, groups }) => matches(query, name, ...groups.map((group) => group.name)));
  const [shown, more] = firstOf(found, 25, query);
  return [
    heading("Flow", "From senders through destinations to groups, worst first."),
    card("Map", searchBox("Filter destinations and groups", query),
      shown.length > 0 ? flowMap(shown, scene) : empty("No destination to show."), more),
  ];
}
