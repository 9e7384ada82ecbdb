// What appears over the page: modal dialogs, and notes on how an action went.

import { h, redraw } from "./dom.js";
import { button, icon } from "./widgets.js";

const noteMs = 8000;

/** @type {(() => Markup) | undefined} */
let current;

/** @typedef {{key: string, text: string, failed: boolean, stop?: () => unknown}} Note */

/** @type {Set<Note>} */
const notes = new Set();
let notesMade = 0;

/** Closes the topmost, so that the browser puts the focus back where it was. */
export function closeDialog() {
  [...document.querySelectorAll("dialog")].filter(({ open }) => open).at(-1)?.close();
}

/**
 * @param {string} title
 * @param {() => void} onclose
 * @param {Child[]} body
 */
export function modal(title, onclose, ...body) {
  const mounted = (/** @type {Element} */ dialog) =>
    /** @type {HTMLDialogElement} */ (dialog).showModal();
  return h("dialog", { key: title, "aria-label": title, mounted, onclose },
    h("header", {}, h("h2", {}, title),
      h("button.plain", { type: "button", "aria-label": "Close", onclick: closeDialog },
        icon("close"))),
    body);
}

/**
 * @param {string} title
 * @param {() => Child} body
 */
export function openDialog(title, body) {
  const dialog = () => modal(title, () => {
    if (current === dialog) current = undefined;
    redraw();
  }, body());
  current = dialog;
  redraw();
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @param {"danger" | "primary"} tone
 * @param {() => unknown} act
 */
export function confirmThen(question, consequence, verb, tone, act) {
  openDialog(question, () => [
    h("p", {}, consequence),
    h("footer", {},
      button("Cancel", closeDialog, { autofocus: true }),
      button(verb, () => {
        closeDialog();
        act();
      }, { class: tone })),
  ]);
}

/**
 * Shows a note while `work` runs, and then its result. A failure stays until it is dismissed.
 * @param {string} doing
 * @param {(progress: (text: string, stop: () => unknown) => void) => Promise<string>} work
 */
export async function report(doing, work) {
  /** @type {Note} */
  const note = { key: String(++notesMade), text: "", failed: false };
  /** @type {(text: string, stop?: () => unknown) => void} */
  const show = (text, stop) => {
    Object.assign(note, { text, stop });
    redraw();
  };
  notes.add(note);
  show(`${doing}…`);
  try {
    show(await work((progress, stop) => show(`${doing}: ${progress}`, stop)));
    setTimeout(() => notes.delete(note) && redraw(), noteMs);
  } catch (error) {
    note.failed = true;
    notes.add(note);
    show(`${doing} failed: ${/** @type {Error} */ (error).message}`);
  }
}

export function overlays() {
  return [
    current?.(),
    h("div.notes", { role: "status" }, [...notes].map((note) =>
      h("div.note", { key: note.key, class: note.failed && "critical" },
        h("span", {}, note.text),
        note.stop && button("Stop", note.stop),
        h("button.plain", {
          type: "button", "aria-label": "Dismiss", onclick: () => notes.delete(note) && redraw(),
        }, icon("close"))))),
  ];
}
