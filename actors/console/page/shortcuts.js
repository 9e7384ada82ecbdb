// Single keys for what is done most, and the dialog that lists them.

import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";

const offFlag = "mailroom-shortcuts-off";

/** @typedef {{key: string, does: string, run: () => unknown}} Shortcut */

/** @param {number} step */
function moveInList(step) {
  const rows = [...document.querySelectorAll("main [data-row], main .node")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[at < 0 ? 0 : at + step];
  const target = row?.querySelector("a, button") ?? row;
  if (target instanceof HTMLElement || target instanceof SVGElement) target.focus();
}

/** @type {Shortcut[]} */
const shortcuts = [
  { key: "j", does: "Next row", run: () => moveInList(1) },
  { key: "k", does: "Previous row", run: () => moveInList(-1) },
  { key: "/", does: "Search or filter", run: () =>
    document.querySelector(/** @type {"input"} */ ("input.search"))?.focus() },
  { key: "?", does: "This list", run: openHelp },
];

export function openHelp() {
  openDialog("Keyboard shortcuts", () => [
    h("dl.keys", {}, [...shortcuts, { key: "Esc", does: "Close a dialog" }].map(({ key, does }) =>
      h("div", {}, h("dt", {}, h("kbd", {}, key)), h("dd", {}, does)))),
    // Speech input can set single keys off by accident.
    h("label.choice", {}, h("input", {
      type: "checkbox", checked: !localStorage.getItem(offFlag),
      onchange: () => localStorage.setItem(offFlag, localStorage.getItem(offFlag) ? "" : "1"),
    }), "Use these shortcuts"),
  ]);
}

/** @param {Shortcut[]} more */
export function listenForShortcuts(more) {
  shortcuts.unshift(...more);
  addEventListener("keydown", (event) => {
    const shortcut = shortcuts.find(({ key }) => key === event.key.toLowerCase());
    const typing = document.activeElement?.matches("textarea, input:not([type=checkbox])");
    if (!shortcut || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (document.querySelector("dialog[open]") || localStorage.getItem(offFlag)) return;
    event.preventDefault();
    shortcut.run();
  });
}
