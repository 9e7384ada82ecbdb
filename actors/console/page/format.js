// Figures as people read them.

export const unknown = "unknown";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {Figure} value */
export function count(value) {
  return value === null ? unknown : whole.format(value);
}

/** @param {number} value */
export function short(value) {
  return (value < 10 ? rough : value < 1000 ? whole : compact).format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {Figure} perSecond */
export function rate(perSecond) {
  return perSecond === null ? unknown : `${short(perSecond)}/s`;
}

/** @type {[string, number][]} */
const units = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000]];

/** @param {Figure} ms */
export function duration(ms) {
  if (ms === null) return unknown;
  if (ms < 999.5) return `${short(Math.max(ms, 0))}ms`;
  if (ms < 59_500) return `${short(ms / 1000)}s`;
  const rounded = Math.round(ms / 1000) * 1000;
  const index = units.findIndex(([, size]) => rounded >= size);
  const [[large, largeSize], [small, smallSize]] = units.slice(index);
  const rest = Math.floor((rounded % largeSize) / smallSize);
  return `${Math.floor(rounded / largeSize)}${large}${rest ? ` ${rest}${small}` : ""}`;
}

/**
 * @param {number} time
 * @param {number} now The server's, as the reader's clock may be wrong.
 */
export function relative(time, now) {
  const gap = Math.round(Math.abs(time - now) / 1000) * 1000;
  if (gap === 0) return "now";
  return time < now ? `${duration(gap)} ago` : `in ${duration(gap)}`;
}

/** @param {number} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
}

/** @param {number} size */
export function bytes(size) {
  if (size < 1024) return `${size} B`;
  return size < 1024 * 1000 ? `${short(size / 1024)} KiB` : `${short(size / 1024 ** 2)} MiB`;
}

/** @param {Instance} instance */
export function instanceName({ application, host, pid }) {
  return `${application} on ${host} (pid ${pid})`;
}

/**
 * The sum of those that are known, or unknown if none is.
 * @param {Figure[]} figures
 */
export function sum(figures) {
  const known = figures.filter((figure) => figure !== null);
  return figures.length > 0 && known.length === 0 ? null : known.reduce((a, b) => a + b, 0);
}

/**
 * Only instances count their sends, so a rate of nil says nothing of other senders.
 * @param {Destination} destination
 * @param {Instance[]} instances
 */
export function inflow({ name, sent_rate: sent }, instances) {
  const known = instances.some(({ senders }) => senders.some((to) => to.destination === name));
  return known ? `${rate(sent)} sent` : "no known sender";
}

/** @param {Group} group */
export function backlog({ ready, in_flight }) {
  return ready === null ? null : ready + (in_flight ?? 0);
}
