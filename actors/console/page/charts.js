// The five charts over time, of one group, one destination or everything.

import { watch } from "./api.js";
import { h } from "./dom.js";
import { clock, count, duration, rate, short, unknown } from "./format.js";
import { withQuery } from "./route.js";

/**
 * @typedef {object} Plot
 * @property {number[]} times
 * @property {Figure[]} values
 * @property {(value: number) => string} format
 * @property {(value: number) => string} tick
 * @property {boolean} whole Whether the values are counts.
 */

/** @param {number} ms */
function ago(ms) {
  const unit = ms < 90_000 ? 1000 : 60_000;
  return ms === 0 ? "now" : `−${duration(Math.round(ms / unit) * unit)}`;
}

/** Its colours come from the style sheet. The canvas is in a shadow tree, away from `patch`. */
class TimeChart extends HTMLElement {
  /** @type {Chart | undefined} */
  #chart;
  /** @type {Plot | undefined} */
  #plot;
  #drawn = "";
  #frame = document.createElement("div");
  #canvas = document.createElement("canvas");

  constructor() {
    super();
    Object.assign(this.#frame.style, { position: "absolute", inset: "0" });
    this.#frame.append(this.#canvas);
    this.attachShadow({ mode: "open" }).append(this.#frame);
  }

  /** @param {Plot} plot */
  set plot(plot) {
    this.#plot = plot;
    requestAnimationFrame(() => this.#draw());
  }

  connectedCallback() {
    requestAnimationFrame(() => this.#draw());
  }

  disconnectedCallback() {
    this.#chart?.destroy();
    this.#chart = undefined;
    this.#drawn = "";
  }

  #draw() {
    if (!this.#plot || !this.isConnected) return;
    const { times, values, format, tick, whole } = this.#plot;
    const style = getComputedStyle(this);
    const [line, soft, grid] = ["--series", "--soft", "--line"]
      .map((name) => style.getPropertyValue(name).trim());
    const drawn = `${line} ${times.at(-1)}`;
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;

    const ticks = { color: soft, font: { family: style.fontFamily, size: 11 } };
    const [min, max] = [times.at(0), times.at(-1)];
    /** @typedef {{parsed: {x: number, y: number}}} Point */
    this.#chart ??= new Chart(this.#canvas, { type: "line" });
    this.#chart.data.datasets = [{
      data: times.map((x, index) => ({ x, y: values[index] })),
      borderColor: line, backgroundColor: `${line}22`, fill: true, borderWidth: 1.75,
      pointRadius: 0, borderJoinStyle: "round",
    }];
    this.#chart.options = {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      plugins: {
        legend: { display: false },
        tooltip: {
          displayColors: false,
          callbacks: {
            title: (/** @type {Point[]} */ [point]) => clock(point.parsed.x),
            label: (/** @type {Point} */ point) =>
              point.parsed.y === null ? unknown : format(point.parsed.y),
          },
        },
      },
      scales: {
        x: {
          type: "linear", min, max, display: times.length > 1,
          grid: { display: false, drawBorder: false },
          afterBuildTicks: (/** @type {{ticks: object[]}} */ axis) => {
            axis.ticks = times.length > 1 ? [{ value: min }, { value: max }] : [];
          },
          ticks: {
            ...ticks, align: "inner", maxRotation: 0, padding: 0,
            callback: (/** @type {number} */ time) => ago((max ?? time) - time),
          },
        },
        y: {
          min: 0, grid: { color: grid, drawBorder: false, tickLength: 0 },
          ticks: {
            ...ticks, maxTicksLimit: 4, padding: 6, precision: whole ? 0 : undefined,
            callback: (/** @type {number} */ value) => value ? tick(value) : "0",
          },
        },
      },
    };
    this.#chart.update();
  }
}

customElements.define("time-chart", TimeChart);

/** @type {[Measure, string, Plot["format"], Plot["tick"]][]} */
const measures = [
  ["backlog", "Backlog", count, short],
  ["oldest_ms", "Oldest message", duration, duration],
  ["handled_rate", "Throughput", rate, short],
  ["failed_rate", "Failures", rate, short],
  ["handler_ms", "Handler time", duration, duration],
];

/**
 * With no message there is no oldest, and with no call no time, which is not the same as unknown.
 * @param {Series | undefined} series
 * @param {Measure} measure
 */
function whyAbsent(series, measure) {
  if (!series) return "…";
  if (measure === "oldest_ms" && series.backlog.at(-1) === 0) return "none";
  if (measure === "handler_ms" && series.handled_rate.at(-1) === 0) return "no calls";
  return unknown;
}

/** @param {{destination?: string, group?: string}} scope */
export function charts(scope) {
  /** @type {Series | undefined} */
  const series = watch(withQuery("history", scope)).value;
  const times = series?.times ?? [];
  return h("section.charts", { "aria-label": "Charts" },
    measures.map(([measure, title, format, tick]) => {
      const values = series?.[measure] ?? [];
      const latest = values.at(-1) ?? null;
      const known = values.filter((value) => value !== null);
      const summary = known.length === 0
        ? "no figures yet"
        : `from ${format(known[0])} at ${clock(times[0])}, at most ${format(Math.max(...known))}`;
      return h("figure.card", { key: measure, class: measure },
        h("figcaption", {}, h("span.soft", {}, title),
          h("strong", { class: latest === null && "soft" },
            latest === null ? whyAbsent(series, measure) : format(latest))),
        h("time-chart", {
          role: "img", "aria-label": `${title}: ${summary}`,
          plot: { times, values, format, tick, whole: measure === "backlog" },
        }));
    }));
}
