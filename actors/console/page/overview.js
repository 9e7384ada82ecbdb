// The first page: what needs attention, then how things are going.

import { pauseButton } from "./actions.js";
import { charts } from "./charts.js";
import { deadErrors } from "./dead.js";
import { h } from "./dom.js";
import { flowMap, worstFirst } from "./flow.js";
import { plural } from "./format.js";
import { href } from "./route.js";
import { card, empty, firstOf, heading, icon } from "./widgets.js";

// Finding the commonest error reads every dead letter, which is not done unasked for more.
const mostLettersToExplain = 10_000;
const mostDestinationsToExplain = 3;

/**
 * @param {Finding[]} findings
 * @param {boolean} linked False on the page that they link to.
 */
export function findingList(findings, linked) {
  let explained = 0;
  return h("ul.findings", {}, findings.map((finding) => {
    const { key, level, title, destination, group } = finding;
    let { detail } = finding;
    if (destination?.dead && !group && destination.dead <= mostLettersToExplain
        && explained++ < mostDestinationsToExplain) {
      const [commonest] = deadErrors(destination.name, () => true).value?.errors ?? [];
      if (commonest) detail = `Most often, in ${commonest.group}: ${commonest.error}`;
    }
    return h("li", { key, class: level, "data-row": true },
      icon(level), h("span.unseen", {}, `${level}: `),
      h("div", {},
        linked ? h("a.title", { href: finding.href }, title) : h("span.title", {}, title),
        h("p.soft", {}, detail)),
      linked && (destination && group && finding.label === "paused"
        ? pauseButton(destination, group)
        : icon("onward")));
  }));
}

/** @param {Scene} scene */
function attention({ findings, query }) {
  if (findings.length > 0) {
    const [shown, more] = firstOf(findings, 8, query);
    return card("Needs attention", null, findingList(shown, true), more);
  }
  return h("section.card.calm", {}, icon("good"), h("div", {},
    h("h2", {}, "Nothing needs attention"),
    h("p.soft", {}, "No group is stuck, paused or failing, and there are no dead letters.")));
}

/** @param {Scene} scene */
export function overviewView(scene) {
  const { destinations, instances } = scene.overview;
  const groups = destinations.flatMap((destination) => destination.groups);
  return [
    heading("Overview", [
      plural(destinations.length, "destination"),
      plural(groups.length, "group"),
      plural(instances.length, "instance"),
    ].join(" · ")),
    attention(scene),
    charts({}),
    card("Flow", h("a", { href: href("flow") }, "The whole map"), destinations.length > 0
      ? flowMap(worstFirst(scene).slice(0, 6), scene)
      : empty("Nothing has been sent yet. Press S to send a test message.")),
  ];
}
