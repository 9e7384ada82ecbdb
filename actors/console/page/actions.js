// Everything that changes the deployment.

import { call, refresh } from "./api.js";
import { closeDialog, confirmThen, openDialog, report } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { count, plural } from "./format.js";
import { button } from "./widgets.js";

const taskPollMs = 300;

/**
 * @param {Destination} destination
 * @param {Group} group
 */
export function pauseButton(destination, group) {
  const [verb, doing, done] = group.paused
    ? ["Resume", "Resuming", "Resumed"]
    : ["Pause", "Pausing", "Paused"];
  const name = `${group.name} on ${destination.name}`;
  return button(verb, () => report(`${doing} ${name}`, async () => {
    await call(verb.toLowerCase(), { destination: destination.name, group: group.name });
    refresh();
    return `${done} ${name}.`;
  }), { key: "pause", "aria-label": `${verb} ${name}`, class: group.paused && "primary" });
}

/**
 * @param {"replay" | "purge"} action
 * @param {LetterChoice} choice
 */
function settle(action, choice) {
  const [doing, done] = action === "replay" ? ["Replaying", "Replayed"] : ["Purging", "Purged"];
  return report(`${doing} dead letters of ${choice.destination}`, async (progress) => {
    const { task: id } = /** @type {{task: number}} */ (await call(`dead/${action}`, choice));
    const stop = () => call("task/cancel", { id }).catch(({ message }) =>
      report("Stopping", () => Promise.reject(new Error(message))));
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, taskPollMs));
      const task = /** @type {Task} */ (await call(`task?id=${id}`).catch(({ message }) => {
        throw new Error(`${message}, so it may or may not have gone on`);
      }));
      if (task.done) {
        refresh();
        if (task.error) throw new Error(`${task.error} (after ${count(task.count)})`);
        const end = task.cancelled ? ", then stopped." : ".";
        return `${done} ${plural(task.count, "dead letter")}${end}`;
      }
      progress(`${count(task.count)} so far`, stop);
    }
  });
}

/**
 * Replay and Purge. Both ask first, except for a replay of letters that were picked one by one.
 * @param {LetterChoice} choice
 * @param {{size: Figure, exact?: boolean, suffix?: string, which?: string, after?: () => void}} how
 *   `suffix` ends the buttons' labels, and `which` tells the letters from the destination's others.
 */
export function settleButtons(choice, { size, exact = true, suffix = "", which = "", after }) {
  const letters = size === null
    ? "an unknown number of dead letters"
    : `${exact ? "" : "at least "}${plural(size, "dead letter")}`;
  const scope = choice.letters
    ? `What you picked from ${choice.destination}`
    : `Every dead letter of ${choice.destination}${which}, with any that arrive meanwhile,`;
  const run = (/** @type {"replay" | "purge"} */ action) => () => {
    settle(action, choice);
    after?.();
  };
  const replay = () => confirmThen(`Replay ${letters}?`,
    `${scope} goes back to the group that failed it, with fresh attempts.`,
    "Replay", "primary", run("replay"));
  const purge = () => confirmThen(`Purge ${letters}?`,
    `${scope} is deleted. This cannot be undone.`, "Purge", "danger", run("purge"));
  return [
    button(`Replay${suffix}`, choice.letters ? run("replay") : replay),
    button(`Purge${suffix}`, purge, { class: "risky" }),
  ];
}

/** @param {string} text A `name=value` on each line. */
function parseHeaders(text) {
  return Object.fromEntries(text.split("\n").filter((line) => line.trim()).map((line) => {
    const [name, ...value] = line.split("=");
    if (value.length === 0) throw new Error(`write the header "${line}" as name=value`);
    return [name.trim(), value.join("=").trim()];
  }));
}

/**
 * @param {Destination[]} known
 * @param {string} destination
 */
export function openSendDialog(known, destination = "") {
  let failure = "";
  let sending = false;

  /** @param {Event} event */
  async function send(event) {
    event.preventDefault();
    if (sending) return;
    const form = /** @type {HTMLFormElement} */ (event.target);
    const field = (/** @type {string} */ name) => String(new FormData(form).get(name));
    const to = field("destination").trim();
    [sending, failure] = [true, ""];
    redraw();
    try {
      const { id } = /** @type {{id: string}} */ (await call("send", {
        destination: to,
        payload: field("payload"),
        key: field("key") || undefined,
        headers: parseHeaders(field("headers")),
      }));
      form.closest("dialog")?.close();
      report("Sending", async () => `Sent ${id} to ${to}.`);
      refresh();
    } catch (error) {
      failure = /** @type {Error} */ (error).message;
    }
    sending = false;
    redraw();
  }

  const exact = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  openDialog("Send a test message", () => h("form", { onsubmit: send },
    h("label", {}, "Destination", h("input", {
      ...exact, name: "destination", list: "known", value: destination, required: true,
      autofocus: !destination,
    })),
    h("datalist", { id: "known" }, known.map(({ name }) => h("option", { value: name }))),
    h("label", {}, "Payload",
      h("textarea", { ...exact, name: "payload", rows: 5, autofocus: Boolean(destination) })),
    h("label", {}, "Key ", h("span.soft", {}, "optional"), h("input", { ...exact, name: "key" })),
    h("label", {}, "Headers ", h("span.soft", {}, "optional, a name=value on each line"),
      h("textarea", { ...exact, name: "headers", rows: 2 })),
    failure && h("p.banner.critical", { role: "alert" }, `Could not send: ${failure}`),
    h("footer", {},
      h("span.soft", {}, "Every group of the destination will handle it."),
      button("Cancel", closeDialog),
      h("button.button.primary", {}, sending ? "Sending…" : "Send"))));
}
